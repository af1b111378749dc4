"""Print a query that scores a table inside its database."""

import argparse
import sys
import warnings
from pathlib import Path

from clearsum_cli.suggestions import one_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--dialect", **one_of("duckdb", "postgresql", "spark"), required=True)
    parser.add_argument(
        "--table", required=True, metavar="NAME", help="a table or view, such as risk.applications"
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COL",
        help="copy a column to the result; may be repeated",
    )
    parser.add_argument(
        "--contributions", action="store_true", help="add the intercept and each contribution"
    )
    parser.add_argument("--reasons", action="store_true", help="add attributions and reasons")


def run(arguments: argparse.Namespace) -> None:
    from clearsum.exports.sql import sql
    from clearsum.model import load

    model = load(arguments.model)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        query = sql(
            model,
            dialect=arguments.dialect,
            table=arguments.table,
            keep=arguments.keep,
            contributions=arguments.contributions,
            reasons=arguments.reasons,
        )
    for warning in caught:
        print(f"warning: {warning.message}", file=sys.stderr)
    # As bytes, since the terminal's encoding or line ends would respell the model's levels.
    sys.stdout.buffer.write(f"{query}\n".encode(errors="surrogateescape"))
