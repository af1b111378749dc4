"""Predictions with their breakdown by component, their attributions and their reasons."""

import json
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, SupportsIndex

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clearsum.arrays import Floats, Ints
from clearsum.caching import cached_property
from clearsum.core.slots import decode_value
from clearsum.display.prediction import Prediction, RowPoints
from clearsum.format.model_file import ModelFile
from clearsum.scoring.attribution import Attributor
from clearsum.scoring.encoding import FLAG_KINDS, Encoder
from clearsum.scoring.reasons import ReasonFinder, Reasons


class Explainer:
    """What all explanations of one model share."""

    def __init__(self, file: ModelFile, encoder: Encoder) -> None:
        self.metadata = metadata = file.metadata
        self.intercept = file.formula.intercept
        self.components = tuple(component.name for component in metadata.components)
        self.encoder = encoder
        self.formula, self.whole_points = file.formula, metadata.whole_points()
        self.attributor = Attributor(file.formula, metadata.shares)
        self.reason_finder = ReasonFinder(metadata.features, self.attributor, metadata.policy)


@dataclass(frozen=True)
class Points:
    """Whole numbers. `base` plus a row's `contributions` is exactly its `total`."""

    total: Ints
    base: int
    contributions: Ints


@dataclass(frozen=True)
class _Origin:
    """Where rows stood in a batch of `count`, and their labels if it was a pandas frame."""

    places: range
    count: int
    index: Any = None

    def part(self, rows: slice) -> "_Origin":
        index = None if self.index is None else self.index[rows]
        return _Origin(self.places[rows], self.count, index)


