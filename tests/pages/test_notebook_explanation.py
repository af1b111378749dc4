"""An explanation as a notebook shows it, in headless Chromium."""

import nbformat
import pytest
from nbclient import NotebookClient

import clearsum


def test_a_real_notebook_shows_a_row_with_no_charting_library(page, claims_path):
    cells = (
        f"import sys, clearsum; model = clearsum.load({str(claims_path)!r})",
        "model.explain([{'age': 120, 'area': 'city', 'years': 0.5}])[0]",
        "assert 'matplotlib' not in sys.modules",
    )
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    (output,) = NotebookClient(notebook, kernel_name="python3").execute().cells[1].outputs
    page.set_content(output.data["text/html"])
    text = page.locator("body").inner_text()
    assert "Predicted claims:" in text and "age is 120, above the training range" in text
    assert page.get_by_role("rowheader", name="Base rate").is_visible()


def test_users_text_stays_text(page, marked_up):
    path, _, markup = marked_up
    model = clearsum.load(path)
    record = dict.fromkeys(model.features, 1) | {"region": markup}
    page.set_content(model.explain([record] * 5)._repr_html_())
    assert markup in page.locator("body").text_content()
    assert page.locator("img, b, script").count() == 0
    assert page.locator("table").count() == 3


def test_the_bars_are_to_scale_and_each_starts_where_the_last_ended(page, claims_path):
    result = clearsum.load(claims_path).explain([{"age": 20, "area": "town", "years": 0.5}])
    page.set_content(result._repr_html_())
    steps = [result.offset[0], *sorted(result.contributions[0], key=abs, reverse=True)]
    start, *bars, end = (each.bounding_box() for each in page.locator(".bars i").all())
    reached, scale = start["x"] + start["width"] / 2, bars[0]["width"] / abs(steps[0])
    for step, bar in zip(steps, bars, strict=True):
        ends = sorted([reached, reached := reached + scale * step])
        assert [bar["x"], bar["x"] + bar["width"]] == pytest.approx(ends, abs=1.5)
    assert end["x"] + end["width"] / 2 == pytest.approx(reached, abs=1.5)
