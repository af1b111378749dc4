"""Write a model as plain CSV tables, from which any score can be worked out by hand."""

import re
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from clearsum.arrays import Floats
from clearsum.core.features import CategoricalFeature
from clearsum.core.policy import code_name
from clearsum.core.slots import slots_of
from clearsum.errors import ClearsumError
from clearsum.exports.card import write_card
from clearsum.files.replacing import partial_beside
from clearsum.files.writing import write_rows
from clearsum.format.model_file import ModelFile

MOST_FEATURES = 4
LONGEST_SLUG = 40
# Users' programs read the kinds, so this one keeps the name that it was released under.
KIND_NAMES = {"rare": "pooled"}


def write_tables(file: ModelFile, folder: Path) -> None:
    """The folder appears whole or not at all, and never holds tables of two models."""
    try:
        if folder.exists() and any(folder.iterdir()):
            raise ClearsumError(f"cannot write to {folder}: it is not empty")
        folder = folder.resolve()
        with partial_beside(folder) as staged:
            staged.mkdir()
            (write_card if file.metadata.card else _write_curves)(file, staged)
            staged.replace(folder)
    except OSError as error:
        raise ClearsumError(f"cannot write to {folder}: {error.strerror}") from error


def _write_curves(file: ModelFile, folder: Path) -> None:
    for name, table in _tables(file):
        write_rows(table, folder / name)
    guide = files("clearsum.exports").joinpath("templates/tables.txt").read_bytes()
    (folder / "README.txt").write_bytes(guide)


def _tables(file: ModelFile) -> Iterator[tuple[str, pa.Table]]:
    metadata, formula, index = file.metadata, file.formula, []
    policy = metadata.policy
    for number, (info, component, cells) in enumerate(
        zip(metadata.components, formula.components, formula.tables, strict=True), start=1
    ):
        slug = re.sub(r"[^a-z0-9]+", "-", info.name.lower())[:LONGEST_SLUG]
        name = f"{number:03}-{slug.strip('-') or 'component'}.csv"
        features = [*info.features, *[None] * MOST_FEATURES][:MOST_FEATURES]
        named = {f"feature_{place}": each for place, each in enumerate(features, start=1)}
        index.append({"file": name, "component": info.name, **named, "importance": info.importance})

        rows = list(
            product(*(slots_of(formula.features[each], len(component)) for each in component))
        )
        columns: dict[str, Any] = {}
        for feature, slots in zip(info.features, zip(*rows, strict=True), strict=True):
            columns[f"kind:{feature}"] = [KIND_NAMES.get(slot.kind, slot.kind) for slot in slots]
            columns[f"value:{feature}"] = [
                None if slot.value is None else code_name(slot.value) for slot in slots
            ]
        columns |= _numbers(file, "contribution", cells)
        if policy.points:
            columns["points"] = policy.points_for_each_unit * cells.ravel() + 0.0  # Never -0.
        yield name, pa.table(columns)

    yield "components.csv", pa.Table.from_pylist(index)
    facts = {"id": file.id, "task": metadata.task, "link": metadata.link, "target": metadata.target}
    if metadata.task == "binary":
        facts |= {"positive": str(metadata.labels[1]), "cutoff": str(policy.cutoff)}
    facts |= {each.kind: each.name for each in metadata.offsets}
    row: dict[str, Any] = {key: [value] for key, value in facts.items()}
    row |= _numbers(file, "intercept", formula.intercept)
    if policy.points:
        row["base_points"] = [policy.points_at(formula.intercept[0])]
        row["cutoff_points"] = [policy.points_at(policy.cutoff_score)]
    yield "model.csv", pa.table(row)
    levels = [
        {"feature": each.name, "level": level}
        for each in formula.features
        if isinstance(each, CategoricalFeature)
        for level in each.codes
    ]
    schema = pa.schema({"feature": pa.string(), "level": pa.string()})
    yield "levels.csv", pa.Table.from_pylist(levels, schema)


def _numbers(file: ModelFile, name: str, cells: Floats) -> dict[str, Any]:
    metadata = file.metadata
    by_output = np.ascontiguousarray(cells.reshape(-1, metadata.outputs).T)
    if metadata.outputs > 1:
        return {
            f"{name}:{label}": own for label, own in zip(metadata.labels, by_output, strict=True)
        }
    relativity = {"relativity": np.exp(by_output[0])} if metadata.link == "log" else {}
    return {name: by_output[0], **relativity}
