"""Score a file, part by part, into another file."""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from clearsum.data.reading import FileOptions, read_parts
from clearsum.data.table import Table
from clearsum.data.writing import write_tables
from clearsum.errors import ClearsumError, quote
from clearsum.model import Model


@dataclass
class Counts:
    rows: int = 0
    flagged: int = 0
    empty_lines: int = 0
    unseen: Counter[str] = field(default_factory=Counter)

    def add(self, results: pa.Table) -> pa.Table:
        self.rows += len(results)
        for pattern in pc.value_counts(results["flags"]).to_pylist():
            flags, rows = json.loads(pattern["values"] or "[]"), pattern["counts"]
            self.flagged += rows if flags else 0
            self.unseen.update(
                {each["feature"]: rows for each in flags if each["kind"] == "unseen"}
            )
        return results


def score_file(
    model: Model,
    source: Path,
    destination: Path,
    *,
    file_options: FileOptions,
    contributions: bool = False,
    reasons: bool = False,
    keep: Sequence[str] = (),
    threads: int = 1,
) -> Counts:
    """Write one row for each row of `source`, in order. After an error, nothing is written."""

    def score_part(part: Table) -> pa.Table:
        results = model.explain(part).to_arrow(contributions, reasons)
        for place, name in enumerate(part.find(keep)):
            results = results.add_column(place, name, part.column(name))
        name, uses = Counter(results.column_names).most_common(1)[0]
        if uses > 1:
            raise ClearsumError(f"two columns of the output would be named {quote(name)}")
        return results

    counts = Counts()

    def parts() -> Iterator[Table]:
        for part in read_parts(source, file_options):
            counts.empty_lines += len(part.empty_lines)
            yield part

    scored = _map_in_order(score_part, parts(), threads)
    write_tables(map(counts.add, scored), destination)
    return counts


def _map_in_order(
    function: Callable[[Table], pa.Table], parts: Iterable[Table], threads: int
) -> Iterator[pa.Table]:
    """Like Executor.map, but without reading every part into memory first."""
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[pa.Table]] = deque()
        for part in parts:
            running.append(pool.submit(function, part))
            if len(running) >= threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
