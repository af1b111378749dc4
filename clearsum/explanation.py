"""Predictions with their breakdown by component, their attributions and their reasons."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clearsum.arrays import Floats, Ints
from clearsum.attribution import Attributor
from clearsum.encoding import FLAG_KINDS, Encoder
from clearsum.format.model_file import ModelFile
from clearsum.reasons import ReasonFinder, Reasons


class Explainer:
    """What all explanations of one model share."""

    def __init__(self, file: ModelFile) -> None:
        self.metadata = metadata = file.metadata
        self.intercept = file.model.intercept
        self.components = tuple(component.name for component in metadata.components)
        self.encoder = Encoder(metadata.features, metadata.unseen, metadata.offset)
        self.attributor = Attributor(file.model, metadata.shares)
        self.reason_finder = ReasonFinder(metadata.features, self.attributor, metadata.policy)


@dataclass(frozen=True)
class Points:
    """Whole numbers. `base` plus a row's `contributions` is exactly its `total`."""

    total: Ints
    base: int
    contributions: Ints


class Explanation:
    """The results for some rows. `intercept`, `offset` and `contributions` add up to `score`.

    | attribute     | binary and regression | multiclass                  |
    | score         | [rows]                | [rows, classes]             |
    | intercept     | a number              | [classes]                   |
    | offset        | [rows], or None       | None                        |
    | contributions | [rows, components]    | [rows, components, classes] |
    | attributions  | [rows, features]      | [rows, features, classes]   |
    | probability   | [rows], or None       | [rows, classes]             |

    `components` and `features` name those axes; a joint lattice counts as one feature. Classes are
    in the order of `labels`.
    """

    def __init__(
        self,
        explainer: Explainer,
        inputs: Floats,
        offsets: Floats | None,
        score: Floats,
        mean: Floats,
        contributions: Floats,
    ) -> None:
        self._explainer = explainer
        self._policy = explainer.metadata.policy
        self._inputs = inputs
        self._values = inputs[:, : len(explainer.metadata.features)]
        self.offset = None if offsets is None else offsets[:, 0]
        self._terms = contributions
        multiclass = explainer.metadata.task == "multiclass"
        self._outputs: slice | int = slice(None) if multiclass else 0
        self.labels = explainer.metadata.labels
        self.components = explainer.components
        self.features = explainer.attributor.names
        self.intercept = explainer.intercept if multiclass else float(explainer.intercept[0])
        self.score = score[:, self._outputs]
        self.contributions = contributions[:, :, self._outputs]
        self._mean = mean[:, self._outputs]
        self.probability = self._mean if self.labels else None

    def __len__(self) -> int:
        return len(self.score)

    def __repr__(self) -> str:
        return f"<Explanation of {len(self)} rows by {len(self.components)} components>"

    def _repr_html_(self) -> str:
        from clearsum.pages.notebook import show_explanation  # Matplotlib is slow to import.

        return show_explanation(self)

    @cached_property
    def prediction(self) -> NDArray[Any]:
        """Each row's label, or its value in the target's units."""
        if not self.labels:
            return self._mean
        labels: NDArray[Any] = np.array(self.labels)[self._chosen_class]
        return labels

    @cached_property
    def attributions(self) -> Floats:
        """Shapley values. A row's add up to its score minus the intercept and offset."""
        return self._explainer.attributor.attribute(self._values, self._terms)[:, :, self._outputs]

    @cached_property
    def reasons(self) -> list[list[dict[str, Any]]]:
        """For each row, what pushed it in the adverse direction, strongest first."""
        finder, found = self._explainer.reason_finder, self._reasons
        by_row = zip(
            found.features.tolist(), found.texts.tolist(), found.impacts.tolist(), strict=True
        )
        return [
            [
                {"feature": finder.names[feature], "text": finder.texts[text], "impact": impact}
                for feature, text, impact in zip(*row, strict=True)
                if impact > 0
            ]
            for row in by_row
        ]

    @cached_property
    def points(self) -> Points | None:
        """Scorecard points, if the model was trained with them."""
        if self._policy.points is None:
            return None
        intercept = self._explainer.intercept
        base = int(self._policy.running_points(intercept)[0])
        running = self._policy.running_points(self.contributions.cumsum(axis=1) + intercept)
        return Points(running[:, -1], base, np.diff(running, axis=1, prepend=base))

    @cached_property
    def flags(self) -> list[list[dict[str, str]]]:
        """For each row, the features that were missing, special, unseen or out of range."""
        return [self._describe(row) if any(row) else [] for row in self._flag_kinds]

    def to_arrow(self, contributions: bool = True, reasons: bool = False) -> pa.Table:
        """Return the columns that `clearsum score` writes."""
        labels = pa.array(np.array(self.labels))
        prediction = labels.take(self._chosen_class) if self.labels else pa.array(self._mean)
        columns = [("prediction", prediction)]
        if self.probability is not None:
            columns += self._by_class("probability", self.probability)
        columns += self._by_class("score", self.score)
        if self.points is not None:
            columns += self._by_class("points", self.points.total)
        if contributions:
            columns += self._by_class(
                "intercept", np.broadcast_to(self.intercept, self.score.shape)
            )
            if self.offset is not None:
                columns += self._by_class("offset", self.offset)
            columns += self._by_name("contribution", self.components, self.contributions)
        if contributions and self.points is not None:
            columns += self._by_class("base_points", np.full(len(self), self.points.base))
            columns += self._by_name("points", self.components, self.points.contributions)
        if reasons:
            columns += self._by_name("attribution", self.features, self.attributions)
            columns += self._reasons_as_text()
        columns.append(("flags", self._flags_as_text()))
        fields = [pa.field(name, array.type, nullable=False) for name, array in columns]
        return pa.table([array for _, array in columns], schema=pa.schema(fields))

    @property
    def _chosen_class(self) -> Ints:
        if self.score.ndim == 2:
            return np.asarray(self.score.argmax(axis=1), np.int64)
        return (self.score > self._policy.cutoff_score).astype(np.int64)

    @cached_property
    def _flag_kinds(self) -> list[list[int]]:
        kinds: list[list[int]] = self._explainer.encoder.flags(self._values).tolist()
        return kinds

    @cached_property
    def _reasons(self) -> Reasons:
        if self.score.ndim == 2:
            pushes = self.attributions[np.arange(len(self)), :, self.score.argmax(axis=1)]
        else:
            pushes = self.attributions * self._policy.adverse_sign
        return self._explainer.reason_finder.find(self._values, pushes)

    def _reasons_as_text(self) -> Iterator[tuple[str, pa.Array]]:
        texts = pa.array([*self._explainer.reason_finder.texts, ""])
        places = np.where(self._reasons.impacts > 0, self._reasons.texts, len(texts) - 1)
        for rank, column in enumerate(places.T, start=1):
            yield f"reason:{rank}", texts.take(column)

    def _by_name(
        self, kind: str, names: Sequence[str], numbers: NDArray[Any]
    ) -> Iterator[tuple[str, pa.Array]]:
        for place, name in enumerate(names):
            yield from self._by_class(f"{kind}:{name}", numbers[:, place])

    def _by_class(self, name: str, numbers: NDArray[Any]) -> Iterator[tuple[str, pa.Array]]:
        if numbers.ndim == 1:
            yield name, pa.array(np.ascontiguousarray(numbers))
            return
        for place, label in enumerate(self.labels):
            yield f"{name}:{label}", pa.array(np.ascontiguousarray(numbers[:, place]))

    def _describe(self, kinds: list[int]) -> list[dict[str, str]]:
        return [
            {"feature": feature.name, "kind": FLAG_KINDS[kind]}
            for feature, kind in zip(self._explainer.metadata.features, kinds, strict=True)
            if kind
        ]

    def _flags_as_text(self) -> pa.Array:
        # Rows share few patterns of flags, so each pattern is spelled out once.
        flags = self._explainer.encoder.flags(self._values)
        pattern = pa.binary(flags.shape[1])
        rows = pa.Array.from_buffers(pattern, len(flags), [None, pa.py_buffer(flags.tobytes())])
        encoded = rows.dictionary_encode()
        described = (self._describe(list(kinds)) for kinds in encoded.dictionary.to_pylist())
        texts = [json.dumps(each, ensure_ascii=False) if each else "" for each in described]
        return pa.array(texts, pa.string()).take(encoded.indices)
