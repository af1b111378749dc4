"""The service's pages and an explanation in a notebook, in headless Chromium."""

import re
import shutil

import pytest

import clearsum
from support import PAGE_KEY, server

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


def test_users_text_stays_text_in_a_notebook(page, marked_up):
    path, _, markup = marked_up
    model = clearsum.load(path)
    record = dict.fromkeys(model.features, 1) | {"region": markup}
    page.set_content(model.explain([record] * 5)._repr_html_())
    assert_readable(page)
    assert markup in page.locator("body").text_content()
    assert page.locator("img, b, script").count() == 0


@pytest.fixture(scope="module")
def site(marked_up, model_folder, claims_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for model in (marked_up[0], model_folder / "multiclass.onnx", claims_path):
        shutil.copy(model, folder)
    (folder / "keys.toml").write_text(
        f'[me]\nkey = "{PAGE_KEY}"\nrights = ["predict", "decisions"]'
    )
    with server(folder, "--keys", folder / "keys.toml") as client:
        yield str(client.base_url)


@pytest.fixture
def home(page, site):
    page.goto(site)
    return page


@pytest.mark.parametrize("row", [0, 1, 2])
def test_the_form_decides_and_the_decision_opens_from_the_log(home, row):
    home.get_by_role("link", name="Try it").nth(row).click()
    home.get_by_role("button", name="Predict").click()
    home.get_by_role("heading", name="Reasons").wait_for()
    assert_readable(home)
    assert home.locator("img, b, script").count() == 0
    decision, terms = (
        home.locator("code").first.inner_text(),
        home.locator("section").all_inner_texts(),
    )

    home.get_by_role("link", name="Models").click()
    home.get_by_label("Decision id").fill(f" {decision.upper()} ")
    home.get_by_role("button", name="Open").click()
    home.get_by_role("heading", name="Reasons").wait_for()
    assert home.locator("section").all_inner_texts() == terms
    home.emulate_media(media="print")
    assert not home.locator("nav").is_visible()


def test_a_bad_value_comes_back_in_the_form(home):
    home.get_by_role("link", name="Try it").nth(1).click()
    home.get_by_label("years").fill("-1")
    home.get_by_role("button", name="Predict").click()
    assert "years: an exposure must be above 0" in home.get_by_role("alert").inner_text()
    assert home.get_by_label("years").input_value() == "-1"
    for typed in ("0,5", "31k", "abc", "1_0"):
        with home.expect_navigation():
            home.get_by_label("years").fill(typed)
            home.get_by_label("years").press("Enter")
        field = home.get_by_label(re.compile(f"years.*'{typed}'", re.DOTALL))
        assert (field.input_value(), field.get_attribute("aria-invalid")) == (typed, "true")


def test_the_links_lead_to_a_report_and_to_the_api_docs(home):
    home.get_by_role("link", name="Report").first.click()
    assert home.get_by_role("heading", level=1).inner_text() == "<b> #1"
    home.go_back()
    home.get_by_role("link", name="API docs").click()
    assert home.get_by_text("Score records, with each score's breakdown").inner_text()
