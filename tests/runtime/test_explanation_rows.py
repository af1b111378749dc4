"""`explanation[i]` and `Explanation.to_pandas`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import clearsum
from release.surface import training_frame
from support import ROOT, claims_frame

MODELS = {
    "example_models/mixed/multiclass.onnx": training_frame,
    "fixtures/release-0.1.0/scorecard.onnx": training_frame,
    "example_models/claims.onnx": claims_frame,
}


@pytest.fixture(params=MODELS)
def result(request):
    return clearsum.load(ROOT / "tests" / request.param).explain(MODELS[request.param](12, 1))


@pytest.fixture
def claims(claims_path):
    return clearsum.load(claims_path), claims_frame(6).set_axis(pd.Index(list("fedcbb"), name="id"))


def test_a_row_or_a_slice_has_the_bits_of_the_batch(result):
    whole = result.to_arrow(reasons=True).to_pylist()
    for place in (0, 3, np.int64(11), -1, -12):
        assert result[place].to_arrow(reasons=True).to_pylist() == [whole[place]]
        assert result[place].reasons == [result.reasons[place]]
    for rows in (slice(2, 5), slice(None, None, -2), slice(-3, 99), slice(4, 4)):
        assert result[rows].to_arrow(reasons=True).to_pylist() == whole[rows]
    assert [row.to_arrow(reasons=True).to_pylist()[0] for row in result] == whole


def test_a_row_that_is_not_there_is_named(result):
    for place in (12, -13):
        with pytest.raises(IndexError, match=f"no row {place} in an explanation of 12 rows"):
            result[place]
    for other in ("score", 1.0, [0, 1]):
        with pytest.raises(TypeError, match="a row's place or a slice"):
            result[other]


def test_a_row_shows_itself_and_where_it_stood(claims):
    model, rows = claims
    row = model.explain(rows.rename(index={"c": "<b>"}))[1:][2]
    html = row._repr_html_()
    assert "Row 4 of 6 (index &lt;b&gt;)" in html and html.count("<table") == 1
    assert f'age</bdi></th>\n<td class="value"><bdi>{rows.age.iloc[3]}<' in html
    assert repr(row).startswith("<Explanation of 1 row by")


def test_pandas_gets_the_columns_of_arrow(result):
    for options in ({}, {"contributions": False}, {"reasons": True}):
        frame, table = result.to_pandas(**options), result.to_arrow(**options)
        assert list(frame.to_dict("list").items()) == list(table.to_pydict().items())


def test_pandas_keeps_the_index_of_the_rows(claims):
    model, rows = claims
    for indexed in (rows, rows.set_index("claims", append=True)):
        result = model.explain(indexed)
        pd.testing.assert_index_equal(result.to_pandas().index, indexed.index)
        pd.testing.assert_index_equal(result[::-2][1:].to_pandas().index, indexed.index[::-2][1:])
    for plain in (rows.to_dict("records"), rows.to_dict("list"), pl.from_pandas(rows)):
        assert model.explain(plain)[3:5].to_pandas().index.tolist() == [3, 4]
