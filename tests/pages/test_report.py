"""Reports, comparisons and a model in a notebook, in headless Chromium."""

import pytest

import clearsum
from example_models.renew import STORED

PHONE = {"width": 390, "height": 800}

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


def test_users_text_stays_text_in_a_notebook(page, marked_up):
    page.set_content(clearsum.load(marked_up[0])._repr_html_())
    assert_readable(page)
    assert marked_up[2] in page.locator("body").text_content()
    assert page.locator("img, b").count() == 0
