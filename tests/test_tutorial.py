"""Follow docs/tutorial.md in a real shell, and check what it says about the results."""

import doctest
import json
import math
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clearsum
from support import ROOT, free_port

TEXT = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"```sh\n(.*?)```", TEXT, re.S)
END_OF_STEP = "=== end of step ==="
REAL_FEATURES = {
    "income",
    "debt_ratio",
    "utilisation",
    "months_since_late",
    "purpose",
    "has_savings",
}


@dataclass(frozen=True)
class Shown:
    """A block of output on the page. `step` is the place in `COMMANDS` of the block before it."""

    step: int
    text: str
    is_example: bool


SHOWN = [
    Shown(TEXT.count("```sh\n", 0, found.start()) - 1, found[2], bool(found[1]))
    for found in re.finditer(r"(\*Example:\*\n\n)?```text\n(.*?)```", TEXT, re.S)
]


@dataclass(frozen=True)
class Run:
    folder: Path
    outputs: list[str]

    def output_of(self, command):
        (step,) = [step for step, block in enumerate(COMMANDS) if command in block]
        return self.outputs[step]

    def json(self, name):
        return json.loads((self.folder / name).read_text())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, scratch = tmp_path_factory.mktemp("tutorial"), tmp_path_factory.mktemp("shell")
    script = "".join(f"{block}echo '{END_OF_STEP}'\n" for block in COMMANDS)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PORT": str(free_port()),
        "BENTOML_HOME": str(scratch),
        "no_proxy": "127.0.0.1",
        "PYTHONUNBUFFERED": "1",  # Results and notes come in the order that a terminal shows.
    }
    with (scratch / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = shell.wait(900)
    finally:
        # A step that fails would leave the server running in the shell's process group.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
    printed = (scratch / "output").read_text()
    assert status == 0, printed
    return Run(folder, printed.split(f"{END_OF_STEP}\n"))


@pytest.fixture(scope="module")
def model(run):
    return clearsum.load(run.folder / "retired.onnx")


def without_figures(text):
    """Return the lines, with ids and numbers masked, and with no padding or final comma."""
    masked = re.sub(r"[0-9a-f-]{36,}|-?\d[\d.]*", "#", text)
    return {" ".join(line.split()).rstrip(",") for line in masked.splitlines()}


@pytest.mark.parametrize("shown", SHOWN, ids=lambda shown: f"after block {shown.step + 1}")
def test_the_commands_print_what_the_page_shows(run, shown):
    printed = run.outputs[shown.step]
    if shown.is_example:
        assert without_figures(shown.text) - without_figures(printed) <= {"..."}
    else:
        assert doctest.OutputChecker().check_output(shown.text, printed, doctest.ELLIPSIS), printed


def test_the_fit_finds_the_planted_components_and_no_noise(run, model):
    described = model.describe()
    names = {each["name"] for each in described["components"]}
    assert names == REAL_FEATURES | {"debt_ratio & utilisation"}
    assert f"Model id: {model.id}" in run.output_of("clearsum inspect")


def test_the_report_has_what_the_page_points_to(run, model):
    headings = re.findall(r"<h2[^>]*>(.*?)</h2>", (run.folder / "credit.html").read_text())
    assert {"Components", "On recent.csv"} <= set(headings)
    rows = pd.read_csv(run.folder / "recent.csv")[:4].assign(months_since_late=[-9, -7, 1, 84])
    result = model.explain(rows)
    no_record, never, soon, long_ago = result.contributions[
        :, result.components.index("months_since_late")
    ]
    assert no_record > 0 > never
    assert soon > long_ago


def test_the_scored_file_adds_up(run, model):
    scores, rows = (pd.read_csv(run.folder / name) for name in ("scores.csv", "recent.csv"))
    assert scores.outcome.equals(rows.outcome)
    total = scores.intercept + scores.filter(like="contribution:").sum(axis=1)
    np.testing.assert_allclose(total, scores.score, atol=1e-12)
    assert scores.prediction.eq("default").equals(scores.probability > 0.3)
    flagged = scores["flags"].notna()
    assert 0.4 < flagged.mean() < 0.6
    assert rows.months_since_late[flagged].eq(-7).mean() > 0.5
    assert model.id in (run.folder / "scores.csv.receipt.json").read_text()


def test_the_reasons_point_the_right_way(run):
    scores, rows = (pd.read_csv(run.folder / name) for name in ("scores.csv", "recent.csv"))

    def given(text):
        return scores.filter(like="reason:").eq(text).any(axis=1)

    assert rows.income[given("Income is low")].median() < 0.8 * rows.income.median()
    assert set(rows.has_savings[given("No savings")]) == {False}
    assert set(rows.months_since_late[given("No bureau record")]) == {-9}
    assert rows.months_since_late[given("Too little time since a late payment")].min() >= 1
    assert set(rows.income[given("Income not stated")].isna()) == {True}


def test_the_reply_reads_as_the_page_says(run):
    (result,) = run.json("reply.json")["results"]
    score, contributions = result["score"], result["contributions"]
    assert result["intercept"] + sum(contributions.values()) == pytest.approx(score)
    assert result["probability"] == pytest.approx(1 / (1 + math.exp(-score)))
    assert result["probability"] > 0.3
    assert result["prediction"] == "default"
    assert result["points"] == round(600 + 40 * math.log2(math.exp(-score) / 20))
    assert result["points"] == result["base_points"] + sum(result["component_points"].values())
    for feature, attribution in result["attributions"].items():
        pairs = sum(value for name, value in contributions.items() if feature in name.split(" & "))
        assert attribution == pytest.approx((contributions[feature] + pairs) / 2)
    reasons = {each["feature"]: each["text"] for each in result["reasons"]}
    strongest = sorted(result["attributions"], key=result["attributions"].get, reverse=True)
    assert list(reasons) == strongest[:4]
    assert reasons["months_since_late"] == "No bureau record"
    assert contributions["has_savings"] < 0


def test_both_look_ups_give_the_decision_of_the_reply(run, model):
    (result,), logged = run.json("reply.json")["results"], run.json("logged.json")
    assert json.loads(run.output_of("clearsum audit show")) == logged
    for field in ("decision_id", "score", "contributions", "reasons"):
        assert logged[field] == result[field]
    assert logged["model"]["id"] == model.id
    assert set(logged["received"]) == set(logged["interpreted"]) == REAL_FEATURES
