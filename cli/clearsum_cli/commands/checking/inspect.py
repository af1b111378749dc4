"""Show what a model file holds."""

import argparse
import json
from pathlib import Path

from clearsum_cli.printing.history import step_lines
from clearsum_cli.printing.summary import summarise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--json", action="store_true", help="print everything, for programs")


def run(arguments: argparse.Namespace) -> None:
    from clearsum.model import load

    description = load(arguments.model).describe()
    if arguments.json:
        print(json.dumps(description, indent=2))
        return
    print(summarise(description))
    fits = (
        "of a quick fit" if description["format_version"] == 1 else "as they add up, largest first"
    )
    if path := description["training"]["path"]:
        print(f"\nComponents  Held-out loss {fits}")
    for point in path:
        print(f"{point['components']:>10}  {point['loss']:.5g}")
    if notes := description["training"]["notes"]:
        print("\nNotes from training:", *notes, sep="\n  ")
    if history := description["history"]:
        print("\nHistory, from the first fit on:")
    for step in history:
        print("", *step_lines(step), sep="\n")
