"""Predictions with their breakdown by component."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.encoding import FLAG_KINDS, Encoder
from clearsum.format.metadata import Metadata


class Explanation:
    """The results for some rows. `intercept` plus a row's `contributions` is its `score`.

    | attribute     | binary and regression | multiclass                  |
    | score         | [rows]                | [rows, classes]             |
    | intercept     | a number              | [classes]                   |
    | contributions | [rows, components]    | [rows, components, classes] |
    | probability   | [rows], or None       | [rows, classes]             |

    `components` names the second axis of `contributions`. Classes are in the order of `labels`.
    """

    def __init__(
        self,
        metadata: Metadata,
        encoder: Encoder,
        values: Floats,
        intercept: Floats,
        score: Floats,
        mean: Floats,
        contributions: Floats,
    ) -> None:
        self._metadata = metadata
        self._encoder = encoder
        self._values = values
        multiclass = metadata.task == "multiclass"
        outputs: slice | int = slice(None) if multiclass else 0
        self.labels = metadata.labels
        self.components = tuple(component.name for component in metadata.components)
        self.intercept = intercept if multiclass else float(intercept[0])
        self.score = score[:, outputs]
        self.contributions = contributions[:, :, outputs]
        self._mean = mean[:, outputs]
        self.probability = self._mean if metadata.labels else None

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self)} rows by {len(self.components)} components>"

    @cached_property
    def prediction(self) -> NDArray[Any]:
        """Each row's most likely label, or its value in the target's units."""
        if not self.labels:
            return self._mean
        chosen = self.score.argmax(axis=1) if self.score.ndim == 2 else (self.score > 0).astype(int)
        labels: NDArray[Any] = np.array(self.labels)[chosen]
        return labels

    @cached_property
    def flags(self) -> list[list[dict[str, str]]]:
        """For each row, the features that were missing, special, unseen or out of range."""
        return [self._describe(row) for row in self._encoder.flags(self._values).tolist()]

    def to_arrow(self, contributions: bool = True) -> pa.Table:
        """Return the columns that `clearsum score` writes."""
        columns = [("prediction", pa.array(self.prediction))]
        if self.probability is not None:
            columns += self._by_class("probability", self.probability)
        columns += self._by_class("score", self.score)
        if contributions:
            columns += self._by_class(
                "intercept", np.broadcast_to(self.intercept, self.score.shape)
            )
            for place, name in enumerate(self.components):
                columns += self._by_class(f"contribution:{name}", self.contributions[:, place])
        columns.append(("flags", self._flags_as_text()))
        return pa.table([array for _, array in columns], names=[name for name, _ in columns])

    def _by_class(self, name: str, numbers: Floats) -> Iterator[tuple[str, pa.Array]]:
        if numbers.ndim == 1:
            yield name, pa.array(np.ascontiguousarray(numbers))
            return
        for place, label in enumerate(self.labels):
            yield f"{name}:{label}", pa.array(np.ascontiguousarray(numbers[:, place]))

    def _describe(self, kinds: list[int]) -> list[dict[str, str]]:
        return [
            {"feature": feature.name, "kind": FLAG_KINDS[kind]}
            for feature, kind in zip(self._metadata.features, kinds, strict=True)
            if kind
        ]

    def _flags_as_text(self) -> pa.Array:
        # Rows share few patterns of flags, so each pattern is spelled out once.
        flags = self._encoder.flags(self._values)
        pattern = pa.binary(flags.shape[1])
        rows = pa.Array.from_buffers(pattern, len(flags), [None, pa.py_buffer(flags.tobytes())])
        encoded = rows.dictionary_encode()
        described = (self._describe(list(kinds)) for kinds in encoded.dictionary.to_pylist())
        texts = [json.dumps(each, ensure_ascii=False) if each else "" for each in described]
        return pa.array(texts, pa.string()).take(encoded.indices)
