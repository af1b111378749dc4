"""The three steps that make a model from another: an edit, banding and a refit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clearsum.cells.frame import Frame, as_frame
from clearsum.core.centring import centre
from clearsum.core.policy import Scorecard
from clearsum.editing.applying import apply_changes, change_tables
from clearsum.editing.banding.bands import Limits, make_bands
from clearsum.editing.banding.cards import as_on_card
from clearsum.editing.changes import Changes, read_changes
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.following import follow, rise_in_level, score_unit
from clearsum.editing.fitting.imitation import imitate
from clearsum.editing.issuing import changed_components, has_same_scores, issue
from clearsum.editing.judging import Judge, Split
from clearsum.editing.policy import describe_policy_change
from clearsum.editing.rows import Examples, read_examples
from clearsum.errors import ClearsumError, quote
from clearsum.format.figures import check_figures
from clearsum.format.history import Change, Step
from clearsum.format.metadata import Metadata, totals_of
from clearsum.format.model_file import ModelFile
from clearsum.format.proof import prove
from clearsum.model import Model

MOST_BANDS = 50
# Ratios between old predictions and new outcomes that suggest another unit.
LARGE_FACTOR, MOST_OVERSHOOT = 2, 10


def edit(model: Model, changes: Changes, data: Any = None, validation: Any = None) -> Model:
    """Return a new model with the changes made. `clearsum edit` does the same.

    Parameters
    ----------
    model : Model
        It is left as it is.
    changes : path, or list of dicts
        A YAML file of changes, or its entries. Each needs its `why`.
    data : frame, optional
        Rows with the target. The other components are refitted around the edits, and the cost is
        measured. Without it, figures that can no longer be known are absent from the new model.
    validation : frame, optional
        Other rows to measure the cost on.

    Raises
    ------
    ClearsumError
        If a change is wrong, or would break the model's hierarchy or monotonicity.

    Examples
    --------
    >>> changes = [{"flatten": "age", "from": 70, "why": "too few applicants"}]
    >>> clearsum.edit(model, changes, data=applications).export("credit-2.onnx")
    """
    parent, entries, notes = model.file, read_changes(changes), list[str]()
    before, metadata = open_draft(parent), parent.metadata
    applied = apply_changes(before, entries, metadata)
    after, used, rows = as_on_card(applied.draft), None, None

    def make(start: Draft, examples: Examples) -> Draft:
        changed = change_tables(start, entries, metadata)
        free = [each for each in changed.tables if applied.settled.isdisjoint(each)]
        return imitate(changed, start.formula, free, examples, metadata)

    if data is not None:
        judge = _judge(parent, data, validation, notes)
        has_changed = not has_same_scores(before, after)
        if has_changed:
            after, rows = as_on_card(make(before, judge.rows)), judge.rows
        used = judge.data_used(before, after, make if has_changed else None)
    elif validation is not None:
        raise ClearsumError("validation needs data too")
    step = Step(
        action="edit", parent=parent.id, changes=applied.changes, data=used, notes=(*notes,)
    )
    return Model(issue(parent, after, step, rows), model.name, model.session.device)


def band(
    model: Model,
    data: Any,
    max_bands: int = 8,
    min_share: float | None = None,
    validation: Any = None,
) -> Model:
    """Return the model in steps: a scorecard or a tariff. `clearsum band` does the same.

    Parameters
    ----------
    model : Model
        It is left as it is. A binary model with no points gets the usual scale.
    data : frame
        Rows with the target, usually those that the model was trained on.
    max_bands : int
        The most bands for one feature, apart from its special codes and missing values.
    min_share : float, optional
        The least share of the rows in a band. By default 2%, or 3,000 rows if that is fewer.
    validation : frame, optional
        Other rows to measure the cost on.

    Examples
    --------
    >>> card = clearsum.band(model, applications)
    >>> card.explain(applications).points.total
    """
    if not (isinstance(max_bands, int | np.integer) and 2 <= max_bands <= MOST_BANDS):
        raise ClearsumError(
            f"the most bands must be from 2 to {MOST_BANDS}, not {quote(max_bands)}"
        )
    if min_share is not None and not 0 <= min_share <= 0.5:
        raise ClearsumError(f"a band's least share must be from 0 to 0.5, not {quote(min_share)}")
    parent, metadata, notes = model.file, model.metadata, list[str]()
    before, judge = open_draft(parent), _judge(parent, data, validation, notes)
    policy, limits = before.policy, Limits(max_bands, min_share)
    if metadata.task == "binary" and not metadata.offsets and policy.points is None:
        policy = policy.model_copy(update={"points": Scorecard()})

    def make(start: Draft, examples: Examples) -> Draft:
        smooth = replace(start, formula=centre(start.formula, start.shares), bands=None)
        banded = make_bands(smooth, examples, metadata, limits)
        return replace(banded, policy=policy)

    after = as_on_card(make(before, judge.rows))
    fewest = limits.fewest_rows(len(judge.rows))
    texts = [f"up to {max_bands} bands for a feature, of {fewest:,} rows or more"]
    if gone := [before.name_of(each) for each in before.tables if each not in after.tables]:
        texts.append(f"dropped what was not worth its place on the card: {', '.join(gone)}")
    if policy != before.policy:
        texts.append(describe_policy_change(before.policy, policy))
    step = Step(
        action="band",
        parent=parent.id,
        changes=tuple(Change(text=each) for each in texts),
        data=judge.data_used(before, after, make),
        notes=(*notes,),
    )
    return Model(issue(parent, after, step, judge.rows), model.name, model.session.device)


def refit(
    parent: ModelFile,
    rows: Examples,
    held_out: Examples | Split,
    notes: Sequence[str],
    options: dict[str, Any],
) -> ModelFile:
    """Move the parent's tables as far as the rows demand. `options` are recorded as the fit's."""
    before, metadata = open_draft(parent), parent.metadata
    if metadata.training.loss:
        raise ClearsumError(
            f"the model was fitted with a loss of your own, {quote(metadata.training.loss)}, which "
            "its file does not hold; fit a new model instead"
        )

    notes = [*notes, *_notes_on_scale(before, rows, metadata)]

    def make(start: Draft, examples: Examples) -> Draft:
        return follow(start, examples, metadata).draft

    followed = follow(before, rows, metadata)
    after = as_on_card(followed.draft)
    changed = changed_components(before, after)
    texts = [
        f"moved {after.name_of(each)} by {_size_of_move(before, after, each):.3g} on average, "
        f"on evidence of {z:.1f}"
        for each, z in followed.evidence.items()
        if each in changed
    ] or ["moved no component, since the rows demand no change to any"]
    rise = (after.formula.scores(rows.values) - before.formula.scores(rows.values)).mean(axis=0)
    if not has_same_scores(before, after) and len(rise) == 1:
        texts.append(f"moved the mean score by {rise[0]:+.3g}")
    split, other = (held_out, None) if isinstance(held_out, Split) else (None, held_out)
    used = Judge(metadata, rows, other, split).data_used(before, after, make)
    changes = tuple(Change(text=each) for each in texts)
    step = Step(action="refit", parent=parent.id, changes=changes, data=used, notes=(*notes,))
    summary = {"rows": len(rows), "data_sha256": used.sha256, "notes": (), "options": options}
    summary |= totals_of(metadata.task, metadata.offsets, rows.target, rows.exposures)
    return issue(parent, after, step, rows, summary)


def open_draft(file: ModelFile) -> Draft:
    """A step would otherwise pass a patched model's figures on as true."""
    for check in (*prove(file), check_figures(file)):
        if check.failure:
            raise ClearsumError(f"the model fails clearsum verify; {check.claim}: {check.failure}")
    return Draft.of(file)


