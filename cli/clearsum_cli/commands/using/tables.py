"""Write a model as CSV tables, or a banded one as its scorecard or tariff."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="new, or empty")


def run(arguments: argparse.Namespace) -> None:
    from clearsum.exports.csv_tables import write_tables
    from clearsum.format.model_file import read_model_file

    write_tables(read_model_file(arguments.model), arguments.out)
    print(f"Wrote {arguments.out}; its README.txt says how to use the tables")
