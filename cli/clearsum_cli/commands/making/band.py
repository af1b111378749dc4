"""Turn a model into steps: a scorecard or a tariff."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import add_file_options, positive_integer
from clearsum_cli.commands.making.deriving import check_out, read_data, write_and_summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "--data", type=Path, required=True, metavar="DATA", help="usually the training data"
    )
    parser.add_argument(
        "--max-bands",
        type=positive_integer,
        default=8,
        metavar="N",
        help="for each feature, apart from codes and missing values (default: 8)",
    )
    parser.add_argument(
        "--min-share",
        type=float,
        metavar="SHARE",
        help="the least share of the rows in a band (default: 0.02, or 3,000 rows if fewer)",
    )
    parser.add_argument("--validation", type=Path, metavar="FILE", help="measure on this file")
    parser.add_argument("--out", type=Path, required=True, metavar="NEW.onnx")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.editing.steps import band
    from clearsum.model import load

    check_out(arguments.out, arguments.model, arguments.data, arguments.validation)
    model = load(arguments.model)
    data, validation = read_data(arguments, model)
    banded = band(model, data, arguments.max_bands, arguments.min_share, validation)
    write_and_summarise(banded.file, arguments.out)
    print(f"\nTo print its card: clearsum tables {arguments.out} --out FOLDER")
