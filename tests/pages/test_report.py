"""Reports, comparisons and a model in a notebook, in headless Chromium."""

import re

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.display.numerals import amount
from example_models.renew import STORED
from support import claims_frame, finished

PHONE = {"width": 390, "height": 800}
INCOME = "年収（税込み・前年度の源泉徴収票に基づく金額）"  # noqa: RUF001
JOBS = tuple(f"Self-employed, {each} than 2 years in business" for each in ("less", "more"))
YEARS = tuple(range(2015, 2024))

# Draws each chart, and lists its labels that touch another or leave it. Slanted labels have boxes
# far larger than their ink, so they are only held to the edges.
FIND_COLLISIONS = """async () => {
    const found = [];
    for (const chart of document.querySelectorAll(".chart")) {
        chart.scrollIntoView();
        while (chart.querySelector("svg")?.clientWidth !== chart.clientWidth)
            await new Promise(requestAnimationFrame);
        const edge = chart.getBoundingClientRect();
        const labels = [...chart.querySelectorAll("text")].map(text => ({
            text: text.textContent,
            box: text.getBoundingClientRect(),
            isSlanted: /rotate\\(45/.test(text.getAttribute("transform")),
        })).filter(({box}) => box.width);
        const shared = (a, b) => Math.min(
            Math.min(a.right, b.right) - Math.max(a.left, b.left),
            Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top));
        found.push(...labels.filter(({box, isSlanted}, place) =>
            box.left < edge.left - 2 || box.right > edge.right + 2
            || box.top < edge.top - 2 || box.bottom > edge.bottom + 2
            || labels.slice(0, place).some(
                other => !isSlanted && !other.isSlanted && shared(box, other.box) > 3)
        ).map(label => `${chart.previousElementSibling?.textContent}: ${label.text}`));
    }
    return found;
}"""


def assert_readable(page):
    assert page.evaluate(FIND_COLLISIONS) == []
    assert page.locator(".chart text").count() > 3
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def show(cli, page, tmp_path):
    """Run a command that writes a page, and open that."""

    def run(*arguments):
        assert cli(*arguments, "--out", tmp_path / "page.html")[0] == 0
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return run


def test_a_joint_lattice_is_drawn(show):
    page = show("report", STORED / "joint_with_levels.onnx")
    assert_readable(page)
    assert page.locator("figure", has_text="income & debt & region").locator("image").count() == 3


