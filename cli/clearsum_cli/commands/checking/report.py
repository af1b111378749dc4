"""Write a model's report, as one HTML file that works offline."""

import argparse
import sys
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import (
    add_file_options,
    add_protected_option,
    check_page_name,
    file_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    parser.add_argument("--data", type=Path, help="add all that clearsum evaluate finds, and drift")
    add_protected_option(parser)
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.files.reading import read_frames
    from clearsum.files.replacing import replacing
    from clearsum.files.writing import check_destination
    from clearsum.model import load
    from clearsum.report.page import make_report
    from clearsum.review.evaluation import evaluate_frames

    out, data = arguments.out, arguments.data
    check_page_name(out)
    if arguments.protected and not data:
        raise ClearsumError("--protected needs --data too")
    check_destination(out, *filter(None, (arguments.model, data)))
    model, evaluation = load(arguments.model), None
    if data:
        frames = read_frames(data, file_options(arguments), model.metadata.features)
        protected = arguments.protected
        evaluation = evaluate_frames(model, frames, protected, needs_outcomes=bool(protected))
    for note in evaluation.notes if evaluation else ():
        print(f"note: {note}", file=sys.stderr)

    page = make_report(model, evaluation, data.name if data else "")
    with replacing(out) as temporary:
        temporary.write_text(page, encoding="utf-8")
    print(f"Wrote {out}")
