"""Follow docs/tutorial-year.md: fit, cut-off, edit, serve, outcomes, refit, shadow and promotion.

FICO's data cannot be kept here. Set CLEARSUM_HELOC to its CSV file to use it. Otherwise the page is
followed on generated rows that have the columns which it names.
"""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

import clearsum
from tutorials import follow, shown_on


def rows_like_heloc(count=10_459):
    random = np.random.default_rng(0)
    oldest = random.integers(10, 400, count)
    rows = pd.DataFrame(
        {
            "ExternalRiskEstimate": random.integers(50, 95, count),
            "MSinceOldestTradeOpen": oldest,
            "AverageMInFile": (oldest * random.uniform(0.2, 0.6, count)).astype(int),
            "PercentTradesNeverDelq": random.integers(60, 101, count),
            "MSinceMostRecentInqexcl7days": random.integers(0, 25, count),
            "NumInqLast6M": random.poisson(1.5, count),
            "NetFractionRevolvingBurden": (100 * random.beta(0.8, 1.6, count)).astype(int),
        }
    )
    log_odds = (rows - rows.mean()) / rows.std() @ [-0.7, 0, -0.6, -0.3, -0.4, 0.3, 0.5]
    rows = rows.mask(random.random(rows.shape) < 0.03, -9)
    return rows.assign(RiskPerformance=np.where(random.logistic(log_odds) > 0, "Bad", "Good"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("year")
    if real := os.environ.get("CLEARSUM_HELOC"):
        shutil.copy(real, folder / "heloc.csv")
    else:
        rows_like_heloc().to_csv(folder / "heloc.csv", index=False)
    return follow("tutorial-year.md", folder, tmp_path_factory.mktemp("shell"))


@pytest.fixture(scope="module")
def models(run):
    return [clearsum.load(run.folder / name) for name in ("champion.onnx", "models/heloc.onnx")]


@pytest.mark.parametrize("shown", shown_on("tutorial-year.md"), ids=str)
def test_the_commands_print_what_the_page_shows(run, shown):
    run.check(shown)


def test_the_cutoff_gives_the_bad_rate_that_it_was_chosen_for(run, models):
    figures = clearsum.evaluate(models[0], pd.read_csv(run.folder / "check.csv"))
    (current,) = (each for each in figures["cutoffs"] if each["is_current"])
    assert (current["cutoff"], current["bad_rate"]) == (0.35, pytest.approx(0.2, abs=0.04))


def test_recourse_reverses_a_decline(run, models):
    answers = zip(
        run.json("spring-declined.json")["records"],
        run.json("recourse.json")["results"],
        strict=True,
    )
    changed = [record | each["changes"] for record, answer in answers for each in answer["options"]]
    assert set(models[0].predict(changed)) == {"Good"}


def test_the_log_shows_the_downturn(run, models):
    spring, log = (
        pd.read_csv(run.folder / "spring.csv"),
        pd.read_parquet(run.folder / "spring-log.parquet"),
    )
    approved = models[0].predict(spring) == "Good"
    assert list(log.RiskPerformance.dropna()) == list(spring.RiskPerformance[approved])
    month = clearsum.evaluate(models[0], log)["months"][0]["calibration"]
    assert month["actual"] > month["high"]


def test_the_challenger_was_shadowed_beat_the_champion_and_took_over(run, models):
    (champion, promoted), log = models, pd.read_parquet(run.folder / "autumn-log.parquet")
    assert set(log["decision:model_id"]) == {champion.id}
    shadowed = log.dropna(subset="shadow:score")
    assert list(shadowed["shadow:score"]) == list(promoted.explain(shadowed).score) != []
    changes = clearsum.compare(champion, promoted, log)
    assert changes["metrics"]["log_loss"]["interval"][1] < 0
    assert (
        changes["swaps"]["swap_out"]["bad_rate"] > changes["swaps"]["both_favourable"]["bad_rate"]
    )
    assert run.json("promoted.json")["model"]["id"] == promoted.id
    assert [step["action"] for step in promoted.describe()["history"]] == ["edit", "refit"]
    assert promoted.metadata.policy.cutoff == 0.35