def test_users_text_stays_text_in_a_report(show, marked_up):
    path, data, markup = marked_up
    page = show("report", path, "--data", data, "--protected", "region")
    assert_readable(page)
    assert page.locator("img, b, .chart a").count() == 0
    drawn = page.locator(".chart text").all_text_contents()
    assert markup.replace(" ", "") in [each.replace(" ", "") for each in drawn]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Years, a skewed number with a Japanese name, long levels, 60 levels, and large effects."""
    incomes = (*np.linspace(1e6, 9e6, 41).tolist(), 5e8)
    features = (
        NumericFeature(name="year", knots=YEARS, pair_knots=YEARS),
        NumericFeature(name=INCOME, knots=incomes, pair_knots=incomes[::41], special=(-9,)),
        CategoricalFeature(name="job", levels=JOBS, pair_levels=2),
        CategoricalFeature(
            name="shop", levels=tuple(f"Café {n}" for n in range(60)), pair_levels=2
        ),
    )
    components, random = ((0,), (1,), (2,), (3,), (0, 2)), np.random.default_rng(0)
    tables = tuple(
        4e7 * random.normal(size=[*(features[each].axis(len(own)).size for each in own), 1])
        for own in components
    )
    errors = {(2,): np.full(tables[2].shape, 1e6)}
    file = finished(Formula(features, components, tables, np.zeros(1)), standard_errors=errors)
    path = tmp_path_factory.mktemp("awkward") / "awkward.onnx"
    clearsum.Model(file, "awkward").export(path)
    return path


def drawn(page, title):
    """Scroll to the chart of that title, and wait for it."""
    caption = page.locator("figcaption", has_text=re.compile(rf"^\d+\. {title} $"))
    figure = page.locator("figure", has=caption)
    figure.scroll_into_view_if_needed()
    figure.locator(".point, .js-line").first.wait_for(state="attached")
    return figure


def middle_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_awkward_names_and_numbers_read_on_a_desk_and_on_a_phone(show, awkward):
    page = show("report", awkward)
    assert_readable(page)
    assert drawn(page, "year").locator(".xtick").all_text_contents() == list(map(str, YEARS))
    labels = page.locator(".ytick").all_text_contents()
    assert {f"Café {each}" for each in range(60)} <= set(labels)
    assert not re.search(r"\de[-−+]?\d", " ".join(page.locator(".chart text").all_text_contents()))
    page.set_viewport_size(PHONE)
    assert_readable(page)


def test_a_reader_hovers_zooms_and_finds_by_typing(show, awkward):
    page = show("report", awkward)
    job, row = drawn(page, "job"), clearsum.load(awkward).table("job").to_pylist()[0]
    page.mouse.move(*middle_of(job.locator(".point").first))
    job.locator(".hovertext").wait_for()
    assert " ".join(job.locator(".hovertext .line").all_text_contents()).startswith(
        f"job: {row['job']} effect on y: {amount(row['contribution'])} "
        f"95% interval: {amount(row['lower'])} to {amount(row['upper'])} share: 25.0%"
    )

    year = drawn(page, "year")
    x, y = middle_of(year.locator(".nsewdrag").first)
    page.mouse.move(x - 60, y)
    page.mouse.down()
    page.mouse.move(x + 60, y, steps=4)
    page.mouse.up()
    expect(year.locator(".xtick")).to_have_text(["2018", "2019", "2020"])
    page.mouse.dblclick(x, y, delay=30)
    expect(year.locator(".xtick")).to_have_count(len(YEARS))

    captions = page.locator("figcaption:visible")
    everything = captions.count()
    for typed, title in (("CAFE 59", "shop (2 of 2)"), ("年収", INCOME)):
        page.keyboard.type(f"/{typed}")
        expect(captions).to_contain_text([title])
        assert captions.count() == 1 and page.locator("#summary").is_hidden()
        page.locator("figure:visible .xtick").first.wait_for()
        page.keyboard.press("Escape")
        page.keyboard.press("Tab")
        assert captions.count() == everything
    page.keyboard.type("/nowhere")
    assert page.get_by_role("status").inner_text() == "Nothing has that name"


def test_print_has_every_chart_whatever_was_scrolled_to_or_searched_for(show, awkward):
    page = show("report", awkward)
    page.keyboard.type("/job")
    count = page.locator(".chart").count()
    assert page.locator(".chart.js-plotly-plot").count() < count
    page.evaluate("""addEventListener("beforeprint", () => window.printed = [
        ...document.querySelectorAll(".chart")
    ].map(each => each.checkVisibility() && each.querySelector(".point, .js-line, image") !== null))
    """)
    page.pdf()
    assert page.evaluate("printed") == [True] * count


def test_a_comparison_reads_on_a_phone(show, claims_path, tmp_path):
    rows = claims_frame(3000)
    rows.to_parquet(tmp_path / "rows.parquet")
    clearsum.band(clearsum.load(claims_path), rows).export(tmp_path / "tariff.onnx")
    page = show(
        "compare", claims_path, tmp_path / "tariff.onnx", "--data", tmp_path / "rows.parquet"
    )
    page.set_viewport_size(PHONE)
    assert_readable(page)


def test_a_real_notebook_shows_a_model_and_a_plot_with_no_script(page, marked_up):
    path, _, markup = marked_up
    cells = f"import clearsum; model = clearsum.load({str(path)!r}); model", "model.plot('region')"
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    (model,), (plot,) = (each.outputs for each in NotebookClient(notebook).execute().cells)
    page.set_content(model.data["text/html"] + plot.data["image/svg+xml"])
    assert page.locator("figure svg").count() > 3 and page.locator("img, b, script").count() == 0
    for part in (".clearsum", "body > svg"):
        assert markup.replace(" ", "") in "".join(page.locator(part).text_content().split())
