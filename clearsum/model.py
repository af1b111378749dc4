"""A model that is ready to predict."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.data.table import as_table
from clearsum.explanation import Explainer, Explanation
from clearsum.format.graph import INPUT, OFFSET, output_name
from clearsum.format.model_file import ModelFile, parse, read_model_file
from clearsum.session import Device, Session


def load(path: str | PathLike[str], device: Device = "cpu") -> "Model":
    """Open a model file. With `device="cuda"`, it runs on the GPU or raises an error."""
    return Model(read_model_file(Path(path)), Path(path).stem, device)


def _from_bytes(content: bytes, name: str, device: Device) -> "Model":
    return Model(parse(content), name, device)


class Model:
    """Made by `load`. Safe to share between threads.

    Data is a pandas or Polars frame, an Arrow table, a dict of columns, or a list of records as
    REST takes them. Features are matched by name, and other columns are ignored.
    """

    def __init__(self, file: ModelFile, name: str, device: Device = "cpu") -> None:
        self.name = name
        self.id = file.id
        self.features = tuple(feature.name for feature in file.metadata.features)
        self.labels = file.metadata.labels
        self.link = file.metadata.link
        self._file = file
        self._explainer = Explainer(file)
        self._session = Session(file.content, device)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._file.content, self.name, self._session.device)

    def __repr__(self) -> str:
        metadata = self._file.metadata
        return f"<Model {self.name!r}: {metadata.task}, {len(metadata.components)} components>"

    def _repr_html_(self) -> str:
        from clearsum.pages.notebook import show_model  # Matplotlib is slow to import.

        return show_model(self)

    def predict(self, data: Any) -> NDArray[Any]:
        """Return each row's label, or its value in the target's units."""
        return self._explain_values(self._encode(data), contributions=False).prediction

    def explain(self, data: Any) -> Explanation:
        """Return the predictions with their contributions, attributions and reasons."""
        return self._explain_values(self._encode(data))

    def describe(self) -> dict[str, Any]:
        """Return what `clearsum inspect --json` prints."""
        metadata = self._file.metadata.model_dump(
            mode="json", exclude={"shares", "spreads", "baseline"}
        )
        intercept = self._file.model.intercept.tolist()
        return {
            "name": self.name,
            "id": self.id,
            "format_version": self._file.format_version,
            "intercept": intercept if len(intercept) > 1 else intercept[0],
            **metadata,
        }

    def _encode(self, data: Any) -> Floats:
        if isinstance(data, list) and all(isinstance(record, Mapping) for record in data):
            return self._explainer.encoder.encode_records(data)
        return self._explainer.encoder.encode_table(as_table(data))

    def _explain_values(
        self, values: Floats, contributions: bool = True, by_column: bool = False
    ) -> Explanation:
        """`by_column` lays the contributions out as Arrow does, which saves a slow copy later."""
        metadata = self._file.metadata
        rows, components = len(values), len(metadata.components) if contributions else 0
        score, mean = np.empty((2, rows, metadata.outputs))
        terms = np.empty((rows, components, metadata.outputs), order="F" if by_column else "C")
        outputs = {"score": score, output_name(self.link): mean}
        if contributions:
            outputs["contributions"] = terms
        inputs = {INPUT: values[:, : len(self.features)]}
        if metadata.offset:
            inputs[OFFSET] = metadata.offset.on_score_scale(values[:, -1])[:, None]
        self._session.run(inputs, outputs)
        return Explanation(self._explainer, values, inputs.get(OFFSET), score, mean, terms)
