"""Apply a file of changes to a model, each with its reason."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import add_file_options
from clearsum_cli.commands.making.deriving import check_out, read_data, write_and_summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--changes", type=Path, required=True, metavar="FILE.yaml")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DATA",
        help="refit the other components around the edits, and measure what they cost",
    )
    parser.add_argument("--validation", type=Path, metavar="FILE", help="measure on this file")
    parser.add_argument("--out", type=Path, required=True, metavar="NEW.onnx")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.editing.changes import read_changes
    from clearsum.editing.steps import edit
    from clearsum.model import load

    check_out(arguments.out, arguments.model, arguments.data, arguments.validation)
    model = load(arguments.model)
    read_changes(arguments.changes)  # A wrong entry is reported before a large file is read.
    data, validation = read_data(arguments, model)
    write_and_summarise(edit(model, arguments.changes, data, validation).file, arguments.out)
