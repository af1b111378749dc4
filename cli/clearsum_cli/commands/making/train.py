"""Fit a model to a file, and export it."""

import argparse
import sys
from pathlib import Path
from typing import Any

from clearsum_cli.arguments import add_file_options, positive_integer, require_extras
from clearsum_cli.commands.making.deriving import check_out, write_and_summarise
from clearsum_cli.suggestions import one_of

TASKS = ["binary", "multiclass", "regression", "poisson", "gamma", "tweedie", "quantile"]
OPPOSITES = {
    "increasing": "decreasing",
    "decreasing": "increasing",
    "categorical": "numeric",
    "numeric": "categorical",
    "ignore": "",
    "smooth": "",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--target", metavar="COL", help="the column to predict")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL.onnx")
    parser.add_argument("--config", type=Path, metavar="FILE.yaml", help="flags override it")
    parser.add_argument(
        "--from",
        dest="parent",
        type=Path,
        metavar="OLD.onnx",
        help="refit this model, moving it only as far as the data demands",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="show how the file is understood, and stop"
    )

    data = parser.add_argument_group("the data")
    data.add_argument("--task", **one_of(*TASKS), help="default: inferred from the target")
    data.add_argument("--positive", metavar="LABEL", help="default: the last in sorted order")
    data.add_argument(
        "--adverse",
        metavar="LABEL|higher|lower",
        help="what reasons are given for (default: the plainly bad label, or else a higher score)",
    )
    data.add_argument("--weight", metavar="COL", help="a column of row weights")
    data.add_argument("--exposure", metavar="COL", help="predictions are in proportion to it")
    data.add_argument("--offset", metavar="COL", help="it is added to the score, on its scale")
    data.add_argument("--power", type=float, metavar="P", help="for tweedie (default: 1.5)")
    data.add_argument("--quantile", type=float, metavar="Q", help="for quantile (default: 0.5)")
    for flag, text in (
        ("--ignore", "leave a column out"),
        ("--categorical", "read a column as levels"),
        ("--numeric", "read a column as numbers"),
    ):
        data.add_argument(flag, action="append", metavar="COL", help=f"{text}; may be repeated")
    data.add_argument(
        "--special",
        action="append",
        type=_column_values,
        metavar="COL=V1,V2",
        help="codes that are not amounts, such as -9; COL * means all numbers; may be repeated",
    )
    add_file_options(parser)

    held_out = parser.add_argument_group("held-out rows (default: chosen at random)")
    held_out.add_argument("--group", metavar="COL", help="rows that share it stay together")
    held_out.add_argument("--time", metavar="COL", help="the latest rows are held out")
    held_out.add_argument("--validation", metavar="FILE", help="measure on this file instead")

    model = parser.add_argument_group("the model")
    for flag, verb in (("--increasing", "falls"), ("--decreasing", "rises")):
        text = f"the score never {verb} as this feature rises; may be repeated"
        model.add_argument(flag, action="append", metavar="COL", help=text)
    model.add_argument(
        "--order",
        action="append",
        type=_column_values,
        metavar="COL=LOW,...,HIGH",
        help="the levels of a monotone category, in order; may be repeated",
    )
    model.add_argument("--hierarchy", **one_of("strong", "weak", "none"), help="default: strong")
    model.add_argument(
        "--detail",
        **one_of("auto", "none"),
        help="add steps, kinks and spikes where the data demands them, or never (default: auto)",
    )
    model.add_argument(
        "--smooth",
        action="append",
        metavar="COL",
        help="give this feature no detail; may be repeated",
    )
    model.add_argument(
        "--max-components",
        type=positive_integer,
        metavar="K",
        help="keep at most this many (default: all that have evidence)",
    )
    model.add_argument(
        "--penalty",
        type=float,
        metavar="LAMBDA",
        help="choose components by this price on each, in place of evidence",
    )

    running = parser.add_argument_group("the run")
    running.add_argument("--device", **one_of("auto", "cpu", "cuda"), help="default: auto")
    running.add_argument("--threads", type=positive_integer, metavar="N", help="default: all cores")
    running.add_argument("--seed", type=int, metavar="N", help="default: 0")


