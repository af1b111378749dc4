"""Evidence, detail, stand-ins and intervals, as `inspect`, the summary and the pages show them."""

import json
from dataclasses import replace

import numpy as np
import pytest

import clearsum
from charts import charts_in, without_scripts, words_in
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.display.evidence import describe_detail
from clearsum.format.metadata import Detail, Evidence, PathPoint
from clearsum.report.page import make_report
from clearsum_cli.printing.summary import summarise
from support import ROOT, finished, metadata_for

FORMAT_1 = ROOT / "tests/fixtures/format-1/binary.onnx"
AGE_DETAIL = [("step", 30), ("step", 60), ("spike", None)]
EVIDENCE = {
    (0,): Evidence(
        z=12.34,
        needed=2.9,
        kept_for="evidence",
        detail=[Detail(kind=kind, at=[at]) for kind, at in AGE_DETAIL],
    ),
    (1,): Evidence(z=0.4, needed=2.9, kept_for="hierarchy"),
    (0, 1): Evidence(
        z=5,
        needed=3.6,
        kept_for="evidence",
        detail=[Detail(kind="corner", at=(60, "<b>")), Detail(kind="grain")],
    ),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A model of age and region. It does not use "years", which is a copy of age."""
    random = np.random.default_rng(0)
    age = NumericFeature(name="age", knots=(20, 30, 60), pair_knots=(20, 60))
    region = CategoricalFeature(name="region", levels=("north", "<b>"), pair_levels=2)
    features = (age, region, replace(age, name="years"))
    tables = [random.normal(size=(4, 1)) for _ in features]
    whole = Formula(features, ((0,), (1,), (2,)), tuple(tables), np.zeros(1))
    pair = random.normal(size=(3, 4, 1))
    draft = replace(whole, components=tuple(EVIDENCE), tables=(*tables[:2], pair))
    ages = random.choice(age.knots, 500).astype(float)
    values = np.column_stack([ages, random.integers(2, size=500), ages])
    errors = {(0,): np.full((4, 1), 0.5), (1,): np.full((4, 1), 0.1)}
    points = {"path": (PathPoint(components=0, loss=2), PathPoint(components=3, loss=1))}
    training = metadata_for(whole).training.model_copy(update=points)
    file = finished(
        draft, whole, values, evidence=EVIDENCE, standard_errors=errors, training=training
    )
    (path := tmp_path_factory.mktemp("evidence") / "model.onnx").write_bytes(file.content)
    return path


def words(text):
    return " ".join(text.split())


def test_inspect_shows_evidence_detail_and_stand_ins(cli, path):
    text = words(cli("inspect", path)[1])
    assert (
        "12.3 2.9 age detail: steps at 30, 60; a spike at (missing) stand-ins: years (1.00)" in text
    )
    assert "0.4 2.9 region (kept because a pair needs it)" in text
    assert "a corner at (age = 60, region = <b>); fine structure throughout" in text
    assert "in standard deviations" in text and "A stand-in is" in text


def test_inspect_gives_them_to_programs(cli, path):
    age, region, pair = json.loads(cli("inspect", path, "--json")[1])["components"]
    assert age["stand_ins"] == [{"feature": "years", "correlation": 1}]
    assert region["evidence"] == {"z": 0.4, "needed": 2.9, "kept_for": "hierarchy", "detail": []}
    assert pair["evidence"]["detail"][0] == {"kind": "corner", "at": [60, "<b>"]}


def test_the_training_summary_is_brief(path):
    text = words(summarise(clearsum.load(path).describe(), most_components=10))
    assert "12.3 2.9 age" in text and "could stand in for 1 main effect;" in text
    assert "detail" not in text and "years" not in text


def test_a_long_list_of_detail_is_cut():
    detail = [{"kind": "spike", "at": [at]} for at in range(30)]
    text = describe_detail({"features": ["x"], "evidence": {"detail": detail}})
    assert text == "spikes at 0, 1, 2, 3, 4, 5, 6, 7 and 22 more"


def test_the_report_shows_them(cli, path, tmp_path):
    assert cli("report", path, "--out", tmp_path / "report.html")[0] == 0
    page = without_scripts((tmp_path / "report.html").read_text())
    for part in ("12.3", "steps at 30, 60", "years (1.00)", "a pair needs it", "95% interval"):
        assert part in page
    assert "region = &lt;b&gt;" in page and "<b>" not in page
    assert "bags" not in page


def test_the_path_is_described_as_each_format_means_it(cli, path, tmp_path):
    for file, is_old in ((path, False), (FORMAT_1, True)):
        cli("report", file, "--out", tmp_path / "report.html")
        for text in (
            cli("inspect", file)[1],
            without_scripts((tmp_path / "report.html").read_text()),
        ):
            assert ("quick fit" in text, "largest first" in text) == (is_old, not is_old)


def test_format_1_claims_neither_evidence_nor_intervals(cli, tmp_path):
    assert cli("report", FORMAT_1, "--out", tmp_path / "report.html")[0] == 0
    page = without_scripts((tmp_path / "report.html").read_text())
    assert "one standard deviation across the 8 bags" in page and "95% interval" not in page
    assert "Evidence" not in page + cli("inspect", FORMAT_1)[1]
    for component in clearsum.load(FORMAT_1).describe()["components"]:
        assert component["evidence"] is component["stand_ins"] is None


def test_the_shading_is_the_interval_of_the_table(path):
    model = clearsum.load(path)
    page, table = make_report(model), model.table("age").to_pydict()
    assert "95% interval" in words_in(page)
    assert charts_in(page)["age"]["data"][0]["y"] == table["lower"][:3] + table["upper"][2::-1]
