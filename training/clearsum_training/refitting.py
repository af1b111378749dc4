"""Next quarter's fit: an old model, moved only as far as new rows demand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clearsum.cells.frame import Frame, as_frame
from clearsum.cells.text import NameMatcher, cell_text, loose_name
from clearsum.core.log_columns import DECISION_TIME, log_columns
from clearsum.editing import steps
from clearsum.editing.judging import Split
from clearsum.editing.rows import read_examples
from clearsum.errors import ClearsumError, quote
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.model import Model
from clearsum_training.engine.folds import assign_folds
from clearsum_training.options import Options, make_options
from clearsum_training.prepare.validation import read_validation
from clearsum_training.recipe import RECIPE

# These describe one file, so a refit does not inherit them.
FILE_OPTIONS = {"encoding", "decimal", "sheet", "header_row", "validation"}
HELD_OUT_OPTIONS = {"validation", "group", "time"}
FREE_OPTIONS = FILE_OPTIONS | HELD_OUT_OPTIONS | {"device", "threads", "seed"}


def refit(model: Model, data: Any, validation: Any = None) -> Model:
    """Return the model, moved only where new rows demand it. `clearsum train --from` does the same.

    It keeps the model's options, components, knots or bands, edits and policy.

    Parameters
    ----------
    model : clearsum.Model
        It is left as it is.
    data : frame
        The new rows, with the model's features and its target.
    validation : frame, optional
        Other rows to measure on. Without them, some of `data` is held out, as in the first fit.

    Examples
    --------
    >>> refit(model, applications).export("credit-2.onnx")
    """
    other = None if validation is None else as_frame(validation)
    file = refit_file(model.file, as_frame(data), inherit_options(model.metadata, {}), other)
    return Model(file, model.name, model.session.device)


def inherit_options(metadata: Metadata, given: Mapping[str, Any]) -> Options:
    """The old fit's config may be given again. An option that differs from it is refused."""
    given = {name: value for name, value in given.items() if value not in (None, [])}
    dropped = FILE_OPTIONS | (HELD_OUT_OPTIONS if given.keys() & HELD_OUT_OPTIONS else set())
    stored = {key: each for key, each in metadata.training.options.items() if key not in dropped}
    old, new = make_options(stored), make_options(stored | given)
    settled = {"task": metadata.task, "positive": metadata.labels[-1:]}
    for name in given.keys() - FREE_OPTIONS:
        then, now = (each.model_dump(mode="json")[name] for each in (old, new))
        if _loosely(now) not in (_loosely(then), _loosely(settled.get(name))):
            raise ClearsumError(
                f"--from keeps the old model's options, and its {name} is {quote(then)}, not "
                f"{quote(now)}; use clearsum edit to change the model, or train without --from"
            )
    return old.model_copy(update={name: getattr(new, name) for name in FREE_OPTIONS})


def refit_file(
    parent: ModelFile, frame: Frame, options: Options, validation: Frame | None
) -> ModelFile:
    notes: list[str] = []
    rows, frame = read_examples(frame, parent.metadata, notes)
    if validation is None and log_columns(frame.names):
        options = _for_an_export(options, parent.metadata, frame, notes)
    recorded = options.model_dump(mode="json")
    if validation is not None:
        other = steps.read_validation_examples(validation, parent, notes)
        return steps.refit(parent, rows, other, notes, recorded)

    columns = {name: frame.find([own])[0] for name in ("group", "time") if (own := recorded[name])}
    way = read_validation(frame, options.model_copy(update=columns))
    shuffle = np.random.default_rng(options.seed).permutation(len(rows))
    held_out = np.empty(len(rows), bool)
    every = RECIPE.engine.hold_out_every
    held_out[shuffle] = assign_folds(way, rows.target, shuffle, options.bags, every)[1]
    if way.kind == "group" and way.keys is not None:
        rows = replace(rows, groups=way.keys.astype(np.int64))
    assert way.kind != "file"
    return steps.refit(parent, rows, Split(way.kind, held_out), notes, recorded)


def _for_an_export(options: Options, parent: Metadata, frame: Frame, notes: list[str]) -> Options:
    """The decision log keeps a model's inputs, and not the column that its fit held rows out by."""
    instead = {"time": (DECISION_TIME, "the latest decisions"), "group": (None, "random rows")}
    for option, (column, held_out) in instead.items():
        name = getattr(options, option)
        is_inherited = name is not None and name == parent.training.options.get(option)
        if is_inherited and not NameMatcher(frame.names).candidates(name):
            notes.append(f"the decision log keeps no {quote(name)}, so {held_out} are held out")
            return options.model_copy(update={option: column})
    return options


def _loosely(value: object) -> object:
    """Stored names are spelled as the old file spelled them, and lists may come in any order."""
    if isinstance(value, dict):
        return sorted(repr((_loosely(key), _loosely(each))) for key, each in value.items())
    if isinstance(value, list | tuple):
        own = sorted(repr(_loosely(each)) for each in value)
        return _loosely(value[0]) if len(own) == 1 else own
    return loose_name(cell_text(value) or "")
