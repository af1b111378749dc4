"""Measure a model on rows with outcomes: accuracy, cut-offs, groups and months."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import add_file_options, add_protected_option, file_options
from clearsum_cli.printing.layout import print_json, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="a file or a folder")
    add_protected_option(parser)
    parser.add_argument("--json", action="store_true", help="print every figure, for programs")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.files.reading import read_frames
    from clearsum.model import load
    from clearsum.review.evaluation import evaluate_frames
    from clearsum_cli.printing.evaluation import evaluation_lines

    model = load(arguments.model)
    frames = read_frames(arguments.data, file_options(arguments), model.metadata.features)
    evaluation = evaluate_frames(model, frames, arguments.protected)
    print_notes(evaluation.notes)
    if arguments.json:
        print_json(evaluation.as_plain_data())
    else:
        print(*evaluation_lines(evaluation, model.metadata), sep="\n")
