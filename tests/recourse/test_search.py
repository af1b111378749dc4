"""The search against brute force, which scores every allowed change with the real model."""

from decimal import Decimal
from itertools import combinations, product

import numpy as np
import pytest

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.core.policy import Action, Policy
from clearsum.recourse import search, values
from clearsum.scoring.offset import Offset
from support import finished

BINARY = {"task": "binary", "labels": ("no", "yes"), "hierarchy": "none"}


def binary_model(formula, policy, **more):
    return clearsum.Model(finished(formula, policy=policy, **BINARY, **more), "model")


def random_feature(random, name):
    kind = random.choice(
        ["number", "banded", "boolean", "levels", "ordered"], p=[0.5, 0.2, 0.1, 0.1, 0.1]
    )
    if kind == "boolean":
        return NumericFeature(name=name, kind="boolean", knots=(0, 1), pair_knots=(0, 1))
    if kind == "levels":
        levels = ("code", *"abcde")
        own = int(random.integers(1, 7))
        return CategoricalFeature(
            name=name, levels=levels, rare=("r",), pair_levels=own, special=("code",)
        )
    if kind == "ordered":
        levels = (*"abcd", "code")
        return CategoricalFeature(
            name=name, levels=levels, pair_levels=5, special=("code",), monotone=1
        )
    step = float(random.choice([1, 0.01, 0.25, 100]))
    steps = np.sort(random.choice(np.setdiff1d(np.arange(-5, 16), 7), 6, replace=False))
    knots = (steps * step).round(2)
    coarse = knots[[0, random.integers(1, 5), 5]]
    if kind == "banded":
        edges = knots[1:-1][knots[1:-1] != 0]
        knots = coarse = np.unique([knots[0], *edges, *np.nextafter(edges, -np.inf), knots[-1]])
    return NumericFeature(
        name=name,
        knots=tuple(knots.tolist()),
        pair_knots=tuple(coarse.tolist()),
        special=(round(-9 * step, 2), round(7 * step, 2)),
        resolution=step,
    )


def random_action(random, feature):
    move = str(random.choice(["up", "down", "any", "any"]))
    if isinstance(feature, CategoricalFeature):
        return Action(move=move if feature.monotone else "any", to=("a", "c") * random.integers(2))
    reach = round(random.choice([3, 4.5, 8]) * (feature.resolution or 1), 3)
    return Action(move=move, at_most=reach if random.random() < 0.3 else None)


