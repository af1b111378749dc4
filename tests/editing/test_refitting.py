"""Changes that use data: refitting around edits, their cost, and `train --from`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, minimize

import clearsum
from clearsum import ClearsumError
from clearsum.cells.frame import as_frame
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.functions import make_blocks
from clearsum.editing.fitting.losses import loss_on_outcomes
from clearsum.editing.fitting.solver import Correction
from clearsum.editing.rows import read_examples
from clearsum.format.figures import check_figures
from clearsum_training import refit
from support import claims_frame, mixed_frame, trained_model

WHY = {"why": "a test"}


def loans(rows, seed, shift=0.0):
    """`shift` bends the effect of age. Income and spending carry much the same news."""
    random = np.random.default_rng(seed)
    income, own, age, debt, noise = random.normal(size=(5, rows))
    spending, region = 0.8 * income + 0.6 * own, random.choice(list("abcd"), rows)
    score = income + 0.7 * spending + np.sin(1.5 * age) + shift * np.abs(age) + 0.5 * debt
    score += 0.8 * (region == "a") + 0.6 * age * debt
    columns = {"income": income, "spending": spending, "age": age, "debt": debt, "region": region}
    return pd.DataFrame(
        columns | {"y": (random.logistic(size=rows) < score) * 1, "amount": score + noise}
    )


@pytest.fixture(scope="module")
def old():
    return trained_model(loans(4000, 0), ignore="amount", increasing="income", cutoff=0.4)


@pytest.fixture(scope="module")
def test_rows():
    return loans(20_000, 99)


def log_loss(model, rows):
    return np.logaddexp(0, model.explain(rows).score * (1 - 2 * rows.y)).mean()


def flipped(one, other, rows):
    return np.mean(one.predict(rows) != other.predict(rows))


def test_the_solver_finds_the_constrained_minimum_that_a_general_one_does(binary, fresh):
    """The model is told to rise with debt, which the rows do not bear out."""
    draft = Draft.of(binary.file)
    draft = draft.with_tables({each: draft.tables[each] for each in [(0,), (1,), (3,)]})
    draft = draft.with_feature(1, replace(draft.features[1], monotone=1))
    rows = read_examples(as_frame(fresh[:600]), binary.metadata, [])[0]
    loss = loss_on_outcomes(binary.metadata, rows, draft.formula.scores(rows.values))
    correction = Correction(draft, make_blocks(draft, [(1,), (3,)], False), rows.values, loss)
    width, knots = correction.zeros.shape[1], len(draft.features[1].knots)
    design = np.hstack([correction.change(each[None]) for each in np.eye(width)])

    def objective(coefficients):
        scores = correction.start[:, 0] + design @ coefficients
        losses = np.logaddexp(0, scores) - rows.target * scores
        return loss.weights[:, 0] @ losses + coefficients @ coefficients / 2

    rises = np.zeros((knots - 1, width))
    rises[:, correction.spans[0]] = np.diff(correction.blocks[0].functions[:knots], axis=0)
    needed = -np.diff(draft.tables[1,][:knots, 0])
    best = minimize(
        objective, np.zeros(width), constraints=LinearConstraint(rises, needed), tol=1e-10
    )
    found = correction.solve(np.ones(width))[0]
    assert best.success and np.isclose(rises @ best.x, needed, atol=1e-8).any()
    assert (rises @ found - needed).min() > -1e-5
    assert objective(found) == pytest.approx(best.fun, abs=0.01)


def test_others_make_up_for_a_dropped_feature(old, test_rows):
    changes = [{"drop": "spending"} | WHY]
    plain, refitted = (clearsum.edit(old, changes, data) for data in (None, loans(4000, 0)))
    anew = trained_model(loans(4000, 0), ignore=["amount", "spending"], increasing="income")
    assert log_loss(refitted, test_rows) < log_loss(plain, test_rows) - 0.01
    assert log_loss(refitted, test_rows) < log_loss(anew, test_rows) + 0.002
    assert not check_figures(refitted.file).failure


def test_edits_stay_as_set_when_the_rest_is_refitted(old, test_rows):
    changes = [
        {"flatten": "age", "from": 0.5} | WHY,
        {"set": "spending", "to": -1, "value": 0} | WHY,
    ]
    plain, refitted = (clearsum.edit(old, changes, data) for data in (None, loans(4000, 0)))
    for name in ("age", "spending"):
        rows = pd.concat([test_rows[:50].assign(**{name: each}) for each in (-2, -0.5, 0.5, 2)])
        curves = [
            np.diff(each.explain(rows).score.reshape(4, -1), axis=0) for each in (plain, refitted)
        ]
        np.testing.assert_allclose(*curves, atol=1e-9)
    assert log_loss(refitted, test_rows) < log_loss(plain, test_rows)


@pytest.mark.parametrize("task", ["binary", "regression", "multiclass"])
def test_a_change_that_hardly_matters_moves_nothing_else(request, task, frame):
    model = request.getfixturevalue(task)
    edited = clearsum.edit(model, [{"flatten": "months", "from": 58.99} | WHY], frame)
    assert np.abs(edited.explain(frame).score - model.explain(frame).score).max() < 0.01


@pytest.mark.parametrize(
    ("data", "validation", "kind", "rows"),
    [
        ((4000, 0), None, "withdrawn", 800),
        ((3000, 1), None, "fresh", 3000),
        ((4000, 0), (2000, 2), "file", 2000),
    ],
)
def test_the_cost_is_what_test_rows_show(old, test_rows, data, validation, kind, rows):
    data = loans(*data).sample(frac=1, random_state=0)
    edited = clearsum.edit(old, [{"drop": "age"} | WHY], data, validation and loans(*validation))
    described = edited.describe()
    used = described["history"][0]["data"]
    cost = used["cost"]
    assert (cost["kind"], cost["rows"]) == (kind, rows)
    truth = log_loss(edited, test_rows) - log_loss(old, test_rows)
    rise = cost["after"]["log_loss"] - cost["before"]["log_loss"]
    assert abs(rise - truth) < 1.3 * cost["margin"] < truth
    assert described["training"]["held_out"] == cost["after"]
    assert used["flipped"] == pytest.approx(flipped(old, edited, data))


def test_training_rows_do_not_flatter_the_parent():
    """Many small effects are partly noise, so dropping them costs less than its own rows say."""
    effects = np.random.default_rng(0).normal(0, 0.2, 100)

    def branches(rows, seed):
        random = np.random.default_rng(seed)
        x, branch = random.normal(size=rows), random.integers(0, 100, rows)
        return pd.DataFrame({"x": x, "branch": branch, "y": x + random.normal(effects[branch])})

    def rise_in_error(rows):
        return np.diff([np.std(each.predict(rows) - rows.y) for each in (model, dropped)])[0]

    errors = []
    for seed in range(4):
        rows = branches(2000, seed)
        model = trained_model(rows, categorical="branch", keep="branch", candidate_pairs=0)
        dropped = clearsum.edit(model, [{"drop": "branch"} | WHY], rows)
        cost = dropped.describe()["history"][-1]["data"]["cost"]
        reported = cost["after"]["rmse"] - cost["before"]["rmse"]
        errors.append(
            np.array([reported, rise_in_error(rows)]) - rise_in_error(branches(20_000, 9))
        )
    reported, flattered = np.mean(errors, axis=0)
    assert flattered > 0.01 and abs(reported) < flattered / 3


def test_a_refit_on_the_same_population_flips_far_fewer_decisions(old, test_rows):
    rows = loans(4000, 1)
    anew = trained_model(rows, ignore="amount", increasing="income", cutoff=0.4)
    refitted = refit(old, rows)
    assert flipped(old, refitted, test_rows) <= flipped(old, anew, test_rows) / 3
    before, after = old.describe(), refitted.describe()
    for key in ("features", "policy", "hierarchy"):
        assert after[key] == before[key]
    assert after["training"]["options"] == before["training"]["options"]
    assert after["training"]["data_sha256"] != before["training"]["data_sha256"]
    assert (after["parent"], after["training"]["held_out_rows"]) == (old.id, 500)


@pytest.mark.parametrize("is_banded", [False, True], ids=["smooth", "banded"])
def test_a_refit_follows_what_has_moved_and_nothing_else(old, is_banded):
    old = clearsum.band(old, loans(4000, 0)) if is_banded else old
    rows, test_rows = loans(4000, 1, shift=1), loans(20_000, 99, shift=1)
    refitted = refit(old, rows)
    anew = trained_model(rows, ignore="amount", increasing="income")
    lost = log_loss(old, test_rows) - log_loss(anew, test_rows)
    assert (
        log_loss(refitted, test_rows) - log_loss(anew, test_rows)
        < (0.25 if is_banded else 0.1) * lost
    )
    assert refitted.metadata.features == old.metadata.features
    assert refitted.describe()["history"][-1]["changes"][0]["text"].startswith("moved age by")
    for name, value in {"income": 2, "spending": -1, "region": "a"}.items():
        other = test_rows.assign(**{name: value})
        rises = [
            each.explain(other).score - each.explain(test_rows).score for each in (old, refitted)
        ]
        np.testing.assert_allclose(*rises, atol=1e-9)
    assert not check_figures(refitted.file).failure


def test_a_refit_keeps_edits_and_promises_against_the_rows(old, test_rows):
    changes = [
        {"flatten": "age", "from": 1} | WHY,
        {"set": "spending", "to": -1, "value": 0} | WHY,
        {"merge": "region", "levels": ["a", "b"]} | WHY,
    ]
    edited = clearsum.edit(old, changes)
    rows = loans(6000, 1, shift=1).assign(income=lambda each: -each.income)
    refitted = refit(edited, rows)

    def scores(model, name, values):
        return np.array([model.explain(test_rows[:99].assign(**{name: x})).score for x in values])

    assert np.abs(scores(refitted, "age", [0]) - scores(edited, "age", [0])).mean() > 0.2
    for name, values in {"age": [1, 2, 3], "spending": [-3, -1], "region": ["a", "b"]}.items():
        assert np.ptp(scores(refitted, name, values), axis=0).max() < 1e-9
    assert np.diff(scores(refitted, "income", np.linspace(-3, 3, 30)), axis=0).min() > -1e-12
    pinned = [each.table("spending")["contribution"][0].as_py() for each in (edited, refitted)]
    assert pinned[1] == pytest.approx(pinned[0], abs=0.03)
    assert [each["action"] for each in refitted.describe()["history"]] == ["edit", "refit"]


def test_a_refit_of_counts_adds_up_to_the_new_total(claims):
    rows = claims_frame(3000, seed=3).assign(years=lambda each: each.years / 1.2)
    refitted = refit(claims, rows)
    assert refitted.predict(rows).sum() == pytest.approx(rows.claims.sum(), rel=1e-3)
    assert refitted.predict(rows).sum() / claims.predict(rows).sum() > 1.1


@pytest.mark.parametrize(
    "options", [{"task": "regression"}, {"task": "quantile", "quantile": 0.8}], ids=str
)
def test_a_refit_of_amounts_follows_in_any_unit(options):
    def amounts(seed, shift):
        return loans(3000, seed, shift).assign(y=lambda each: 1e5 * each.amount)

    model = trained_model(amounts(0, 0), ignore="amount", **options)
    same, moved = refit(model, amounts(1, 0)), refit(model, amounts(1, 1))
    rows = amounts(2, 0)
    assert np.abs(same.predict(rows) - model.predict(rows)).mean() < 0.05e5
    assert (
        np.abs(moved.predict(rows) - model.predict(rows) - 1e5 * np.abs(rows.age)).mean() < 0.12e5
    )


def test_a_refit_of_classes_follows(multiclass):
    rows = mixed_frame(3000, seed=3)
    rows["region"] = rows.region.replace({"north": "south", "south": "north"})
    cost = refit(multiclass, rows).describe()["history"][0]["data"]["cost"]
    assert cost["after"]["log_loss"] < 0.8 * cost["before"]["log_loss"]


def test_a_level_that_the_new_rows_lack_keeps_its_value_and_a_new_one_is_named(old):
    rows = loans(4000, 1).assign(region=lambda each: each.region.replace({"a": "e"}))
    rows = rows[(rows.region != "e") | (rows.index < 40)]
    refitted = refit(old, rows)
    values = [
        each.table("region").to_pandas().set_index("region").contribution
        for each in (old, refitted)
    ]
    assert values[1]["a"] - values[1]["b"] == pytest.approx(values[0]["a"] - values[0]["b"])
    assert (
        "a level of 'region' that the model does not know" in refitted.metadata.history[0].notes[0]
    )


def test_a_model_with_a_loss_of_the_users_own_is_not_refitted(old):
    training = old.metadata.training.model_copy(update={"loss": "focal"})
    file = replace(old.file, metadata=old.metadata.model_copy(update={"training": training}))
    with pytest.raises(ClearsumError, match="a loss of your own, 'focal'"):
        refit(clearsum.Model(file, "own"), loans(500, 1))


def test_weights_and_an_offset_beside_an_exposure_reach_every_step():
    def policies(seed, rise=1.0):
        rows = claims_frame(3000, seed)
        rows = rows.assign(tariff=(50 - rows.age) / 80, copies=np.where(rows.age < 40, 3, 1))
        rate = rows.rate * np.where(rows.area == "town", rise, 1)
        return rows.assign(y=np.random.default_rng(seed).poisson(rate * rows.years))

    def total(model, rows):
        return rows.copies @ model.predict(rows)

    rows, later = policies(0), policies(1, rise=2)
    columns = {"exposure": "years", "offset": "tariff", "weight": "copies"}
    model = trained_model(rows, task="poisson", ignore=["rate", "claims"], **columns)
    edited = clearsum.edit(model, [{"flatten": "age", "to": 30} | WHY], rows)
    banded = clearsum.band(edited, rows)
    assert [each.data.is_training_data for each in banded.metadata.history] == [True, True]
    assert total(banded, rows) == pytest.approx(rows.copies @ rows.y, rel=1e-3)
    refitted = refit(banded, later)
    for own in (later, later[later.area == "town"]):
        assert total(refitted, own) == pytest.approx(own.copies @ own.y, rel=0.02)