class Explanation:
    """The predictions for some rows, each with its exact breakdown. Made by `Model.explain`.

    For every row, `intercept + offset + contributions.sum() == score`. In a multiclass model, the
    attributes marked * have one more axis at the end, with the classes in the order of `labels`.

    `result[3]` is the explanation of one row, which a notebook draws as a waterfall. Negative
    places, slices and loops work as for a list, and each gives an `Explanation`.

    Attributes
    ----------
    prediction : array [rows]
        The label, or the value in the target's units.
    probability : array [rows]*, or None for a regression
        For a binary model, that of the positive class, `labels[1]`.
    score : array [rows]*
        The prediction before the inverse link, such as the log-odds.
    intercept : float*
        The score of an average row.
    offset : array [rows], or None
        The logarithm of any exposure plus any offset, if the model has either.
    contributions : array [rows, components]*
        What each component adds to the score. `components` names them.
    attributions : array [rows, features]*
        Exact Shapley values. `features` names them; a joint lattice counts as one feature.
    reasons : list
        For each row, dicts of `feature`, `text` and `impact`, strongest first.
    reasons_for : str
        What they are reasons for, such as "outcome = default" or "higher cost".
    points : Points or None
        Whole scorecard points: `total`, `base` and `contributions`.
    flags : list
        For each row, dicts of `feature` and `kind`, for the values that were unusual.

    Examples
    --------
    >>> result = model.explain(applications)
    >>> dict(zip(result.components, result.contributions[0]))
    >>> result[0].reasons[0]
    >>> applications.join(result.to_pandas(reasons=True))
    """

    # `inputs`, `values`, `mean`, `chosen_class`, `flag_kinds`, `reason_places`, `with_index_of` and
    # `for_display` are the interface for Clearsum's own packages; see docs/architecture.md.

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
        self.inputs = inputs
        self.values = inputs[:, : len(explainer.metadata.features)]
        self.offset = None if offsets is None else offsets[:, 0]
        self._terms = contributions
        self._arrays = inputs, offsets, score, mean, contributions
        self._origin = _Origin(range(len(inputs)), len(inputs))
        multiclass = explainer.metadata.task == "multiclass"
        self._outputs: slice | int = slice(None) if multiclass else 0
        self.labels = explainer.metadata.labels
        self.reasons_for = explainer.metadata.reasons_for
        self.components = explainer.components
        self.features = explainer.attributor.names
        self.intercept = explainer.intercept if multiclass else float(explainer.intercept[0])
        self.score = score[:, self._outputs]
        self.contributions = contributions[:, :, self._outputs]
        self.mean = mean[:, self._outputs]
        self.probability = self.mean if self.labels else None

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: SupportsIndex | slice) -> "Explanation":
        """Return the explanation of one row, or of a slice. Rows go by place, never by label."""
        if not isinstance(rows, slice):
            place = self._place(rows)
            rows = slice(place, place + 1)
        # Copies, so that keeping one row does not keep the whole batch in memory.
        arrays: list[Any] = [None if each is None else each[rows].copy() for each in self._arrays]
        part = Explanation(self._explainer, *arrays)
        part._origin = self._origin.part(rows)
        return part

    def __iter__(self) -> Iterator["Explanation"]:
        return (self[row] for row in range(len(self)))

    def _place(self, row: SupportsIndex) -> int:
        try:
            place = operator.index(row)
        except TypeError:
            raise TypeError(
                f"an explanation takes a row's place or a slice, not {type(row).__name__}; for "
                "columns, labels or masks, use to_pandas()"
            ) from None
        if not -len(self) <= place < len(self):
            raise IndexError(f"there is no row {place} in an explanation of {self._row_count}")
        return place % len(self)

    @property
    def _row_count(self) -> str:
        return "1 row" if len(self) == 1 else f"{len(self)} rows"

    def with_index_of(self, data: Any) -> Self:
        """Keep the index of the explained rows for `to_pandas`, if they are a pandas frame."""
        if hasattr(data, "iloc"):
            self._origin = _Origin(range(len(self)), len(self), data.index)
        return self

    def __repr__(self) -> str:
        return f"<Explanation of {self._row_count} by {len(self.components)} components>"

    def _repr_html_(self) -> str:
        from clearsum.display.notebook import PlacedRow, show_predictions  # It imports Jinja.

        places, index = self._origin.places, self._origin.index
        labels = [None] * len(self) if index is None else index.tolist()
        rows = map(PlacedRow, places, labels, (row.for_display() for row in self))
        return show_predictions(rows, self._origin.count)

    def for_display(self) -> Prediction:
        """Return the first row's results, as notebooks and the service's pages take them."""
        metadata, points = self._explainer.metadata, self.points
        _, _, score, mean, contributions = self._arrays
        inputs = self.inputs[0].tolist()
        values = [*map(decode_value, metadata.features, inputs), *inputs[len(metadata.features) :]]
        own_points = None
        if points:
            parts = points.contributions[0].tolist()
            own_points = RowPoints(int(points.total[0]), points.base, parts)
        return Prediction(
            metadata=metadata,
            inputs=dict(zip(self._explainer.encoder.names, values, strict=True)),
            flags={each["feature"]: each["kind"] for each in self.flags[0]},
            predicted=self.prediction[0].item(),
            mean=mean[0],
            score=score[0],
            intercept=self._explainer.intercept,
            contributions=contributions[0],
            points=own_points,
            reasons=self.reasons[0],
        )

    @cached_property
    def prediction(self) -> NDArray[Any]:
        """Each row's label, or its value in the target's units."""
        if not self.labels:
            return self.mean
        labels: NDArray[Any] = np.array(self.labels)[self.chosen_class]
        return labels

    @cached_property
    def attributions(self) -> Floats:
        """Shapley values. A row's add up to its score minus the intercept and offset."""
        return self._explainer.attributor.attribute(self.values, self._terms)[:, :, self._outputs]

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
        if self._explainer.whole_points:
            return self._points_on_card(*self._explainer.whole_points)
        intercept = self._explainer.intercept
        base = int(self._policy.running_points(intercept)[0])
        running = self._policy.running_points(self.contributions.cumsum(axis=1) + intercept)
        return Points(running[:, -1], base, np.diff(running, axis=1, prepend=base))

    @cached_property
    def flags(self) -> list[list[dict[str, str]]]:
        """For each row, the features that were missing, special, unseen or out of range."""
        return [self._describe(row) if any(row) else [] for row in self.flag_kinds]

    def to_arrow(self, contributions: bool = True, reasons: bool = False) -> pa.Table:
        """Return the columns that `clearsum score` writes."""
        labels = pa.array(np.array(self.labels))
        prediction = labels.take(self.chosen_class) if self.labels else pa.array(self.mean)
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

    def to_pandas(self, contributions: bool = True, reasons: bool = False) -> Any:
        """Return the columns of `to_arrow` as a pandas frame. Only this method needs pandas.

        If the rows came from a pandas frame, the result has their index, so the two can be joined.
        Otherwise its index is each row's place among the rows that were explained.
        """
        frame, origin = self.to_arrow(contributions, reasons).to_pandas(), self._origin
        frame.index = origin.places if origin.index is None else origin.index.copy()
        return frame

    @property
    def chosen_class(self) -> Ints:
        """Each row's predicted class, as its place in `labels`."""
        if self.score.ndim == 2:
            return np.asarray(self.score.argmax(axis=1), np.int64)
        return (self.score > self._policy.cutoff_score).astype(np.int64)

    @cached_property
    def flag_kinds(self) -> list[list[int]]:
        """For each row and feature, its place in `FLAG_KINDS`."""
        kinds: list[list[int]] = self._explainer.encoder.flags(self.values).tolist()
        return kinds

    def reason_places(self) -> tuple[list[str], Ints]:
        """Return what reasons can name, and [rows, reasons] of places among those, or -1."""
        found = self._reasons
        return self._explainer.reason_finder.names, np.where(found.impacts > 0, found.features, -1)

    @cached_property
    def _reasons(self) -> Reasons:
        if self.score.ndim == 2:
            pushes = self.attributions[np.arange(len(self)), :, self.score.argmax(axis=1)]
        else:
            pushes = self.attributions * self._policy.adverse_sign
        return self._explainer.reason_finder.find(self.values, pushes)

    def _points_on_card(self, base: int, tables: list[Ints]) -> Points:
        formula = self._explainer.formula

        @cache
        def slots(feature: int, order: int) -> Ints:
            return formula.features[feature].axis(order).locate(self.values[:, feature])[0]

        pairs = zip(formula.components, tables, strict=True)
        points = np.column_stack(
            [table[tuple(slots(each, len(own)) for each in own)] for own, table in pairs]
        )
        return Points(base + points.sum(axis=1), base, points)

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
        # Rows share few patterns of flags, so each pattern is written out once.
        flags = self._explainer.encoder.flags(self.values)
        pattern = pa.binary(flags.shape[1])
        rows = pa.Array.from_buffers(pattern, len(flags), [None, pa.py_buffer(flags.tobytes())])
        encoded = rows.dictionary_encode()
        described = (self._describe(list(kinds)) for kinds in encoded.dictionary.to_pylist())
        texts = [json.dumps(each, ensure_ascii=False) if each else "" for each in described]
        return pa.array(texts, pa.string()).take(encoded.indices)
