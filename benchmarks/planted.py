"""Models with known effects, planted on the columns of real tables, and how well a fit finds them.

A scenario takes rows of a real table, so that its features are as skewed and as correlated as real
ones are, and draws the target from effects that we choose.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from datasets import TARGET

# An effect counts as clear if, with the true model's noise, it stands this many standard errors
# from zero when nothing else has to be estimated.
CLEAR = 8
# Turns are counted over the middle of a feature's rows, leaving out this share at each end.
TAIL = 0.005
# A move smaller than this share of the curve's range is rounding, and no turn.
FLAT = 1e-6

Effect = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Scenario:
    """`effects` maps a component's features to a function of their columns.

    `noise` is the standard deviation of a regression's errors, or a gamma target's over its mean.
    In a multiclass scenario, the effects take turns among three classes. `copies` adds that many
    noisy copies of the table's columns, which carry no effect of their own.
    """

    name: str
    table: str
    task: str
    effects: dict[tuple[str, ...], Effect]
    rows: tuple[int, ...]
    intercept: float = 0.0
    noise: float = 1.0
    copies: int = 0
    is_weighted: bool = False
    options: dict = field(default_factory=dict)


def rank(column: pd.Series) -> np.ndarray:
    """From -0.5 to 0.5."""
    return column.rank(pct=True).to_numpy() - 0.5


def level_effects(column: pd.Series) -> np.ndarray:
    """A fixed effect for each level, between -1 and 1."""
    return np.sin(2.4 * pd.factorize(column, sort=True)[0])


CREDIT = {
    ("LIMIT_BAL",): lambda x: -0.5 * np.log(x),
    ("AGE",): lambda x: 0.0025 * (x - 40) ** 2,
    ("PAY_0",): lambda x: 0.9 * (x >= 1),
    ("BILL_AMT1",): lambda x: 0.8 * np.tanh(x / 100_000),
    ("PAY_AMT1",): lambda x: -0.12 * np.log1p(x),
    ("LIMIT_BAL", "AGE"): lambda a, b: 3 * rank(a) * rank(b),
}
HOUSING = {
    ("median_income",): lambda x: 1.2 * np.sqrt(x),
    ("housing_median_age",): lambda x: 0.5 * (x > 30) + 0.01 * x,
    ("latitude",): lambda x: 0.6 * np.sin(5 * rank(x)),
    ("population",): lambda x: -0.3 * np.log(x),
    ("ocean_proximity",): lambda x: 0.4 * level_effects(x),
    ("median_income", "housing_median_age"): lambda a, b: 3 * rank(a) * rank(b),
}
MOTOR = {
    ("DrivAge",): lambda x: 0.9 * np.exp(-(x - 18) / 8),
    ("BonusMalus",): lambda x: 1.2 * np.log(x / 50),
    ("VehAge",): lambda x: 0.8 * (x == 0) - 0.02 * x,
    ("Density",): lambda x: 0.08 * np.log(x),
    ("Region",): lambda x: 0.25 * level_effects(x),
}
CENSUS = {
    ("age",): lambda x: -0.002 * (x - 50) ** 2,
    ("hours-per-week",): lambda x: 0.8 * (x > 40),
    ("occupation",): lambda x: 0.7 * level_effects(x),
    ("sex",): lambda x: 0.6 * (x == x.iloc[0]),
}
TELESCOPE = {
    ("fLength",): lambda x: 2.5 * rank(x),
    ("fAlpha",): lambda x: 1.5 * np.exp(-x / 20),
    ("fDist",): lambda x: 1.0 * (x > 200),
    ("fM3Trans",): lambda x: 6 * rank(x) ** 2,
}
SCENARIOS = [
    Scenario("smooth and stepped", "credit_default", "binary", CREDIT, (1000, 3000, 20_000), -1),
    Scenario("rare events", "credit_default", "binary", CREDIT, (3000, 30_000), -4.5),
    Scenario("300 redundant features", "credit_default", "binary", CREDIT, (5000,), copies=300),
    Scenario("amounts", "california_housing", "regression", HOUSING, (1000, 3000, 20_000)),
    Scenario("weights", "adult", "binary", CENSUS, (3000, 20_000), -1, is_weighted=True),
    Scenario("counts", "fremtpl2freq", "poisson", MOTOR, (10_000, 50_000), -1.8),
    Scenario(
        "weighted severity",
        "fremtpl2freq",
        "gamma",
        {("DrivAge",): MOTOR["DrivAge",]},
        (5000,),
        7,
        is_weighted=True,
    ),
    Scenario("three classes", "magic", "multiclass", TELESCOPE, (3000, 15_000)),
    Scenario("pure noise", "heloc", "binary", {}, (3000, 10_000)),
]


@dataclass(frozen=True)
class Draw:
    """`contributions` holds each true component at each row, centred, as [rows, outputs].

    `information` is each row's expected curvature of the log-likelihood, as [rows, outputs].
    """

    frame: pd.DataFrame
    options: dict
    contributions: dict[tuple[str, ...], np.ndarray]
    weights: np.ndarray
    information: np.ndarray


def draw(scenario: Scenario, data: Path, rows: int, seed: int) -> Draw:
    random = np.random.default_rng([seed, rows])
    frame = pd.read_parquet(data / f"{scenario.table}.parquet").drop(columns=TARGET)
    used = sorted({name for component in scenario.effects for name in component})
    frame = frame.dropna(subset=used).sample(rows, random_state=random).reset_index(drop=True)
    frame = pd.concat([frame, _noisy_copies(frame, scenario.copies, random)], axis=1)
    options = {"task": scenario.task, **scenario.options}
    weights = np.ones(rows)
    if scenario.is_weighted:
        weights = 1.0 + random.geometric(0.4, rows) - 1
        frame["weight"], options["weight"] = weights, "weight"
    if scenario.task == "poisson":
        weights, options["exposure"] = frame["Exposure"].to_numpy(), "Exposure"

    outputs = 3 if scenario.task == "multiclass" else 1
    contributions = {}
    for place, (component, effect) in enumerate(scenario.effects.items()):
        values = np.zeros((rows, outputs))
        values[:, place % outputs] = effect(*(frame[name] for name in component))
        values -= np.average(values, axis=0, weights=weights)
        contributions[component] = values - (outputs > 1) * values.mean(axis=1, keepdims=True)
    scores = scenario.intercept + sum(contributions.values(), np.zeros((rows, outputs)))
    frame[TARGET], information = _draw_target(scenario, scores, weights, random)
    return Draw(frame, options, contributions, weights, information)


def _noisy_copies(frame: pd.DataFrame, count: int, random: np.random.Generator) -> pd.DataFrame:
    """Each has a correlation of about 0.8 with the ranks of its original."""
    originals = np.resize(frame.columns, count)
    return pd.DataFrame(
        {
            f"{name} copy {place}": rank(frame[name]) + random.normal(0, 0.2, len(frame))
            for place, name in enumerate(originals)
        }
    )


def _draw_target(
    scenario: Scenario, scores: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    score, ones = scores[:, 0], np.ones_like(scores)
    if scenario.task == "binary":
        chance = expit(scores)
        return random.random(len(score)) < chance[:, 0], chance * (1 - chance)
    if scenario.task == "multiclass":
        chances = softmax(scores, axis=1)
        classes = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
        return classes, chances * (1 - chances)
    if scenario.task == "poisson":
        means = weights * np.exp(score)
        return random.poisson(means), means[:, None]
    if scenario.task == "gamma":  # A row is the mean of `weights` claims.
        shapes = weights / scenario.noise**2
        return random.gamma(shapes, np.exp(score) / shapes), shapes[:, None]
    return random.normal(score, scenario.noise), ones / scenario.noise**2


def judge(model, truth: Draw) -> dict[str, float]:
    """Compare a fitted `clearsum.Model` with the truth."""
    kept = {frozenset(each["features"]) for each in model.describe()["components"]}
    is_constant = all(each["importance"] == 0 for each in model.describe()["components"])
    kept = set() if is_constant else kept
    clear = {
        frozenset(component)
        for component, values in truth.contributions.items()
        if (truth.information * values**2).sum() >= CLEAR**2
    }
    curves = [
        _judge_curve(model, truth, name)
        for name, *others in truth.contributions
        if not others
        and frozenset([name]) in kept
        and pd.api.types.is_numeric_dtype(truth.frame[name])
    ]
    turns, coverage = np.mean(curves, axis=0) if curves else (np.nan, np.nan)
    error = model.explain(truth.frame).contributions.sum(axis=1).reshape(len(truth.frame), -1)
    error = error - sum(truth.contributions.values())
    return {
        "false": len(kept - set(map(frozenset, truth.contributions))),
        "missed": len(clear - kept),
        "turns": turns,
        "coverage": coverage,
        "error": float(np.sqrt(error.var(axis=0).mean())),
    }


def _judge_curve(model, truth: Draw, name: str) -> tuple[float, float]:
    """Return the turns beyond the true curve's, and the share of rows whose interval holds it."""
    table = model.table(name).to_pandas().dropna(subset=[name])
    column, true = truth.frame[name].to_numpy(float), truth.contributions[name,]
    order = np.argsort(column)
    middle = order[int(TAIL * len(order)) : int((1 - TAIL) * len(order))]
    by_output = [own for _, own in table.groupby("class")] if "class" in table else [table]
    turns, coverage = [], []
    for own, wanted in zip(by_output, true.T, strict=True):
        fitted, lower, upper = (
            np.interp(column, own[name], own[each]) for each in ("contribution", "lower", "upper")
        )
        turns.append(max(count_turns(fitted[middle]) - count_turns(wanted[middle]), 0))
        coverage.append(np.mean((lower <= wanted) & (wanted <= upper)))
    return np.mean(turns), np.mean(coverage)


def count_turns(curve: np.ndarray) -> int:
    moves = np.diff(curve)
    directions = np.sign(moves[np.abs(moves) > FLAT * np.ptp(curve)])
    return int(np.count_nonzero(np.diff(directions)))
