"""Make a draft into a model file, with only those of its parent's figures that still hold."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.features import CategoricalFeature
from clearsum.core.formula import Component
from clearsum.editing.banding.cards import count_rows, make_card
from clearsum.editing.draft import ROUNDING, TOKEN_SHARE, Draft
from clearsum.editing.policy import policy_for
from clearsum.editing.rows import Examples
from clearsum.format.card import BandData
from clearsum.format.finishing import Declaration, Population, Recollection, finish, seal
from clearsum.format.history import Step
from clearsum.format.model_file import ModelFile
from clearsum.review.drift import baseline_of


def changed_components(before: Draft, after: Draft) -> set[Component]:
    """A main effect counts as changed if a pair of its is, since centring moves averages to it."""
    old = before.tables
    allowed = ROUNDING * sum(np.abs(each).max() for each in old.values())
    changed = {
        component
        for component, table in after.tables.items()
        if before.formula.axes(component) != after.formula.axes(component)
        or np.abs(table - old[component]).max() > allowed
    }
    return changed | {(place,) for each in changed for place in each if (place,) in after.tables}


def has_same_scores(before: Draft, after: Draft) -> bool:
    intercepts = before.formula.intercept, after.formula.intercept
    return (
        before.formula.components == after.formula.components
        and not changed_components(before, after)
        and np.allclose(*intercepts, rtol=ROUNDING, atol=1e-12)
    )


def issue(
    parent: ModelFile,
    draft: Draft,
    step: Step,
    rows: Examples | None,
    training: Mapping[str, Any] | None = None,
) -> ModelFile:
    """With `rows`, they become the model's population. `training` updates the fit's summary."""
    metadata, before = parent.metadata, Draft.of(parent)
    if step.action == "edit" and has_same_scores(before, draft) and before.holds == draft.holds:
        return _with_new_policy(parent, draft, step)
    changed = changed_components(before, draft)
    same = {
        component: info
        for component, info in zip(parent.formula.components, metadata.components, strict=True)
        if component in draft.tables and component not in changed
    }
    errors: dict[Component, Floats] = {
        component: np.array(metadata.standard_errors[info.features[0]])
        for component, info in same.items()
        if len(component) == 1 and info.features[0] in metadata.standard_errors
    }
    cost = step.data and step.data.cost
    figures = {"held_out": {}, "held_out_rows": 0, "path": ()}
    if cost:
        figures |= {"held_out": cost.after, "held_out_rows": cost.rows, "validation": cost.kind}
    used = {draft.features[each].name for each in draft.formula.used_features}
    declaration = Declaration(
        task=metadata.task,
        task_parameter=metadata.task_parameter,
        hierarchy=metadata.hierarchy,
        target=metadata.target,
        labels=metadata.labels,
        offsets=metadata.offsets,
        unseen=metadata.unseen,
        policy=policy_for(draft.policy, used, map(draft.name_of, draft.tables)),
        standard_errors=errors,
        evidence={each: info.evidence for each, info in same.items() if info.evidence},
        stand_ins={each: info.stand_ins for each, info in same.items()},
        training=metadata.training.model_copy(update={**figures, **(training or {})}),
        history=(*metadata.history, step),
        holds=tuple(each for each in draft.holds if each.feature in used),
        card=make_card(draft, _band_data(parent, before, draft, rows)),
    )
    if rows is None:
        importances = {each: info.importance for each, info in same.items()}
        known = Recollection(draft.shares, baseline_of(parent).features, importances)
        return finish(draft.formula, known, declaration)
    described = rows.population
    shares = _shares(draft, described)
    population = Population(shares, described.values, described.weights, described.offsets)
    return finish(draft.formula, population, declaration)


def _with_new_policy(parent: ModelFile, draft: Draft, step: Step) -> ModelFile:
    """The tables keep their very bits, and so every figure still holds."""
    metadata = parent.metadata
    training = metadata.training
    if parent.format_version == 1:  # Its path has another meaning, which this format cannot say.
        training = training.model_copy(update={"path": ()})
    update = {
        "features": draft.features,
        "policy": draft.policy,
        "baseline": baseline_of(parent),
        "training": training,
        "history": (*metadata.history, step),
        "card": metadata.card and make_card(draft, metadata.card.data),
    }
    formula = replace(parent.formula, features=draft.features)
    return seal(formula, metadata.model_copy(update=update))


def _band_data(
    parent: ModelFile, before: Draft, draft: Draft, rows: Examples | None
) -> dict[str, BandData]:
    if not draft.bands:
        return {}
    if rows is not None:
        return count_rows(draft, rows)
    assert parent.metadata.card and before.bands
    return {
        name: parent.metadata.card.data[name]
        for component in draft.tables
        if (name := draft.name_of(component)) in parent.metadata.card.data
        and all(before.bands[each] == draft.bands[each] for each in component)
    }


def _shares(draft: Draft, rows: Examples) -> list[Floats]:
    result = []
    for place, (feature, old) in enumerate(zip(draft.features, draft.shares, strict=True)):
        new = rows.shares(place, feature)
        if isinstance(feature, CategoricalFeature) and not draft.bands and new[-2] < 1:
            new[-2] = 0  # Unseen levels go on counting as average.
        result.append(np.maximum(new / new.sum(), TOKEN_SHARE * (old > 0)))
    return result