def read_validation_examples(frame: Frame, file: ModelFile, notes: list[str]) -> Examples:
    own_notes: list[str] = []
    try:
        examples = read_examples(frame, file.metadata, own_notes)[0]
    except ClearsumError as error:
        raise ClearsumError(f"in the validation data: {error}") from error
    notes += [f"in the validation data: {note}" for note in own_notes]
    return examples


def _judge(file: ModelFile, data: Any, validation: Any, notes: list[str]) -> Judge:
    rows = read_examples(as_frame(data), file.metadata, notes)[0]
    if validation is None:
        return Judge(file.metadata, rows)
    return Judge(file.metadata, rows, read_validation_examples(as_frame(validation), file, notes))


def _notes_on_scale(before: Draft, rows: Examples, metadata: Metadata) -> Iterator[str]:
    """A refit follows a new unit, which is rarely what was meant. Some it cannot follow."""
    target, factor = quote(metadata.target), 1.0
    if metadata.link == "log":
        factor = float(np.exp(rise_in_level(before, rows, metadata)))
    elif metadata.link == "identity":
        spread = before.formula.scores(rows.values).std() / score_unit(metadata, rows)
        if spread > MOST_OVERSHOOT:
            raise ClearsumError(
                f"the model's predictions vary {spread:.3g} times as much as {target} does; give "
                "it in the old unit, or train without --from"
            )
    if not 1 / LARGE_FACTOR < factor < LARGE_FACTOR:
        names = " and ".join([target, *(quote(each.name) for each in metadata.offsets)])
        yield f"the outcomes are {factor:.3g} times the old predictions; check the unit of {names}"


def _size_of_move(before: Draft, after: Draft, component: tuple[int, ...]) -> float:
    move = after.tables[component] - before.tables[component]
    return float(after.mean_of(component, np.abs(move - after.mean_of(component, move))).mean())
