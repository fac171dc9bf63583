"""Parse the command line, run a command, and report trouble in one line.

A command is a module with `configure(parser)` and `run(args)`, which returns the exit status.
Its docstring is its help. It imports what is slow to load inside those functions.
"""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import cache, partial
from io import TextIOWrapper
from typing import NoReturn

from graphirl import __version__
from graphirl.cli import _bn, _demo, _fit, _routes, _verify
from graphirl.cli._signals import on_stop
from graphirl.cli._wording import with_flags, without_glyphs
from graphirl.errors import GraphIRLError, GraphIRLWarning

_COMMANDS = {"bn": _bn, "demo": _demo, "fit": _fit, "routes": _routes, "verify": _verify}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _tell("error", f"{message} (see {self.prog} --help)")
        raise SystemExit(2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, by default the process's, and return its status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a label must not fail on a narrow console
        sys.stdout.reconfigure(errors="backslashreplace")
    options: list[str] = []
    stops: list[int] = []

    def stop(number: int, _: object) -> NoReturn:
        stops.append(number)
        raise KeyboardInterrupt  # so that scratch folders are cleared on the way out

    try:
        args = _parser(words[:1]).parse_args(words)
        options += vars(args)
        with warnings.catch_warnings(), on_stop(stop):
            warnings.simplefilter("default", GraphIRLWarning)
            warn_once = cache(partial(_tell, "warning"))
            warnings.showwarning = lambda message, *_, **__: warn_once(
                with_flags(without_glyphs(str(message)), options)
            )
            status = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (GraphIRLError, OSError) as error:
        _tell("error", with_flags(str(error), options))
        return 1
    except MemoryError:
        _tell("error", "out of memory")
        return 1
    except KeyboardInterrupt:
        _tell("error", "interrupted")
        return 128 + (stops[0] if stops else signal.SIGINT)
    return status


def _parser(chosen: list[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="graphirl", description="Modelling on graphs.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"graphirl {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        about = module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        if name in chosen:  # options may come from a module that is slow to load
            module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def _tell(level: str, message: object) -> None:
    print(f"graphirl: {level}:", *str(message).splitlines(), file=sys.stderr)
