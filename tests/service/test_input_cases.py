"""Awkward values, which the Python API, batch scoring and REST must all treat alike."""

import json
from decimal import Decimal

import pandas as pd
import pytest

import clearsum
from support import as_records

USUAL = {"income": 0.5, "debt": -0.25, "months": 12, "region": "north", "owner": True}


@pytest.fixture
def score_everywhere(client, cli, model_folder, tmp_path):
    """Return one record's score and flags, having checked that every way in gives the same."""
    path = model_folder / "binary.onnx"
    model = clearsum.load(path)

    def score(record):
        reply = client.post("/predict", json={"model": "binary", "records": [record]})
        (rest,) = reply.raise_for_status().json()["results"]
        results = [(rest["score"], rest["flags"])]
        for data in ([record], pd.DataFrame([record])):
            explanation = model.explain(data)
            results.append((explanation.score[0], explanation.flags[0]))
        pd.DataFrame([record]).to_csv(tmp_path / "in.csv", index=False)
        pd.DataFrame([record]).to_parquet(tmp_path / "in.parquet")
        for source in ("in.csv", "in.parquet"):
            assert cli("score", path, tmp_path / source, "--out", tmp_path / "out.parquet")[0] == 0
            row = pd.read_parquet(tmp_path / "out.parquet").iloc[0]
            results.append((row["score"], json.loads(row["flags"] or "[]")))
        assert all(each == results[0] for each in results)
        return rest["score"], [(flag["feature"], flag["kind"]) for flag in rest["flags"]]

    return score


@pytest.mark.parametrize(
    "change",
    [{"owner": each} for each in (1, 1.0, "1", "true", "TRUE")]
    + [{"region": each} for each in ("North", "north ", " NORTH", "\uff4eorth")]
    + [{"months": 12.0}, {"unused": "anything"}],
)
def test_other_spellings_are_the_same_value(score_everywhere, change):
    assert (
        score_everywhere(USUAL | change)
        == score_everywhere(USUAL)
        != score_everywhere(USUAL | {"owner": False})
    )


def test_columns_are_matched_by_name(score_everywhere):
    shuffled = {name.upper(): USUAL[name] for name in reversed(USUAL)}
    assert score_everywhere(shuffled) == score_everywhere(USUAL)


def test_missing_is_not_unseen(score_everywhere):
    missing, flags = score_everywhere(USUAL | {"region": None})
    assert flags == [("region", "missing")]
    assert score_everywhere(USUAL | {"region": ""}) == (missing, flags)
    unseen, flags = score_everywhere(USUAL | {"region": "west"})
    assert flags == [("region", "unseen")]
    assert unseen > missing + 1


@pytest.mark.parametrize(
    ("name", "value", "kind"), [("region", "west", "unseen"), ("owner", None, "missing")]
)
def test_what_training_never_saw_is_scored_at_the_average(
    score_everywhere, model_folder, frame, name, value, kind
):
    over_training = pd.DataFrame([USUAL] * len(frame)).assign(**{name: frame[name]})
    average = clearsum.load(model_folder / "binary.onnx").explain(over_training).score.mean()
    assert score_everywhere(USUAL | {name: value}) == (pytest.approx(average), [(name, kind)])


def test_a_number_beyond_the_range_is_held_at_the_edge(score_everywhere, frame):
    edge, flags = score_everywhere(USUAL | {"income": frame.income.max()})
    assert flags == []
    assert score_everywhere(USUAL | {"income": 1e300}) == (edge, [("income", "out_of_range")])


def test_special_codes_stand_outside_the_order(score_everywhere):
    scores = {each: score_everywhere(USUAL | {"months": each}) for each in (-9, -8, -7, 0)}
    assert scores[-9][1] == scores[-7][1] == [("months", "special")]
    assert scores[-9][0] > scores[0][0] > scores[-7][0]
    assert scores[-8] == (scores[0][0], [("months", "out_of_range")])


def test_missing_cells_of_a_pair_survive_export(model_folder):
    model = clearsum.load(model_folder / "regression.onnx")
    result = model.explain([USUAL | {"income": None, "debt": each} for each in (None, 0.0)])
    assert result.score[0] - result.score[1] == pytest.approx(2.0, abs=0.8)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_an_export_scores_like_its_plain_values(cli, model_folder, tmp_path, ending):
    path, source = model_folder / "binary.onnx", tmp_path / f"in.{ending}"
    stored = {"months": Decimal("12.0000000000"), "region": b"north"} if ending == "parquet" else {}
    exported = USUAL | {"income": "50%", "debt": "($0.25)"} | stored
    getattr(pd.DataFrame([exported]), f"to_{ending}")(source, index=False)
    assert cli("score", path, source, "--out", tmp_path / "out.parquet")[0] == 0
    model = clearsum.load(path)
    scores = [model.explain(data).score[0] for data in (pd.DataFrame([exported]), [USUAL | stored])]
    scores.append(pd.read_parquet(tmp_path / "out.parquet").score[0])
    assert scores == [model.explain([USUAL]).score[0]] * 3


def test_rest_takes_no_text_for_a_percentage(client):
    reply = client.post("/predict", json={"model": "binary", "records": [USUAL | {"debt": "5%"}]})
    assert reply.status_code == 422
    assert "not a JSON number" in reply.text


@pytest.mark.parametrize("cell", ["abc", "1,200", True, float("inf")])
def test_a_bad_number_is_named_everywhere(client, cli, model_folder, tmp_path, cell):
    records = [USUAL, USUAL | {"debt": cell}]
    reply = client.post("/predict", content=json.dumps({"model": "binary", "records": records}))
    assert reply.status_code == 422
    (detail,) = reply.json()["error"]["details"]
    assert (detail["record"], detail["field"]) == (1, "debt")

    path = model_folder / "binary.onnx"
    with pytest.raises(clearsum.InputError, match="row 2, column 'debt'"):
        clearsum.load(path).explain(pd.DataFrame(records))
    pd.DataFrame(records).to_csv(tmp_path / "in.csv", index=False)
    status, _, error = cli("score", path, tmp_path / "in.csv", "--out", tmp_path / "out.csv")
    assert status == 2
    assert "row 2 (line 3), column 'debt'" in error
    assert [each.name for each in tmp_path.iterdir()] == ["in.csv"]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_batch_has_the_same_bits_as_rest(client, cli, model_path, frame, tmp_path, ending):
    source, out = tmp_path / f"in.{ending}", tmp_path / f"out.{ending}"
    getattr(frame, f"to_{ending}")(source, index=False)
    assert cli("score", model_path, source, "--out", out, "--contributions", "--reasons")[0] == 0
    batch = pd.read_csv(out, engine="pyarrow") if ending == "csv" else pd.read_parquet(out)
    for row, record in enumerate(as_records(frame[:40])):
        reply = client.post("/predict", json={"model": model_path.stem, "records": [record]})
        (result,) = reply.json()["results"]
        numbers = {f"contribution:{name}": each for name, each in result["contributions"].items()}
        numbers |= {f"attribution:{name}": each for name, each in result["attributions"].items()}
        numbers |= {"score": result["score"], "intercept": result["intercept"]}
        for column, value in pd.json_normalize(numbers, sep=":").iloc[0].items():
            assert batch[column][row] == value
        texts = batch.filter(like="reason:").iloc[row].dropna()
        assert list(filter(None, texts)) == [reason["text"] for reason in result["reasons"]]
        assert batch["prediction"][row] == result["prediction"]
