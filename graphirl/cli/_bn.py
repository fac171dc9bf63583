"""Learn a Bayesian network from a table, ask one a question, or convert it."""

import argparse


def configure(parser: argparse.ArgumentParser) -> None:
    from graphirl.cli import _bn_convert, _bn_fit, _bn_query

    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, module in {"fit": _bn_fit, "query": _bn_query, "convert": _bn_convert}.items():
        about = module.__doc__
        action = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.configure(action)
        action.set_defaults(action=module.run)


def run(args: argparse.Namespace) -> int:
    return args.action(args)
