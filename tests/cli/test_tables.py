"""Follow the tables' README.txt with nothing but the csv module."""

import csv
import math
from itertools import product

import numpy as np
import pytest

import clearsum
from example_models.renew import STORED, with_formulas
from support import as_records, claims_frame, mixed_frame


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    names, *body = [[cell.removeprefix("'") for cell in row] for row in rows]
    return [dict(zip(names, row, strict=True)) for row in body]


def weights_of(value, slots, known_levels):
    """Return the weight of each (kind, value) that stands for a feature's value."""
    if value is None:
        return {("missing", ""): 1}
    if isinstance(value, str):
        other = "pooled" if value in known_levels else "unseen"
        return {("level", value) if ("level", value) in slots else (other, ""): 1}
    if codes := [slot for slot in slots if slot[0] == "special" and float(slot[1]) == value]:
        return {codes[0]: 1}
    knots = sorted((float(slot[1]), slot) for slot in slots if slot[0] == "knot")
    below, above = [k for k in knots if k[0] <= value], [k for k in knots if k[0] > value]
    if not (below and above):
        return {(below[-1] if below else above[0])[1]: 1}
    (lower, lower_slot), (upper, upper_slot) = below[-1], above[0]
    share = (upper - value) / (upper - lower)
    return {lower_slot: share, upper_slot: 1 - share}


def scores_by_hand(folder, records, ending="", start="intercept", term="contribution"):
    (model,), levels = read(folder / "model.csv"), read(folder / "levels.csv")
    scores = [float(model[start + ending])] * len(records)
    if "exposure" in model:
        scores = [scores[0] + math.log(each[model["exposure"]]) for each in records]
    for component in read(folder / "components.csv"):
        names = [component[f"feature_{each}"] for each in "1234" if component[f"feature_{each}"]]
        cells = {
            tuple((row[f"kind:{name}"], row[f"value:{name}"]) for name in names): row
            for row in read(folder / component["file"])
        }
        slots = list(map(set, zip(*cells, strict=True)))
        known = [{each["level"] for each in levels if each["feature"] == name} for name in names]
        for row, record in enumerate(records):
            weights = list(map(weights_of, (record[name] for name in names), slots, known))
            for corner in product(*weights):
                weight = math.prod(own[slot] for own, slot in zip(weights, corner, strict=True))
                scores[row] += weight * float(cells[corner][term + ending])
    return scores


@pytest.fixture
def check(cli, tmp_path):
    def run(path, rows):
        assert cli("tables", path, "--out", tmp_path / "tables")[0] == 0
        model = clearsum.load(path)
        endings = [f":{label}" for label in model.labels] if len(model.labels) > 2 else [""]
        by_hand = [scores_by_hand(tmp_path / "tables", as_records(rows), each) for each in endings]
        np.testing.assert_allclose(np.squeeze(by_hand).T, model.explain(rows).score, atol=1e-12)
        return tmp_path / "tables"

    return run


@pytest.fixture
def new_rows():
    rows = mixed_frame(120, seed=1)
    rows.loc[:2, ["region", "income"]] = [["west", 99], ["west", -99], ["rare", 0]]
    return rows


def test_any_score_can_be_worked_out_by_hand(check, model_path, new_rows):
    check(model_path, new_rows)


def test_a_log_link_has_relativities(check, claims_path):
    folder = check(claims_path, claims_frame(50, seed=1))
    for row in read(next(folder.glob("001-*"))):
        assert float(row["relativity"]) == pytest.approx(math.exp(float(row["contribution"])))


def test_a_scorecard_has_points(check, model_folder, new_rows, tmp_path):
    policy = {"points": {"base_score": 500, "points_to_double": 40}, "cutoff": 0.3}
    model = clearsum.edit(
        clearsum.load(model_folder / "binary.onnx"), [{"policy": policy, "why": "x"}]
    )
    model.export(tmp_path / "card.onnx")
    folder, result = check(tmp_path / "card.onnx", new_rows), model.explain(new_rows)
    points = np.array(scores_by_hand(folder, as_records(new_rows), "", "base_points", "points"))
    assert points.round().tolist() == result.points.total.tolist()
    cutoff = float(read(folder / "model.csv")[0]["cutoff_points"])
    assert ((points < cutoff) == (result.prediction == "yes")).all()


def test_joint_lattices_rare_levels_and_formulas(check, new_rows):
    folder = check(STORED / "joint.onnx", with_formulas(new_rows))
    text = "".join(path.read_text() for path in folder.glob("*.csv"))
    assert "'=1+1" in text and '"=' not in text and '"@' not in text


def test_a_folder_that_holds_files_is_left_alone(cli, model_folder, tmp_path):
    (tmp_path / "notes.txt").touch()
    status, _, error = cli("tables", model_folder / "binary.onnx", "--out", tmp_path)
    assert status == 2 and "not empty" in error
