"""Score every row of a CSV or Parquet file."""

import argparse
import sys
from pathlib import Path

from clearsum_cli.arguments import add_file_options, positive_integer
from clearsum_cli.summary import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".csv or .parquet")
    parser.add_argument(
        "--contributions", action="store_true", help="add the intercept and each contribution"
    )
    parser.add_argument("--reasons", action="store_true", help="add attributions and reasons")
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COL",
        help="copy a column to the output; may be repeated",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default: cpu")
    parser.add_argument(
        "--threads", type=positive_integer, default=2, metavar="N", help="default: 2"
    )
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.batch import score_file
    from clearsum.data.reading import FileOptions
    from clearsum.data.writing import check_destination
    from clearsum.model import load

    check_destination(arguments.out, arguments.data, arguments.model)
    counts = score_file(
        load(arguments.model, arguments.device),
        arguments.data,
        arguments.out,
        file_options=FileOptions(arguments.encoding or "utf-8", arguments.decimal),
        contributions=arguments.contributions,
        reasons=arguments.reasons,
        keep=arguments.keep,
        threads=arguments.threads,
    )
    if counts.empty_lines:
        text = f"skipped {count(counts.empty_lines, 'line')} with nothing but separators"
        print(
            f"warning: {text}; to score a row of missing values, write null in it", file=sys.stderr
        )
    for name, rows in counts.unseen.items():
        text = f"{name!r} has a level that training never saw in {count(rows, 'row')}"
        print(f"warning: {text}; it was scored at the average", file=sys.stderr)
    print(f"Wrote {arguments.out}: {count(counts.rows, 'row')}, {counts.flagged:,} with flags")
