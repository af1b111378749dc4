"""A whole batch job: files in; results, rejects and a receipt out."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path
from typing import Any

import onnxruntime
import pyarrow as pa

from clearsum.batch.receipt import Counts, hash_file, receipt_path
from clearsum.batch.results import REJECTS, Scored, ScoreOptions, score_parts
from clearsum.errors import ClearsumError, quote
from clearsum.files.reading import list_files
from clearsum.files.replacing import replacing
from clearsum.files.writing import row_writer
from clearsum.model import Model
from clearsum.recourse.finder import check_has_recourse
from clearsum.scoring.session import PROVIDERS, Device
from clearsum.version import VERSION

# How long a Dask cluster may have no workers.
WAIT_SECONDS = 60
# Is given the share of the input that is done, and the counts so far.
Listener = Callable[[float, Counts], None]


def score_files(
    model: Model,
    source: Path,
    destination: Path,
    options: ScoreOptions,
    *,
    rejects: Path | None = None,
    threads: int = 1,
    scheduler: str | None = None,
    cluster_device: Device = "cpu",
    wait_seconds: float = WAIT_SECONDS,
    listener: Listener = lambda share, counts: None,
) -> Counts:
    """Write one row for each row of a file or folder, in order. An error leaves all as it was."""
    if options.recourse:
        check_has_recourse(model.metadata)
    device = model.session.device if scheduler is None else cluster_device
    files, _, notes = list_files(source)
    folder = source if source.is_dir() else None
    with ExitStack() as stack:
        # These are put in place in the reverse order, so a receipt never comes before its files.
        receipt = stack.enter_context(replacing(receipt_path(destination)))
        results_out = stack.enter_context(row_writer(destination))
        rejects_out = stack.enter_context(row_writer(rejects)) if rejects else None
        stamps = list(map(_stamp, files))
        hashes = {path: hash_file(path) for path in files}
        if scheduler is None:
            scored_parts = (
                each
                for path in files
                for each in score_parts(model, path, options, threads, folder)
            )
        else:
            from clearsum.batch.cluster import score_on_cluster  # Dask is optional.

            scored_parts = score_on_cluster(
                model,
                device,
                hashes,
                folder,
                destination,
                options,
                scheduler,
                wait_seconds,
                listener,
            )

        counts, sizes = Counts(warnings=notes), [size for size, _ in stamps]
        spans = dict(zip(files, zip(accumulate([0, *sizes]), sizes, strict=False), strict=True))
        for part, results in _in_one_schema(stack.enter_context(closing(scored_parts))):
            results_out.write(results)
            if rejects_out and len(part.rejects):
                rejects_out.write(part.rejects)
            counts.add(part, options.recourse)
            before, size = spans[part.source]
            listener((before + size * part.share_read) / sum(sizes), counts)
        if rejects_out and not counts.rejected:
            rejects_out.write(REJECTS.empty_table())
        if changed := [
            each for each, was in zip(files, stamps, strict=True) if _stamp(each) != was
        ]:
            raise ClearsumError(f"{changed[0]} changed while it was being scored")

        content = {
            **_heading(model, device, options),
            "inputs": [_entry(path, digest) for path, digest in hashes.items()],
            "output": _entry(destination, results_out.finish()),
            "rejects": _entry(rejects, rejects_out.finish()) if rejects and rejects_out else None,
            "rows": vars(counts),
        }
        receipt.write_text(json.dumps(content, indent=2) + "\n")
        receipt_path(destination).unlink(missing_ok=True)
    return counts


def _stamp(path: Path) -> tuple[int, int]:
    try:
        return path.stat().st_size, path.stat().st_mtime_ns
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror}") from error


def _in_one_schema(scored_parts: Iterator[Scored]) -> Iterator[tuple[Scored, pa.Table]]:
    """A kept column may have another type or letter case in a later file."""
    schema = None
    for part in scored_parts:
        # A column of nothing but nulls may have no type, and a later file's values need one.
        schema = schema or pa.schema(
            each.with_type(pa.string()) if each.type == pa.null() else each
            for each in part.results.schema
        )
        results = part.results.rename_columns(schema.names)
        for place, (wanted, column) in enumerate(zip(schema, results.columns, strict=True)):
            if column.type == wanted.type:
                continue
            try:
                cast = column.cast(wanted.type)
                is_intact = column.null_count == len(column) or cast.cast(column.type).equals(
                    column
                )
            except pa.ArrowException:
                is_intact = False
            if not is_intact:
                raise ClearsumError(
                    f"the kept column {quote(wanted.name)} holds {column.type} in {part.source}, "
                    f"and {wanted.type} in the files before it"
                )
            results = results.set_column(place, wanted, cast)
        yield part, results


def _heading(model: Model, device: Device, options: ScoreOptions) -> dict[str, Any]:
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z"),
        "model": {"name": model.name, "id": model.id, "reasons_for": model.metadata.reasons_for},
        "software": {
            "clearsum": VERSION,
            "onnxruntime": onnxruntime.__version__,
            "provider": PROVIDERS[device],
        },
        "options": asdict(options),
    }


def _entry(path: Path, digest: str) -> dict[str, str]:
    return {"file": str(path), "sha256": digest}
