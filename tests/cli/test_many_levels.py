"""A category of 5,000 levels, from finishing to the service. The tables are made by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import clearsum
from charts import charts_in, words_in
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.format.finishing import BrokenPromiseError
from clearsum.format.model_file import FORMAT_VERSION, GRAPH_BUILDERS
from clearsum.format.probes import probe_rows
from clearsum.report.script import page_script
from support import app_in_process, finished

LEVELS = tuple(f"shop {code}" for code in range(5000))
SHOP = CategoricalFeature(name="shop", levels=LEVELS, rare=("stall",), pair_levels=32)
AGE = NumericFeature(name="age", knots=(20, 30, 60), pair_knots=(20, 60))
# A level's effect is its code, so that a wrong slot shows.
FORMULA = Formula(
    (SHOP, AGE),
    ((0,), (1,), (0, 1)),
    (np.arange(5003.0)[:, None], np.zeros((4, 1)), np.zeros((35, 3, 1))),
    np.zeros(1),
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    file = finished(FORMULA, standard_errors={(0,): np.ones((5003, 1))})
    (path := tmp_path_factory.mktemp("levels") / "shops.onnx").write_bytes(file.content)
    return path


def test_the_probe_rows_reach_every_slot():
    slots, _ = SHOP.axis().locate(probe_rows(FORMULA.features)[:, 0])
    assert set(slots) == set(range(5003))


def test_the_proof_notices_a_wrong_cell_for_the_last_level(monkeypatch):
    build = GRAPH_BUILDERS[FORMAT_VERSION]

    def build_wrongly(formula, *rest):
        wrong = [table.copy() for table in formula.tables]
        wrong[0][4999] += 1
        return build(replace(formula, tables=wrong), *rest)

    monkeypatch.setitem(GRAPH_BUILDERS, FORMAT_VERSION, build_wrongly)
    with pytest.raises(BrokenPromiseError, match="shop 4999"):
        finished(FORMULA)


def test_every_level_reads_its_own_slot(path):
    model, frame = clearsum.load(path), pd.DataFrame({"shop": [*LEVELS, "stall"], "age": 30})
    for data in (frame, frame.to_dict("records")):
        assert model.predict(data) == pytest.approx(np.arange(5001), abs=1e-9)
    assert model.table("shop")["shop"].to_pylist() == [*LEVELS, "(rare)", "(unseen)", None]


def test_the_report_and_the_tables(cli, path, tmp_path):
    data, report = tmp_path / "data.csv", tmp_path / "report.html"
    pd.DataFrame({"shop": LEVELS, "age": 30, "y": range(5000)}).to_csv(data, index=False)
    assert cli("report", path, "--data", data, "--out", report)[0] == 0
    page = report.read_text()
    assert set(charts_in(page)["shop: all 5,000 levels"]["data"][0]["x"]) == set(LEVELS)
    assert "FAILS" not in words_in(page) and len(page) - len(page_script()) < 300 * len(LEVELS)
    assert cli("tables", path, "--out", tmp_path / "tables")[0] == 0
    assert pd.read_csv(tmp_path / "tables/001-shop.csv")["value:shop"][:5000].tolist() == [*LEVELS]


def test_the_service_describes_and_scores_them(path):
    with app_in_process(str(path)) as client:
        assert '"shop 4999"' in client.get("/docs.json").text
        reply = client.post("/predict", json={"records": [{"shop": "shop 4999", "age": 30}]})
    assert reply.json()["results"][0]["prediction"] == pytest.approx(4999)
