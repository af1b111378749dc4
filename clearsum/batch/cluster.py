"""Score on Dask. Workers save each partition's results beside the output, so a job can resume.

A partition is a row group of a Parquet file, or the whole of any other file.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import onnxruntime
import pyarrow as pa
from distributed import Client, KilledWorker, as_completed
from distributed.client import FutureCancelledError

from clearsum.batch.receipt import Counts
from clearsum.batch.results import REJECTS, Scored, ScoreOptions, score_parts
from clearsum.errors import ClearsumError
from clearsum.files.reading import row_groups
from clearsum.files.replacing import replacing
from clearsum.model import Model, load
from clearsum.scoring.session import Device
from clearsum.version import VERSION

CONNECT_SECONDS = 10
# Of the progress bar; the rest is joining the partitions.
SCORING_SHARE = 0.9
MODEL_FILE = "model.onnx"


@dataclass(frozen=True)
class _Partition:
    """`rejects` is written last, so the partition is done once that file exists."""

    source: Path
    folder: Path | None
    row_group: int | None
    results: Path

    @property
    def rejects(self) -> Path:
        return self.results.with_suffix(".rejects")


def score_on_cluster(
    model: Model,
    hashes: Mapping[Path, str],
    input_folder: Path | None,
    destination: Path,
    options: ScoreOptions,
    scheduler: str,
    listener: Callable[[float, Counts], None],
) -> Generator[Scored, None, None]:
    """`hashes` has the SHA-256 of each input. Saved partitions are deleted after the last yield."""
    device = model.session.device
    work = destination.absolute().with_name(f".{destination.name}.partitions")
    folder = work / _fingerprint(model.id, device, options, input_folder, _software())
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / MODEL_FILE) as temporary:
        temporary.write_bytes(model.file.content)
    partitions = [
        _Partition(
            path, input_folder, group, folder / f"{_fingerprint(path, digest)}-{group or 0}.results"
        )
        for path, digest in hashes.items()
        for group in row_groups(path)
    ]
    waiting = [each for each in partitions if not each.rejects.exists()]
    for done in _run(waiting, device, options, scheduler):
        listener(SCORING_SHARE * (1 - (len(waiting) - done) / len(partitions)), Counts())
    for partition in partitions:
        yield from _read_saved(partition)
    shutil.rmtree(work)


def _software() -> tuple[str, str]:
    return VERSION, onnxruntime.__version__


def _fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _run(
    partitions: list[_Partition], device: Device, options: ScoreOptions, scheduler: str
) -> Iterator[int]:
    """Yield how many are done. The scheduler hands a dead worker's partitions to the others."""
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClearsumError(f"cannot reach the Dask scheduler {scheduler}: {error}") from error
    with client:
        arguments = Path.cwd(), device, options, _software()
        futures = [client.submit(_score, each, *arguments, pure=False) for each in partitions]
        try:
            for done, future in enumerate(as_completed(futures, loop=client.loop), start=1):
                future.result()
                yield done
        except (KilledWorker, FutureCancelledError) as error:
            raise ClearsumError(f"the cluster failed; run again to resume: {error}") from error


@lru_cache(maxsize=1)
def _load(path: Path, device: Device) -> Model:
    return load(path, device)


def _score(
    partition: _Partition,
    base: Path,
    device: Device,
    options: ScoreOptions,
    software: tuple[str, str],
) -> None:
    """Runs on a worker. `base` is the folder that the user's paths start from."""
    if software != _software():
        raise ClearsumError(
            f"a worker has Clearsum and ONNX Runtime {_software()}, and this machine has {software}"
        )
    if not (model_path := partition.results.with_name(MODEL_FILE)).exists():
        raise ClearsumError(f"a worker cannot see {model_path.parent}; all must share one folder")
    model, folder = _load(model_path, device), partition.folder and base / partition.folder
    scored_parts = score_parts(
        model, base / partition.source, options, 1, folder, partition.row_group
    )
    notes: list[str] = []
    rejects, empty_lines, writer = [REJECTS.empty_table()], 0, None
    with replacing(partition.results) as temporary, temporary.open("wb") as file:
        for part in scored_parts:
            writer = writer or pa.ipc.new_stream(file, part.results.schema)
            writer.write_table(part.results)
            rejects.append(part.rejects)
            empty_lines += part.empty_lines
            notes += part.notes
        if writer:
            writer.close()  # Where every row was rejected, only this writes the schema.
    facts = {"empty_lines": str(empty_lines), "notes": json.dumps(notes)}
    rejected = pa.concat_tables(rejects).replace_schema_metadata(facts)
    rejected = rejected.set_column(0, "file", pa.repeat(str(partition.source), len(rejected)))
    with (
        replacing(partition.rejects) as temporary,
        pa.ipc.new_file(temporary, rejected.schema) as saved,
    ):
        saved.write_table(rejected)


def _read_saved(partition: _Partition) -> Iterator[Scored]:
    if not partition.results.stat().st_size:  # An empty row group.
        return
    with pa.ipc.open_file(partition.rejects) as saved:
        rejects = saved.read_all()
    with pa.ipc.open_stream(partition.results) as stream:
        empty_lines = int(rejects.schema.metadata[b"empty_lines"])
        notes = tuple(json.loads(rejects.schema.metadata.get(b"notes", "[]")))
        nothing = stream.schema.empty_table()
        # The partition's rejects, empty lines and notes are counted once, with its first results.
        first = Scored(
            partition.source, 1, nothing, rejects.replace_schema_metadata(), empty_lines, notes
        )
        rest = replace(first, rejects=REJECTS.empty_table(), empty_lines=0, notes=())
        results = (pa.Table.from_batches([batch]) for batch in stream)
        yield replace(first, results=next(results, nothing))
        yield from (replace(rest, results=each) for each in results)
