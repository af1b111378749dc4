"""Score every row of a file, or of a folder of files."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import add_file_options, file_options, positive_integer, require_extras
from clearsum_cli.printing.summary import count, printable
from clearsum_cli.suggestions import one_of

if TYPE_CHECKING:
    from clearsum.batch.receipt import Counts
    from clearsum.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=".csv, .parquet or .jsonl"
    )
    parser.add_argument(
        "--contributions", action="store_true", help="add the intercept and each contribution"
    )
    parser.add_argument("--reasons", action="store_true", help="add attributions and reasons")
    parser.add_argument(
        "--recourse",
        action="store_true",
        help="add the smallest changes that would reverse each adverse prediction",
    )
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COL",
        help="copy a column to the output; may be repeated",
    )
    parser.add_argument(
        "--rejects", type=Path, metavar="FILE", help="write bad rows here instead of stopping"
    )
    parser.add_argument("--device", **one_of("cpu", "cuda"), default="cpu", help="default: cpu")
    parser.add_argument(
        "--threads", type=positive_integer, default=2, metavar="N", help="default: 2"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="score on this Dask cluster")
    parser.add_argument(
        "--wait-for-workers",
        type=positive_integer,
        metavar="SECONDS",
        help="how long the cluster may have no workers; default: 60",
    )
    add_file_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tqdm import tqdm

    from clearsum.batch.job import WAIT_SECONDS, score_files
    from clearsum.batch.results import ScoreOptions
    from clearsum.model import load

    if arguments.scheduler is not None:
        require_extras("dask")
    _check_destinations(arguments)
    options = ScoreOptions(
        file=file_options(arguments),
        contributions=arguments.contributions,
        reasons=arguments.reasons,
        keep=tuple(arguments.keep),
        rejects=arguments.rejects is not None,
        recourse=arguments.recourse,
    )
    # On a cluster, only the workers score, so this machine needs no GPU.
    model = load(arguments.model, arguments.device if arguments.scheduler is None else "cpu")
    bar_format = "{percentage:3.0f}%|{bar:30}| {desc} {elapsed}<{remaining}"
    # With None, tqdm draws only on a terminal.
    with tqdm(total=1.0, bar_format=bar_format, leave=False, disable=None) as bar:

        def show(share: float, counts: "Counts") -> None:
            bar.set_description_str(count(counts.read, "row"), refresh=False)
            bar.update(max(0, min(share, 1) - bar.n))

        counts = score_files(
            model,
            arguments.data,
            arguments.out,
            options,
            rejects=arguments.rejects,
            threads=arguments.threads,
            scheduler=arguments.scheduler,
            cluster_device=arguments.device,
            wait_seconds=arguments.wait_for_workers or WAIT_SECONDS,
            listener=show,
        )
    _warn(model, counts, arguments.rejects)
    print(f"Wrote {arguments.out}: {count(counts.scored, 'row')}, {counts.flagged:,} with flags")
    if arguments.reasons:
        print(f"Reasons for: {printable(model.metadata.reasons_for)}")
    if arguments.recourse:
        found, none = counts.recourse["found"], counts.recourse["none"]
        adverse = count(counts.scored - counts.recourse["favourable"], "adverse row")
        print(f"Recourse for {adverse}: found for {found:,}, and none exists for {none:,}")


def _check_destinations(arguments: argparse.Namespace) -> None:
    from clearsum.files.writing import check_destination

    if arguments.rejects and arguments.rejects.resolve() == arguments.out.resolve():
        raise ClearsumError("--out and --rejects name the same file")
    for path in filter(None, (arguments.out, arguments.rejects)):
        check_destination(path, arguments.data, arguments.model)


def _warn(model: "Model", counts: "Counts", rejects: Path | None) -> None:
    warnings = counts.warnings + [
        f"{name!r} has a level that training never saw in {count(rows, 'row')}; it was scored at "
        "the average"
        for name, rows in counts.unseen.items()
    ]
    for feature in model.metadata.features:
        rows = counts.missing[feature.name]
        if rows and not feature.missing_seen:
            warnings.append(
                f"{feature.name!r} is missing in {count(rows, 'row')}, and never was in training; "
                "it was scored at the average"
            )
        elif rows == counts.scored > 1:
            warnings.append(f"{feature.name!r} is missing in every row")
    if rows := counts.recourse["search_limit"]:
        warnings.append(
            f"the search for recourse passed its limit in {count(rows, 'row')}; allow fewer "
            "actions, or narrow them with move, at_most or to"
        )
    if counts.empty_lines:
        warnings.append(
            f"skipped {count(counts.empty_lines, 'line')} with nothing but separators; to score a "
            "row of missing values, write null in it"
        )
    if counts.rejected:
        warnings.append(
            f"rejected {counts.rejected:,} of {count(counts.read, 'row')}: see {rejects}"
        )
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