def _column_values(text: str) -> tuple[str, list[str]]:
    name, _, codes = text.partition("=")
    if not name or not codes:
        raise argparse.ArgumentTypeError(f"expected COL=V1,V2, not {text!r}")
    return name, [code.strip() for code in codes.split(",")]


def run(arguments: argparse.Namespace) -> None:
    require_extras("train")
    from clearsum.cells.text import loose_name
    from clearsum_training.options import Options, read_config

    values = read_config(arguments.config) if arguments.config else {}
    flags = {name: getattr(arguments, name, None) for name in Options.model_fields}
    for option in ("special", "order"):
        by_column: dict[str, list[str]] = {}
        for name, codes in getattr(arguments, option) or ():
            by_column.setdefault(name, []).extend(codes)
        configured = values.get(option)
        if by_column:
            flags[option] = (configured if isinstance(configured, dict) else {}) | by_column
    # A flag adds its column to a configured list, and takes it from the list that says otherwise.
    for option, opposite in OPPOSITES.items():
        overruled = {loose_name(name) for name in getattr(arguments, opposite, None) or ()}
        listed = values.get(option, [])
        kept = [
            each
            for each in (listed if isinstance(listed, list) else [listed])
            if loose_name(str(each)) not in overruled
        ]
        flags[option] = [*kept, *(getattr(arguments, option) or ())]
    values |= {name: value for name, value in flags.items() if value is not None}
    if arguments.parent:
        _refit_file(arguments.parent, arguments.data, arguments.out, values, arguments.dry_run)
    else:
        train_file(arguments.data, arguments.out, values, arguments.dry_run)


def _refit_file(old: Path, data: Path, out: Path, values: dict[str, Any], dry_run: bool) -> None:
    from clearsum.editing.rows import read_examples
    from clearsum.files.reading import check_apart, read_file
    from clearsum.format.model_file import read_model_file
    from clearsum_cli.printing.summary import count, printable
    from clearsum_training.refitting import inherit_options, refit_file

    check_out(out, data, old)
    parent = read_model_file(old)
    options, features = inherit_options(parent.metadata, values), parent.metadata.features
    validation = None
    if options.validation:
        check_apart(data, Path(options.validation))
        validation = read_file(Path(options.validation), options.file, features)
    frame = read_file(data, options.file, features, options.data_threads)
    if not dry_run:
        write_and_summarise(refit_file(parent, frame, options, validation), out)
        return
    notes: list[str] = []
    rows = read_examples(frame, parent.metadata, notes)[0]
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    print(f"Data: {count(len(rows), 'row')}, hash {rows.fingerprint()}")


def train_file(data: Path, out: Path, values: dict[str, Any], dry_run: bool = False) -> None:
    from clearsum.files.reading import check_apart, read_file
    from clearsum_cli.printing.columns import describe_columns
    from clearsum_cli.printing.summary import count, describe_task, printable
    from clearsum_training.options import make_options
    from clearsum_training.prepare.dataset import prepare

    options = make_options(values)
    check_out(out, data)
    if options.validation:
        check_apart(data, Path(options.validation))
    frame = read_file(data, options.file, threads=options.data_threads)
    validation = read_file(Path(options.validation), options.file) if options.validation else None
    dataset = prepare(frame, options, validation)

    stream = sys.stdout if dry_run else sys.stderr
    print(describe_columns(frame.names, dataset, all_features=dry_run), end="\n\n", file=stream)
    del frame, validation  # Their text takes far more memory than the fit's own arrays.
    task = describe_task(dataset.target.task, dataset.options.target, dataset.target.labels)
    print(task + ("" if options.task else " (inferred; --task overrides)"), file=stream)
    reasons_for = dataset.policy.reasons_for(dataset.options.target, dataset.target.labels)
    print(f"Reasons for: {printable(reasons_for)}", file=stream)
    for note in dataset.notes:
        print(f"note: {note}", file=sys.stderr)
    if dry_run:
        print(f"Data: {count(len(dataset.target.values), 'row')}, hash {dataset.fingerprint()}")
        return

    # Only now, since torch takes seconds to import and bad input should fail sooner.
    from clearsum_training.training import train

    file = train(dataset, show_progress=True)
    for note in file.metadata.training.notes[len(dataset.notes) :]:
        print(f"warning: {note}", file=sys.stderr)
    write_and_summarise(file, out)
