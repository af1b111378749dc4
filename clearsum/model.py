"""A model that is ready to predict."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clearsum.arrays import Floats
from clearsum.caching import cached_property
from clearsum.cells.frame import as_frame
from clearsum.component_table import component_table, find_component
from clearsum.explanation import Explainer, Explanation
from clearsum.format.model_file import ModelFile, parse, read_model_file, write_model_file
from clearsum.recourse.finder import Recourse, RecourseFinder
from clearsum.scoring.encoding import Encoder
from clearsum.scoring.offset import total_offset
from clearsum.scoring.session import INPUT, OFFSET, Device, Session, output_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from clearsum.compiled.kernel import Kernel

# A batch of this many rows and contributions is large, and is worth compiling a kernel for.
LARGE_BATCH_ROWS, LARGE_BATCH_CONTRIBUTIONS = 500, 2**17


def load(path: str | PathLike[str], device: Device = "cpu") -> "Model":
    """Open a model file.

    Parameters
    ----------
    path : str or path
        An `.onnx` file from `clearsum train` or an estimator's `export`, of any release.
    device : "cpu" or "cuda"
        With "cuda", the model runs on the GPU or an error is raised.

    Raises
    ------
    ModelFileError
        If the file is damaged, is not a Clearsum model, or comes from a later release.
    """
    return Model(read_model_file(Path(path)), Path(path).stem, device)


# Stored pickles call this by its module and name, so neither may change.
def _from_bytes(content: bytes, name: str, device: Device) -> "Model":
    return Model(parse(content), name, device)


class Model:
    """A fitted model, ready to predict and to explain each prediction exactly.

    Get one from `clearsum.load(path)`, or as a fitted estimator's `model_`. It needs no PyTorch,
    threads may share it, and it can be pickled.

    Attributes
    ----------
    name : str
        The file's name without `.onnx`.
    id : str
        The SHA-256 of the file, which covers the tables and the policy.
    features : tuple of str
        The columns that the model reads, apart from any exposure or offset.
    labels : tuple
        The classes, with a binary model's positive class last. Empty for a regression.
    link : str
        "identity", "log", "logit" or "softmax": the scale on which contributions add up.

    Examples
    --------
    >>> model = clearsum.load("credit.onnx")
    >>> result = model.explain(applications)
    >>> result.probability[0], result.reasons[0]
    """

    # `file`, `metadata`, `encoder`, `session`, `encode`, `explain_encoded` and `recourse_encoded`
    # are the interface for Clearsum's own packages, as is `graph_only`; docs/architecture.md
    # describes it.

    def __init__(
        self, file: ModelFile, name: str, device: Device = "cpu", *, graph_only: bool = False
    ) -> None:
        self.name = name
        self.id = file.id
        self.features = tuple(feature.name for feature in file.metadata.features)
        self.labels = file.metadata.labels
        self.link = file.metadata.link
        self.file, self.metadata = file, file.metadata
        self.encoder = Encoder(self.metadata.features, self.metadata.unseen, self.metadata.offsets)
        self.session = Session(file.content, device)
        self._explainer = Explainer(file, self.encoder)
        self._graph_only = graph_only or device != "cpu"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.file.content, self.name, self.session.device)

    def __repr__(self) -> str:
        metadata = self.metadata
        return f"<Model {self.name!r}: {metadata.task}, {len(metadata.components)} components>"

    def _repr_html_(self) -> str:
        from clearsum.display.model_view import show_model  # Matplotlib is slow to import.

        return show_model(self.file, self.name)

    def predict(self, data: Any) -> NDArray[Any]:
        """Return each row's label, or its value in the target's units.

        `data` is as for `explain`.
        """
        return self._score_only(self.encode(data)).prediction

    def explain(self, data: Any) -> Explanation:
        """Return the predictions with their contributions, attributions and reasons.

        Parameters
        ----------
        data : pandas or Polars frame, Arrow table, dict of columns, or list of records
            Features are matched by name, and other columns are ignored. A record is a dict, as
            REST takes it.

        Raises
        ------
        InputError
            If a column is absent or a cell cannot be read. Its `problems` lists them.
        """
        return self.explain_encoded(self.encode(data)).with_index_of(data)

    def recourse(self, data: Any) -> list[dict[str, Any]]:
        """Return the smallest changes that would reverse each adverse prediction.

        They use only what the policy's `actions` allow. They describe the model, and promise
        nothing about the world.

        Parameters
        ----------
        data : frame or list of records
            As for `explain`.

        Returns
        -------
        list of dict
            For each row, its `prediction`, `score`, `status` and `options`. The status is
            "found", "none" if no allowed change reverses it, "favourable" if it needs none, or
            "search_limit" if there were too many to search. There are up to three options,
            smallest first. Each has `changes` and `from`, with the new and the present values of
            up to three features; its `size`; and the `score` and `prediction` that it leads to.

        Raises
        ------
        ClearsumError
            If the model is not binary, or has no actions.

        Examples
        --------
        >>> model.recourse(applications)[0]["options"][0]["changes"]
        {'utilisation': 0.41}
        """
        finder = self._recourse_finder  # A model with no actions says so before any bad cell.
        return [each.as_dict() for each in finder.find(self.encode(data), self._score_only)]

    def table(self, name: str) -> pa.Table:
        """Return one component's table, with a row for each of its cells.

        Between two knots of a numeric feature the contribution is interpolated linearly, and past
        the end knots it is held.

        Parameters
        ----------
        name : str
            A feature, for its main effect; or the features of a pair or a joint lattice, in any
            order, as in "age & region".

        Returns
        -------
        pyarrow.Table
            A column for each feature, in which null is the slot for missing values. A numeric
            feature's is float64, with its knots and then its special codes. A category's is text,
            with its levels, then "(rare)" if some levels share a slot, then "(unseen)". A feature
            named like one of the columns below gets the prefix "feature:".

            class
                Only for a multiclass model, which has a row for each cell and class.
            contribution
                What is added to the score, on the scale of `link`.
            lower, upper
                Only for a main effect: the 95% interval of each contribution. They are null for a
                slot that training never saw, and if the file holds no standard errors, as in
                format 1.
            share
                Only for a main effect: the share of the training weight on each slot.

        Raises
        ------
        ClearsumError
            If the model has no such component.

        Examples
        --------
        >>> model.table("income").to_pandas().plot(x="income", y=["lower", "contribution", "upper"])
        """
        return component_table(self.file, name)

    def plot(self, name: str) -> "Figure":
        """Draw one component.

        A main effect is a curve, or a dot for each level, with its 95% interval. A pair is a heat
        map. A joint lattice has one for each two of its features, averaged over the others. Every
        class of a multiclass model is drawn. The values are points for a scorecard, and
        relativities with a log link. These are the charts of `clearsum report`.

        Parameters
        ----------
        name : str
            As for `table`.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it as a cell's result, and `savefig` saves it. It is not one of
            pyplot's figures, so it opens no window and need not be closed.

        Raises
        ------
        ClearsumError
            If the model has no such component.

        Examples
        --------
        >>> model.plot("age & region").savefig("age-by-region.png", dpi=200)
        """
        from clearsum.display.plot import plot_component  # Matplotlib is slow to import.

        return plot_component(self.file, find_component(self.metadata, name))

    def export(self, path: str | PathLike[str]) -> None:
        """Write the model as one ONNX file, for `clearsum.load` and every command.

        Parameters
        ----------
        path : str or path
            By convention it ends in `.onnx`. An existing file is replaced once the new one is
            whole.
        """
        write_model_file(self.file, Path(path))

    def describe(self) -> dict[str, Any]:
        """Return the features, components, policy and training summary as plain data.

        This is what `clearsum inspect --json` prints.
        """
        bulky = {"shares", "standard_errors", "baseline", "card", "holds", "tables_sha256"}
        metadata = self.metadata.model_dump(mode="json", exclude=bulky)
        intercept = self.file.formula.intercept.tolist()
        offsets = [{"name": each.name, "kind": each.kind} for each in self.metadata.offsets]
        return {
            "name": self.name,
            "id": self.id,
            "format_version": self.file.format_version,
            "intercept": intercept if len(intercept) > 1 else intercept[0],
            "reasons_for": self.metadata.reasons_for,
            "parent": self.metadata.history[-1].parent if self.metadata.history else None,
            "bands": self.metadata.band_count,
            **metadata,
            "offsets": offsets,
            "offset": offsets[0] if offsets else None,  # Users' programs read this key.
        }

    def encode(self, data: Any) -> Floats:
        """Return [rows, inputs]: a number for each feature, then any exposure, then any offset."""
        if isinstance(data, list) and all(isinstance(record, Mapping) for record in data):
            return self.encoder.encode_records(data)
        return self.encoder.encode_frame(as_frame(data))

    def explain_encoded(
        self, inputs: Floats, contributions: bool = True, by_column: bool = False
    ) -> Explanation:
        """Score what `encode` returned.

        Without `contributions`, only the scores and predictions are worked out. `by_column` lays
        the contributions out as Arrow does, which saves a slow copy later.
        """
        metadata = self.metadata
        rows, components = len(inputs), len(metadata.components) if contributions else 0
        score, mean = np.empty((2, rows, metadata.outputs))
        terms = np.empty((rows, components, metadata.outputs), order="F" if by_column else "C")
        outputs = {"score": score, output_name(self.link): mean}
        if contributions:
            outputs["contributions"] = terms
        feed = {INPUT: inputs[:, : len(self.features)]}
        if (offset := total_offset(metadata.offsets, inputs)) is not None:
            feed[OFFSET] = offset[:, None]
        self._scorer(rows).run(feed, outputs)
        return Explanation(self._explainer, inputs, feed.get(OFFSET), score, mean, terms)

    def recourse_encoded(self, inputs: Floats) -> list[Recourse]:
        """Return the recourse for what `encode` returned."""
        return self._recourse_finder.find(inputs, self._score_only)

    def _scorer(self, rows: int) -> "Kernel | Session":
        contributions = rows * len(self.metadata.components) * self.metadata.outputs
        is_small = rows < LARGE_BATCH_ROWS or contributions < LARGE_BATCH_CONTRIBUTIONS
        return self.session if is_small or self._graph_only else self._kernel or self.session

    @cached_property
    def _kernel(self) -> "Kernel | None":
        from clearsum.compiled.kernel import checked_kernel  # LLVM is large, and seldom needed.

        return checked_kernel(self.file, self.session)

    @cached_property
    def _recourse_finder(self) -> RecourseFinder:
        return RecourseFinder(self.file)

    def _score_only(self, inputs: Floats) -> Explanation:
        return self.explain_encoded(inputs, contributions=False)
