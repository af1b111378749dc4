"""Show, export, replay, verify or purge logged decisions, or record their outcomes."""

import argparse
import sys
import uuid
from collections.abc import Callable
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import (
    CHECK_FAILED,
    add_audit_option,
    add_file_options,
    file_options,
    positive_integer,
    require_extras,
)
from clearsum_cli.printing.outcomes import outcome_lines
from clearsum_cli.printing.summary import count
from clearsum_cli.suggestions import one_of

if TYPE_CHECKING:
    from clearsum_service.audit.reader import Selection
    from clearsum_service.audit.stores.store import Store

TIME = "a date or time such as 2026-01-31 or 2026-01-31T09:30, in UTC unless it has an offset"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    def add(action: Callable[..., int | None], name: str) -> argparse.ArgumentParser:
        own = subparsers.add_parser(
            name, help=action.__doc__, description=action.__doc__, allow_abbrev=False
        )
        own.set_defaults(action=action)
        add_audit_option(own)
        return own

    which = add(_show, "show").add_mutually_exclusive_group(required=True)
    which.add_argument("id", nargs="?", type=uuid.UUID, metavar="ID")
    which.add_argument("--reference", metavar="TEXT")

    export, replay = add(_export, "export"), add(_replay, "replay")
    export.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a flat .csv or .parquet, or .jsonl (default: JSON Lines on standard output)",
    )
    replay.add_argument("id", nargs="?", type=uuid.UUID, metavar="ID")
    replay.add_argument("--device", **one_of("cpu", "cuda"), default="cpu", help="default: cpu")
    for each in (export, replay):
        each.add_argument("--since", type=_moment, metavar="TIME", help=TIME)
        each.add_argument("--until", type=_moment, metavar="TIME", help="not included")
        each.add_argument("--reference", metavar="TEXT")
        each.add_argument("--model", metavar="ID", help="a model's id, or its start")

    outcomes = add(_outcomes, "outcomes")
    outcomes.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="has a column decision_id or reference, and one named outcome or as the target is",
    )
    outcomes.add_argument(
        "--several",
        **one_of("skip", "latest", "all"),
        default="skip",
        help="which decisions get the outcome where a reference matches several (default: skip)",
    )
    outcomes.add_argument(
        "--withdraw", action="store_true", help="take back the outcomes of the file's decisions"
    )
    outcomes.add_argument("--json", action="store_true", help="print the summary as JSON")
    add_file_options(outcomes)

    add(_verify, "verify").add_argument(
        "--heads", type=Path, metavar="FILE", help="the output of an earlier run, to check against"
    )

    purge = add(_purge, "purge")
    which = purge.add_mutually_exclusive_group(required=True)
    which.add_argument("--older-than", dest="until", type=_days_ago, metavar="DAYS")
    which.add_argument("--before", dest="until", type=_moment, metavar="TIME", help=TIME)
    which.add_argument("--reference", metavar="TEXT")
    purge.add_argument("--dry-run", action="store_true", help="only count them")


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected {TIME}, not {text!r}") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _days_ago(text: str) -> datetime:
    return datetime.now(UTC) - timedelta(days=min(positive_integer(text), 100_000))


def run(arguments: argparse.Namespace) -> int | None:
    require_extras("serve")
    from clearsum_service.audit.reader import LogReader, Selection
    from clearsum_service.audit.stores.store import open_store

    store = open_store(arguments.audit)
    if getattr(arguments, "model", None) is not None:
        with LogReader(store) as reader:
            arguments.model = reader.full_model_id(arguments.model)
    selection = Selection(
        **{each.name: getattr(arguments, each.name, None) for each in fields(Selection)}
    )
    status: int | None = arguments.action(store, selection, arguments)
    return status


def _show(store: "Store", selection: "Selection", _: argparse.Namespace) -> None:
    """Print the decision with an id, or all those with a reference, as JSON."""
    from clearsum_service.audit.export import as_json, described
    from clearsum_service.audit.reader import LogReader

    with LogReader(store) as reader:
        decisions = described(reader, selection, with_shadows=False)
        if not sum(sys.stdout.write(as_json(each, indent=2)) for each in decisions):
            raise ClearsumError(f"{store.name} holds no such decision")


