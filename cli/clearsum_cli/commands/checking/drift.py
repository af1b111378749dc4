"""Compare a file's features and scores with the training data's, by PSI."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from clearsum_cli.arguments import add_file_options, file_options
from clearsum_cli.printing.layout import print_notes
from clearsum_cli.printing.summary import count, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA", help="a file or a folder")
    parser.add_argument("--json", action="store_true", help="print it for programs")
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from clearsum.errors import ClearsumError
    from clearsum.files.reading import read_frames
    from clearsum.model import load
    from clearsum.review.drift import FEWEST_ROWS, LARGE, MODERATE, baseline_of, measure_drift
    from clearsum.scoring.unread import UnreadRows

    model = load(arguments.model)
    baseline = baseline_of(model.file)
    totals, unread = baseline.no_counts(), UnreadRows()
    for frame in read_frames(arguments.data, file_options(arguments), model.metadata.features):
        values = model.encode(unread.leave_out(frame, model.encoder.names))
        scores = model.explain_encoded(values, contributions=False).score
        for total, counts in zip(totals, baseline.count(values, scores), strict=True):
            total += counts
    print_notes(unread.notes())
    drifts = measure_drift(baseline, model.features, model.labels, totals)
    if not (rows := drifts[0].rows):
        raise ClearsumError(f"{arguments.data} has no rows")

    drifts.sort(key=lambda each: (each.of == "feature", each.chance - each.psi))
    if arguments.json:
        print(json.dumps([asdict(each) | {"verdict": each.verdict} for each in drifts], indent=2))
        return
    print(f"{'PSI':>7}  {'Drift':<12}  Of")
    for each in drifts:
        allowed = f" ({each.chance:.3f} is expected by chance)" if each.chance else ""
        print(f"{each.psi:7.3f}  {each.verdict:<12}  {printable(each.title)}{allowed}")
    scale = f"Drift is moderate from {MODERATE} and large from {LARGE}."
    caution = f"A verdict needs {FEWEST_ROWS}, since smaller samples seem to drift by chance."
    print(f"\n{count(rows, 'row')}. {scale if rows >= FEWEST_ROWS else caution}")
