"""Features that could stand in for a main effect are named, and no others are."""

import numpy as np
import pytest

from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.format.stand_ins import find_stand_ins
from support import finished, random_formula


def feature_of(name, values):
    """Whole numbers are the codes of levels."""
    if values.dtype.kind == "i":
        levels = tuple(f"level {code}" for code in range(values.max() + 1))
        return CategoricalFeature(name=name, levels=levels, pair_levels=1)
    knots = tuple(np.unique(np.nanquantile(values, np.linspace(0, 1, 129))).tolist())
    return NumericFeature(name=name, knots=knots, pair_knots=knots[:1])


def stand_ins(effect, **columns):
    """Return those of a model whose one component is `effect` of the first column."""
    features = tuple(feature_of(*each) for each in columns.items())
    table = effect(features[0].axis().slot_values()[:, None])
    formula = Formula(features, ((0,),), (np.nan_to_num(table),), np.zeros(table.shape[1]))
    found = find_stand_ins(formula, np.column_stack([*columns.values()]).astype(float))
    return {each.feature: each.correlation for each in found[0,]}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_the_figure_is_the_correlation_and_only_the_best_few_are_named(random):
    x = random.normal(size=20_000)
    others = {
        str(rho): rho * x + np.sqrt(1 - rho**2) * random.normal(size=len(x))
        for rho in (0, 0.75, -0.85, 0.99, 0.9, 0.95)
    }
    found = stand_ins(lambda x: x, x=x, **others)
    assert list(found) == ["0.99", "0.95", "0.9"]
    assert list(found.values()) == pytest.approx([0.99, 0.95, 0.9], abs=0.011)
    weaker = {name: others[name] for name in ("0", "0.75", "-0.85")}
    assert stand_ins(lambda x: x, x=x, **weaker) == pytest.approx({"-0.85": 0.85}, abs=0.011)


def test_it_is_the_contribution_that_must_be_predicted_and_not_the_feature(random):
    x = random.uniform(-1, 1, 3000)
    others = {"size": np.abs(x), "sign": (x > 0).astype(int)}
    assert list(stand_ins(np.square, x=x, **others)) == ["size"]
    assert list(stand_ins(np.sign, x=x, **others)) == ["sign"]


def test_all_classes_count(random):
    x = random.uniform(-1, 1, 3000)
    others = {"size": np.abs(x), "copy": 2 * x}
    assert list(stand_ins(lambda x: np.hstack([x**2, x, -x]), x=x, **others)) == ["copy"]


def test_being_missing_can_stand_in(random):
    owns = random.integers(2, size=1000)
    value = np.where(owns, random.normal(size=len(owns)), np.nan)
    assert stand_ins(lambda code: code, owns=owns, value=value) == {"value": 1}


@pytest.mark.parametrize("rows", [5000, 6000, 25_000])
def test_thousands_of_levels_predict_nothing_by_their_number(random, rows):
    shop = random.permutation(rows) % 5000
    assert stand_ins(lambda x: x, x=random.normal(size=rows), shop=shop) == {}


def test_thousands_of_levels_stand_in_for_what_they_determine(random):
    postcode = random.integers(5000, size=50_000)
    assert stand_ins(np.sin, region=postcode % 20, postcode=postcode) == {"postcode": 1}


def test_a_small_wide_table_gives_none_by_chance(random):
    x = random.normal(size=40)
    noise = {str(each): random.normal(size=40) for each in range(500)}
    assert list(stand_ins(lambda x: x, x=x, copy=-x, **noise)) == ["copy"]


def test_a_flat_effect_has_none(random):
    x = random.normal(size=500)
    assert stand_ins(lambda x: np.full_like(x, 0.1), x=x, copy=x) == {}


def test_a_file_names_stand_ins_that_the_model_does_not_use(random):
    x, other = random.normal(size=(2, 1000))
    features = (feature_of("unused", -x), feature_of("x", x), feature_of("other", other))
    tables = [np.nan_to_num(each.axis().slot_values())[:, None] for each in features]
    whole = Formula(features, ((0,), (1,), (2,)), tuple(tables), np.zeros(1))
    draft = Formula(features, ((1,), (2,), (1, 2)), (*tables[1:], np.zeros((2, 2, 1))), np.zeros(1))
    file = finished(draft, whole, values=np.column_stack([-x, x, other]))
    with_stand_in, without, pair = (each.stand_ins for each in file.metadata.components)
    assert [each.feature for each in with_stand_in] == ["unused"]
    assert (without, pair) == ((), None)


def test_a_model_with_no_main_effect_has_none(random):
    whole = random_formula(random)
    pairs = Formula(whole.features, whole.components[4:], whole.tables[4:], whole.intercept)
    assert find_stand_ins(pairs, np.zeros((10, 4))) == {}