def random_table(random, features):
    order = len(features)
    table = random.normal(size=[*(each.axis(order).size for each in features), 1]) / order
    for along, feature in enumerate(features):
        if feature.monotone:  # Only the main effect has a slope, so the proof passes.
            table = np.sort(table, 0) if order == 1 else table.take([0] * 7, along)
        elif feature.kind == "numeric" and feature.knots == feature.pair_knots:
            slots = np.arange(table.shape[along])
            is_knot = slots < len(feature.knots)
            table = table.take(np.where(is_knot, slots // 2 * 2, slots), along)
    return table


def random_model(random):
    features = tuple(random_feature(random, f"x{each}") for each in range(5))
    joint = tuple(sorted(random.permutation(5)[: random.choice([0, 0, 3, 4])].tolist()))
    others = [each for each in range(5) if each not in joint]
    pairs = [each for each in combinations(others, 2) if random.random() < 0.5]
    in_pairs = {place for each in pairs for place in each}
    mains = [(each,) for each in others if each not in in_pairs or random.random() < 0.8]
    components = (*mains, *pairs, *[joint] * bool(joint))
    tables = tuple(random_table(random, [features[i] for i in each]) for each in components)
    policy = Policy(
        adverse=str(random.choice(["higher", "lower"])),
        cutoff=random.choice([0.5, 0.1, 0.8]),
        actions={each.name: random_action(random, each) for each in features[random.integers(2) :]},
    )
    offsets = (Offset("known", "offset", "logit"),) * random.integers(2)
    formula = Formula(features, components, tables, np.array([policy.adverse_sign * 2.0]))
    return binary_model(formula, policy, offsets=offsets)


def random_row(random, model):
    row = []
    for feature in model.metadata.features:
        slots = feature.axis().slot_values()
        if feature.kind == "numeric" and random.random() < 0.8:  # Off its steps, or its range.
            row.append(round(random.integers(-14, 36) / 2 * feature.resolution, 3))
        else:
            row.append(random.choice(slots))
    return np.array(row + [random.normal() for _ in model.metadata.offsets])


def allowed_moves(model, place, now):
    """The rules as docs/recourse.md gives them: each value that may be taken, and its size."""
    feature = model.metadata.features[place]
    action = model.metadata.policy.actions.get(feature.name)
    if action is None or np.isnan(now) or now in feature.special_values:
        return {}
    if isinstance(feature, CategoricalFeature):
        offered = [feature.codes[each] for each in action.to or feature.levels if each != "code"]
        if not feature.monotone:
            return {each: 0.51 for each in offered if each != now}
        if now < 0:
            return {}
        points = np.arange(4.0)
    else:
        points, step = np.array(feature.knots), feature.resolution or 1
        offered = [round(each * step, 2) for each in range(-5, 16)]
    shares = model.metadata.shares[feature.name]
    ranks = []
    for slot in range(len(points)):
        below = 0.5
        if 0 < slot < len(points) - 1:
            below += 0.5 * (np.nextafter(points[slot], np.inf) == points[slot + 1])
            below -= 0.5 * (np.nextafter(points[slot], -np.inf) == points[slot - 1])
        ranks.append(sum(shares[:slot]) + below * shares[slot])
    start = np.clip(now, points[0], points[-1])
    return {
        value: abs(np.interp(value, points, ranks) - np.interp(start, points, ranks))
        + 0.01 * abs(value - start) / np.ptp(points)
        + 0.01
        for value in offered
        if points[0] <= value <= points[-1]
        and value not in feature.special_values
        and {"up": value > start, "down": value < start, "any": value != start}[action.move]
        and abs(Decimal(str(value)) - Decimal(str(now))) <= Decimal(str(action.at_most or np.inf))
    }


def is_favourable(model, rows):
    is_positive = model.explain_encoded(rows, contributions=False).prediction == "yes"
    return is_positive == (model.metadata.policy.adverse == "lower")


def brute_force(model, row):
    """Return the size of the smallest reversal for each set of features that has one."""
    moves = [allowed_moves(model, place, row[place]) for place in range(len(model.features))]
    movable, smallest = [place for place, each in enumerate(moves) if each], {}
    for places in (each for count in (1, 2, 3) for each in combinations(movable, count)):
        changes = np.array(list(product(*(moves[each].items() for each in places))))
        rows = np.tile(row, (len(changes), 1))
        rows[:, places] = changes[:, :, 0]
        if (works := is_favourable(model, rows)).any():
            smallest[frozenset(places)] = changes[works, :, 1].sum(axis=1).min()
    return smallest, moves


def check(model, row, answer):
    if is_favourable(model, row[None])[0]:
        assert (answer.status, answer.options) == ("favourable", ())
        return
    smallest, moves = brute_force(model, row)
    different = sorted(
        size
        for own, size in smallest.items()
        if not any(other < own and smallest[other] <= size for other in smallest)
    )
    assert answer.status == ("found" if smallest else "none")
    assert [each.size for each in answer.options] == pytest.approx(different[:3], abs=1e-12)
    seen = set()
    for option in answer.options:
        changed, places = row.copy(), []
        for move in option.moves:
            places.append(place := model.features.index(move.feature))
            feature = model.metadata.features[place]
            changed[place] = feature.codes[move.new] if isinstance(move.new, str) else move.new
            assert move.size == pytest.approx(moves[place][changed[place]], abs=1e-12)
        assert option.size == pytest.approx(smallest[frozenset(places)], abs=1e-12)
        assert option.score == model.explain_encoded(changed[None]).score[0]
        assert is_favourable(model, changed[None])[0]
        undone = np.tile(changed, (len(places), 1))
        undone[range(len(places)), places] = row[places]
        assert not is_favourable(model, undone).any()
        seen.add(frozenset(places))
    assert len(seen) == len(answer.options)


@pytest.mark.parametrize("in_halves", [False, True])
def test_the_options_and_their_absence_agree_with_brute_force(in_halves, monkeypatch):
    if in_halves:  # Small models would otherwise be settled in a round, with no need of bounds.
        monkeypatch.setattr(search, "PARTS_IN_A_ROUND", 1)
        monkeypatch.setattr(search, "BOXES_IN_A_ROUND", 20)
    answers = []
    for seed in range(20):
        random = np.random.default_rng([seed, in_halves])
        model = random_model(random)
        rows = np.array([random_row(random, model) for _ in range(10)])
        answers += (own := model.recourse_encoded(rows))
        for row, answer in zip(rows, own, strict=True):
            check(model, row, answer)
    assert {each.status for each in answers} == {"favourable", "found", "none"}
    assert {len(option.moves) for each in answers for option in each.options} == {1, 2, 3}


def test_thinning_out_a_long_range_hides_no_reversal(monkeypatch):
    monkeypatch.setattr(values, "MOST_STEPS", 2)
    statuses = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        model = random_model(random)
        rows = np.array([random_row(random, model) for _ in range(10)])
        for row, answer in zip(rows, model.recourse_encoded(rows), strict=True):
            if answer.status == "none":
                assert not brute_force(model, row)[0]
            statuses.append(answer.status)
    assert statuses.count("none") > 10


def lines(count, intercept, adverse="higher", top=10):
    """Each of `count` whole numbers from 0 to `top` adds its own value, and may move."""
    knots = tuple(np.unique(np.linspace(0, top, 11).round()).tolist())
    features = tuple(
        NumericFeature(name=f"x{each}", knots=knots, pair_knots=knots) for each in range(count)
    )
    table = np.array([*knots, top / 2])[:, None]
    components = tuple((each,) for each in range(count))
    formula = Formula(features, components, (table,) * count, np.array([float(intercept)]))
    policy = Policy(adverse=adverse, actions={each.name: Action() for each in features})
    return binary_model(formula, policy)


@pytest.mark.parametrize(("adverse", "now", "expected"), [("higher", 8, 4), ("lower", 1, 5)])
def test_a_score_exactly_on_the_cut_off_goes_as_the_model_decides(adverse, now, expected):
    model = lines(1, -4, adverse)
    assert model.explain([{"x0": 4}]).score[0] == 0
    assert model.recourse([{"x0": now}])[0]["options"][0]["changes"] == {"x0": expected}


def test_a_search_past_its_limits_is_not_taken_for_none(monkeypatch):
    model, row = lines(6, -30.5), np.full((1, 6), 9.0)
    assert [len(each.moves) for each in model.recourse_encoded(row)[0].options] == [3, 3, 3]
    for limit in ("MOST_PARTS", "MOST_FIRST_BOXES"):
        with monkeypatch.context() as patch:
            patch.setattr(search, limit, 10)
            (answer,) = model.recourse_encoded(row)
        assert (answer.status, answer.options) == ("search_limit", ())


def test_three_categories_of_600_levels_are_searched_in_full():
    levels, random = tuple(map(str, range(600))), np.random.default_rng(0)
    features = tuple(CategoricalFeature(name=each, levels=levels, pair_levels=32) for each in "abc")
    components = ((0,), (1,), (2,), (0, 1))
    tables = (*random.normal(size=(3, 602, 1)), random.normal(size=(35, 35, 1)))
    slots = np.arange(600).clip(max=32)
    of_two = tables[0][:600] + tables[1][:600].T + tables[3][slots][:, slots, 0]
    best = [*np.unravel_index(of_two.argmin(), of_two.shape), tables[2][:600].argmin()]
    lowest = of_two.min() + tables[2][:600].min()
    policy = Policy(actions=dict.fromkeys("abc", Action()))
    answers = [
        binary_model(
            Formula(features, components, tables, np.array([gap - lowest])), policy
        ).recourse([dict.fromkeys("abc", "599")])[0]
        for gap in (-1e-6, 1e-6)
    ]
    assert [each["status"] for each in answers] == ["found", "none"]
    assert answers[0]["options"][0]["changes"] == dict(zip("abc", map(str, best), strict=True))
