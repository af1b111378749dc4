"""Write the log out: whole decisions as JSON, or a flat table."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from clearsum.errors import ClearsumError
from clearsum.files.replacing import replacing
from clearsum.files.writing import ENDINGS, check_destination
from clearsum.format.model_file import ModelFile

from ..decision import input_names
from .describe import describe_all
from .flat import Exported, write_flat
from .listing import in_batches
from .reader import IDS_AT_ONCE, MODELS_AT_ONCE, LogReader, Selection
from .search import PAGE_BYTES
from .shadows import Shadow, shadows_of


def export_to(path: Path, reader: LogReader, selection: Selection) -> Exported:
    if path.suffix.lower() not in ENDINGS:
        raise ClearsumError(f"cannot write {path}: the name must end in {' or '.join(ENDINGS)}")
    check_destination(path)
    if path.suffix.lower() != ".jsonl":
        return write_flat(reader, selection, path)
    exported = Exported()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        for decision in described(reader, selection, with_shadows=True):
            file.write(as_json(decision))
            exported.decisions += 1
            exported.purged += "purged" in decision
            exported.outcomes += decision.get("outcome") is not None
            exported.shadows += "shadows" in decision
            if "name" in (model := decision["model"]):
                exported.models[model["id"]] = model["name"]
    return exported


def as_json(decision: dict[str, Any], indent: int | None = None) -> str:
    return to_json(decision, indent=indent, inf_nan_mode="strings").decode() + "\n"


def described(
    reader: LogReader, selection: Selection, with_shadows: bool
) -> Iterator[dict[str, Any]]:
    """Yield decisions in order of time, purged ones included."""
    model_file = lru_cache(MODELS_AT_ONCE)(reader.model_file)
    challenger_file = lru_cache(MODELS_AT_ONCE)(reader.challenger_file)
    for batch in in_batches(reader.listed(selection), IDS_AT_ONCE, PAGE_BYTES):
        rows = list(map(reader.load, batch))
        whole = [row.id for row in rows if row.payload is not None]
        shadows = shadows_of(reader, whole) if with_shadows else {}
        for row, decision in zip(rows, describe_all(reader, rows, model_file), strict=True):
            if own := shadows.get(row.id):
                decision["shadows"] = [_shadow(each, challenger_file(each.model)) for each in own]
            yield decision


def _shadow(shadow: Shadow, file: ModelFile) -> dict[str, Any]:
    """Its keys are not a decision's, so that no program can take it for one."""
    result, metadata = shadow.result, file.metadata
    challenger = {"challenger": shadow.name, "challenger_id": shadow.model}
    if result.received is None:
        return challenger | {"problem": result.problem}
    score: Any = result.score
    if metadata.outputs > 1:
        score = dict(zip(map(str, metadata.labels), score, strict=True))
    received = dict(zip(input_names(metadata), result.received, strict=True))
    return challenger | {"received": received, "score": score, "prediction": result.prediction}
