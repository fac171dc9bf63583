"""Learn a Bayesian network from a table, or ask one a question."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    from graphirl.cli import _bn_fit, _bn_query

    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, module in {"fit": _bn_fit, "query": _bn_query}.items():
        about = module.__doc__
        action = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.configure(action)
        action.set_defaults(action=module.run)


def run(args: argparse.Namespace) -> int:
    return args.action(args)
