"""Reports, in headless Chromium."""

import re

import pytest

import clearsum
from example_models.renew import STORED
from support import claims_frame

# Lists each picture's labels that touch another or leave the picture. Slanted labels have boxes far
# larger than their ink, so they are only held to the edges.
FIND_COLLISIONS = """() => [...document.querySelectorAll("svg")].flatMap(picture => {
    picture.scrollIntoView();
    const edge = picture.getBoundingClientRect();
    const labels = [...picture.querySelectorAll("text")].map(text => ({
        text: text.textContent,
        box: text.getBoundingClientRect(),
        isSlanted: /rotate\\(-35/.test(text.getAttribute("transform")),
    }));
    const shared = (a, b) => Math.min(
        Math.min(a.right, b.right) - Math.max(a.left, b.left),
        Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
    return labels.filter(({box, isSlanted}, place) =>
        box.left < edge.left - 2 || box.right > edge.right + 2
        || box.top < edge.top - 2 || box.bottom > edge.bottom + 2
        || labels.slice(0, place).some(
            other => !isSlanted && !other.isSlanted && shared(box, other.box) > 3)
    ).map(label => label.text);
})"""


def assert_readable(page):
    assert page.locator("svg text").count() > 3
    assert page.evaluate(FIND_COLLISIONS) == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def report(cli, page, tmp_path):
    def show(model, rows=None):
        if rows is not None:
            rows.to_parquet(tmp_path / "data.parquet")
        data = [] if rows is None else ["--data", tmp_path / "data.parquet"]
        assert cli("report", model, "--out", tmp_path / "report.html", *data)[0] == 0
        page.goto((tmp_path / "report.html").as_uri())
        assert_readable(page)
        return page.locator("body").text_content()

    return show


def test_a_report_has_every_component_and_the_figures_on_data(report, model_path, frame):
    text = report(model_path, frame)
    for rank, component in enumerate(clearsum.load(model_path).describe()["components"], start=1):
        assert re.search(rf"\d\. {component['name']}", text), rank
    for part in (
        "Holds",
        "Loss against size",
        "missing",
        "-9",
        "Calibration",
        "By region",
        "stable",
    ):
        assert part in text
    assert "FAILS" not in text


def test_a_log_link_is_shown_as_relativities(report, claims_path):
    text = report(claims_path, claims_frame(3000))
    assert "relativity" in text and re.search(r"actual over expected\s*1\s", text)


def test_a_joint_lattice_is_drawn(report):
    assert "income & debt & region" in report(STORED / "joint_with_levels.onnx")


def test_data_without_outcomes_still_shows_drift(report, model_folder, frame):
    text = report(model_folder / "binary.onnx", frame.drop(columns="approved"))
    assert "only drift is shown" in text and "Calibration" not in text


def test_users_text_stays_text_in_a_report_and_a_notebook(cli, page, marked_up, tmp_path):
    path, data, markup = marked_up
    cli("report", path, "--data", data, "--out", tmp_path / "report.html")
    model = clearsum.load(path)
    report = (tmp_path / "report.html").read_text()
    for html in (report, model._repr_html_()):
        page.set_content(html)
        assert_readable(page)
        assert markup in page.locator("body").text_content()
        assert page.locator("img, b, script").count() == 0
