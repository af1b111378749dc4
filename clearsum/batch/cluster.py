"""Score on Dask. Workers save each partition's results beside the output, so a job can resume.

A partition is a row group of a Parquet file, or the whole of any other file.
"""

import hashlib
import json
import pickle
import shutil
import sys
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

import onnxruntime
import pyarrow as pa
from distributed import Client, Future, KilledWorker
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
# While no partition ends, the scheduler is asked this often whether it has any workers.
LOOK_SECONDS = 1.0
# Of the progress bar; the rest is joining the partitions.
SCORING_SHARE = 0.9
MODEL_FILE = "model.onnx"


@dataclass(frozen=True)
class _Partition:
    """`facts` is written last, so the partition is done once that file exists."""

    source: Path
    folder: Path | None
    row_group: int | None
    results: Path

    @property
    def rejects(self) -> Path:
        return self.results.with_suffix(".rejects")

    @property
    def facts(self) -> Path:
        return self.results.with_suffix(".json")


@dataclass(frozen=True)
class _Call:
    """Unpickling this calls `_score`. Dask's scheduler unpickles each task, and would then need
    Clearsum. So a task is only `pickle.loads` and these bytes, which none but a worker opens."""

    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Callable[..., None], tuple[object, ...]]:
        return _score, self.arguments


def score_on_cluster(
    model: Model,
    device: Device,
    hashes: Mapping[Path, str],
    input_folder: Path | None,
    destination: Path,
    options: ScoreOptions,
    scheduler: str,
    wait_seconds: float,
    listener: Callable[[float, Counts], None],
) -> Generator[Scored, None, None]:
    """`hashes` has the SHA-256 of each input. Saved partitions are deleted after the last yield."""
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
    waiting = [each for each in partitions if not each.facts.exists()]
    for done in _run(waiting, device, options, scheduler, wait_seconds):
        listener(SCORING_SHARE * (1 - (len(waiting) - done) / len(partitions)), Counts())
    for partition in partitions:
        yield from _read_saved(partition)
    shutil.rmtree(work)


def _software() -> tuple[str, str]:
    return VERSION, onnxruntime.__version__


def _fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _run(
    partitions: list[_Partition],
    device: Device,
    options: ScoreOptions,
    scheduler: str,
    wait_seconds: float,
) -> Iterator[int]:
    """Yield how many are done. The scheduler hands a dead worker's partitions to the others."""
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClearsumError(f"cannot reach the Dask scheduler {scheduler}: {error}") from error
    with client:
        arguments = Path.cwd(), device, options, _software()
        calls = [pickle.dumps(_Call((each, *arguments))) for each in partitions]
        futures = [client.submit(pickle.loads, each, pure=False) for each in calls]
        ended: SimpleQueue[Future] = SimpleQueue()
        for future in futures:
            future.add_done_callback(ended.put)
        try:
            for done in range(1, len(futures) + 1):
                _settle(_next_to_end(ended, client, wait_seconds))
                yield done
        except (KilledWorker, FutureCancelledError) as error:
            raise ClearsumError(f"the cluster failed; run again to resume: {error}") from error
        except ImportError as error:
            raise ClearsumError(f"each Dask worker needs Clearsum {VERSION}: {error}") from error


def _settle(future: Future) -> None:
    """Raise a failed partition's error. A finished one is on disk, so its result is not fetched.

    If its worker had died since, fetching would wait for another, and with no limit.
    """
    if future.status in ("error", "cancelled"):
        future.result()
    future.release()  # Or the scheduler would have it scored again when that worker dies.


def _next_to_end(ended: SimpleQueue[Future], client: Client, wait_seconds: float) -> Future:
    """A partition may rightly take hours, so only the time with no workers is limited."""
    give_up = None
    while True:
        try:
            return ended.get(timeout=LOOK_SECONDS)
        except Empty:
            trouble = _trouble(client)
        if not trouble:
            give_up = None
        elif give_up is None:
            give_up = time.monotonic() + wait_seconds
            print(f"warning: {trouble}; waiting for up to {wait_seconds:g} s", file=sys.stderr)
        elif time.monotonic() > give_up:
            raise ClearsumError(
                f"{trouble}, after {wait_seconds:g} s. Finished partitions are kept: run again to "
                "resume, once the cluster is back"
            )


def _trouble(client: Client) -> str | None:
    try:
        # The client forgets its scheduler while it reconnects.
        if scheduler := client.scheduler:
            workers = client.sync(scheduler.ncores, callback_timeout=CONNECT_SECONDS)
            return None if workers else "the Dask cluster has no workers"
    except (OSError, RuntimeError):
        pass
    return "the Dask scheduler does not answer"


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
    empty_lines, results = 0, None
    with ExitStack() as stack:

        def save(path: Path, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
            temporary = stack.enter_context(replacing(path))
            file = stack.enter_context(temporary.open("wb"))
            return stack.enter_context(pa.ipc.new_stream(file, schema))

        rejects = save(partition.rejects, REJECTS)
        for part in scored_parts:
            results = results or save(partition.results, part.results.schema)
            results.write_table(part.results)
            named = pa.repeat(str(partition.source), len(part.rejects))
            rejects.write_table(part.rejects.set_column(0, "file", named))
            empty_lines += part.empty_lines
            notes += part.notes
    facts = {"has_rows": results is not None, "empty_lines": empty_lines, "notes": notes}
    with replacing(partition.facts) as temporary:
        temporary.write_text(json.dumps(facts))


def _read_saved(partition: _Partition) -> Iterator[Scored]:
    facts = json.loads(partition.facts.read_text())
    if not facts["has_rows"]:  # An empty row group.
        return
    with (
        pa.ipc.open_stream(partition.results) as results,
        pa.ipc.open_stream(partition.rejects) as rejects,
    ):
        blank = Scored(
            partition.source, 1, results.schema.empty_table(), REJECTS.empty_table(), 0, ()
        )
        yield replace(blank, empty_lines=facts["empty_lines"], notes=tuple(facts["notes"]))
        for batch in results:
            yield replace(blank, results=pa.Table.from_batches([batch]))
        for batch in rejects:
            yield replace(blank, rejects=pa.Table.from_batches([batch]))
