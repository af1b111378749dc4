"""Prove a model's hierarchy, additivity and monotonicity, and check its stored figures."""

import argparse
from pathlib import Path

from clearsum_cli.arguments import CHECK_FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")


def run(arguments: argparse.Namespace) -> int:
    from clearsum.format.figures import check_figures
    from clearsum.format.model_file import read_model_file
    from clearsum.format.proof import prove

    file = read_model_file(arguments.model)
    checks = [*prove(file), check_figures(file)]
    print(f"Model id: {file.id}")
    for check in checks:
        print(
            f"FAILED  {check.claim}\n        {check.failure}"
            if check.failure
            else f"ok      {check.claim}"
        )
    if not any(feature.monotone for feature in file.formula.features):
        print("The model promises no monotonicity.")
    return CHECK_FAILED if any(check.failure for check in checks) else 0
