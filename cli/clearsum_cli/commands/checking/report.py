"""Write a model's report, as one HTML file that works offline."""

import argparse
import sys
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import add_file_options, file_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.html")
    parser.add_argument(
        "--data", type=Path, help="add metrics, calibration, actual against expected, and drift"
    )
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.files.reading import read_file
    from clearsum.files.replacing import replacing
    from clearsum.files.writing import check_destination
    from clearsum.model import load
    from clearsum.review.evaluation import evaluate

    out, data = arguments.out, arguments.data
    if out.suffix.lower() not in (".html", ".htm"):
        raise ClearsumError(f"cannot write {out}: a report's name must end in .html")
    check_destination(out, *filter(None, (arguments.model, data)))
    model = load(arguments.model)
    evaluation = (
        evaluate(model, read_file(data, file_options(arguments), model.metadata.features))
        if data
        else None
    )
    for note in evaluation.notes if evaluation else ():
        print(f"note: {note}", file=sys.stderr)

    from clearsum.report.page import make_report  # Bad input should not wait for Matplotlib.

    page = make_report(model, evaluation, data.name if data else "")
    with replacing(out) as temporary:
        temporary.write_text(page, encoding="utf-8")
    print(f"Wrote {out}")