def _export(store: "Store", selection: "Selection", arguments: argparse.Namespace) -> None:
    """Write decisions with their outcomes, in order of time: as a flat table, or as JSON Lines."""
    from clearsum_service.audit.export import as_json, described, export_to
    from clearsum_service.audit.reader import LogReader

    with LogReader(store) as reader:
        if arguments.out is None:
            sys.stdout.writelines(map(as_json, described(reader, selection, with_shadows=True)))
            return
        exported = export_to(arguments.out, reader, selection)
    is_flat = arguments.out.suffix.lower() != ".jsonl"
    counts = {
        "with an outcome": exported.outcomes,
        "with a shadow result": exported.shadows,
        "more were purged": exported.purged * is_flat,
    }
    rest = "".join(f", {number:,} {what}" for what, number in counts.items() if number)
    print(f"Wrote {arguments.out}: {count(exported.decisions, 'decision')}{rest}")
    if is_flat and len(exported.models) > 1:
        models = ", ".join(f"{name} ({own[:12]})" for own, name in exported.models.items())
        print(
            f"note: several models decided, and each row has only the inputs that were read for "
            f"it; --model ID picks one of: {models}",
            file=sys.stderr,
        )


def _outcomes(store: "Store", _: "Selection", arguments: argparse.Namespace) -> int:
    """Record what happened after decisions. An outcome that differs from the last corrects it."""
    from clearsum.files.reading import read_frames
    from clearsum_service.audit.outcomes.frames import record_frames

    frames = read_frames(arguments.file, file_options(arguments))
    report = record_frames(store, frames, arguments.several, arguments.withdraw)
    print(report.model_dump_json(indent=2) if arguments.json else "\n".join(outcome_lines(report)))
    return 0 if report.recorded or report.unchanged or report.blank else CHECK_FAILED


def _replay(store: "Store", selection: "Selection", arguments: argparse.Namespace) -> int:
    """Score decisions again with their stored models, and compare. All of them, by default."""
    from clearsum_service.audit.reader import LogReader
    from clearsum_service.audit.replay import replay

    with LogReader(store) as reader:
        tally = replay(reader, selection, arguments.device, lambda text: print(f"DIFFERS  {text}"))
    if not (tally.exact or tally.close or tally.different):
        raise ClearsumError(
            f"no decision can be replayed ({tally.purged:,} that match were purged)"
        )
    print(f"{tally.exact:,} the same bit for bit (same runtime version and provider)")
    print(f"{tally.close:,} the same to 1e-12 (another runtime version or provider)")
    print(f"{tally.different:,} different")
    print(f"{tally.purged:,} purged, and so not replayed")
    return CHECK_FAILED if tally.different else 0


def _verify(store: "Store", _: "Selection", arguments: argparse.Namespace) -> int:
    """Check the hash chains, and print their heads."""
    from clearsum_service.audit.reader import LogReader
    from clearsum_service.audit.verify import read_heads, verify

    try:
        saved = read_heads(arguments.heads.read_text("utf-8-sig")) if arguments.heads else []
    except (OSError, ValueError) as error:
        raise ClearsumError(f"cannot read {arguments.heads}: {error}") from error
    with LogReader(store) as reader:
        findings = verify(reader, saved, lambda text: print(f"FAILED  {text}"))
    for head in findings.heads:
        print(head)
    if findings.outcomes or findings.purged_outcomes:
        print(f"{count(findings.outcomes, 'outcome')} intact, {findings.purged_outcomes:,} purged")
    checked = f"{count(findings.decisions, 'decision')} intact, {findings.purged:,} purged"
    print(
        f"{count(findings.faults, 'fault')}; {checked}; {count(len(saved), 'saved head')} checked"
    )
    return CHECK_FAILED if findings.faults else 0


def _purge(store: "Store", selection: "Selection", arguments: argparse.Namespace) -> None:
    """Erase decisions for good, with their outcomes and shadow results. The chains still verify."""
    from clearsum_service.audit.purge import purge

    erased = purge(store, selection, arguments.dry_run)
    print(f"{'Would erase' if arguments.dry_run else 'Erased'} {count(erased, 'decision')}")
