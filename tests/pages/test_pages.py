"""The service's pages in headless Chromium, worked with real keystrokes."""

import re
import shutil
import uuid

import pytest
from playwright.sync_api import expect

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.format.model_file import write_model_file
from clearsum_service.web.inputs.records import example_record
from support import PAGE_KEY, ROOT, random_model, server

PHONE = {"width": 360, "height": 640}
APPLICANT = {
    "income": "$18,500",
    "debt_ratio": "52%",
    "utilisation": "8",
    "months_since_late": "-9",
    "purpose": "car",
}
JOBS = [
    f"Self-employed, {word} than {years} years" for word in ("less", "more") for years in range(30)
]


def wide_model():
    """As large as an ordinary credit model: 23 long names and 50 components, with 60 levels."""
    knots = (2015.0, 2023.0)
    names = [f"NumRevolvingTradesWBalance{place}" for place in range(21)]
    features = [
        *(NumericFeature(name=name, knots=knots, pair_knots=knots) for name in names),
        NumericFeature(name="延床面積\n(平方メートル) 5%", knots=knots, pair_knots=knots),
        CategoricalFeature(name="occupation", levels=tuple(JOBS), pair_levels=2),
    ]
    pairs = [(a, b) for a in range(3) for b in range(3, 12)]
    return random_model(features, [*((place,) for place in range(23)), *pairs])


@pytest.fixture(scope="module")
def site(marked_up, model_folder, claims_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    loans = ROOT / "exported_models" / "loans.onnx"
    for model in (marked_up[0], model_folder / "multiclass.onnx", claims_path, loans):
        shutil.copy(model, folder)
    write_model_file(wide_model(), folder / "wide.onnx")
    (folder / "keys.toml").write_text(
        f'[me]\nkey = "{PAGE_KEY}"\nrights = ["predict", "decisions"]'
    )
    with server(folder, "--keys", folder / "keys.toml") as client:
        client.headers["Authorization"] = f"Bearer {PAGE_KEY}"
        client.folder = folder
        yield client


def open_form(page, site, model, example=False):
    """Return a reference that no other decision has, which is typed in."""
    page.goto(str(site.base_url))
    page.get_by_role("link", name=f"Form of {model}").click()
    if example:
        page.get_by_role("link", name="Fill in an example").click()
    retype(page, "Your reference", reference := uuid.uuid4().hex[:8])
    return reference


def retype(page, label, text):
    page.get_by_label(label, exact=True).focus()
    page.keyboard.press("Control+a")
    page.keyboard.type(text)


def press(page, name):
    with page.expect_event("load"):
        page.get_by_role("button", name=name).first.click()


def logged(site, reference):
    return site.get("/decisions", params={"reference": reference}).json()["decisions"]


def fits(page):
    """Nothing is wider than the screen, and no cell is crushed into a column of letters."""
    return page.evaluate(
        """() => document.documentElement.scrollWidth <= innerWidth
        && [...document.querySelectorAll("th, td")].every(
            cell => cell.innerText.length < 8 || cell.offsetWidth === 0 || cell.offsetWidth > 45)"""
    )


def test_an_applicant_is_entered_and_decided_by_keyboard_alone(page, site):
    page.goto(f"{site.base_url}/?model=loans")
    fields = page.locator("#decide .field :is(input, select)")
    assert {each.input_value() for each in fields.all()} == {""}
    expect(page.get_by_label("months_since_late")).to_have_accessible_description(
        re.compile("-9: No bureau record")
    )
    page.get_by_label("Your reference").focus()
    for text in ("by keyboard", *APPLICANT.values(), ""):
        page.keyboard.type(text)
        if text == "-9":
            page.keyboard.press("ArrowDown")
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Decision for by keyboard")

    (decision,) = logged(site, "by keyboard")
    assert list(decision["received"].values()) == [18500, 0.52, 8, -9, "car", None]
    assert page.url.endswith(f"/decision?id={decision['decision_id']}")
    expect(page.locator("#verdict")).to_contain_text("Predicted outcome: default")
    expect(page.locator("main")).to_contain_text("has_savings is missing")
    edge = clearsum.load(site.folder / "loans.onnx").metadata.features[2].knots[-1]
    expect(page.locator("#inputs")).to_contain_text(f"8 used as {edge}")

    press(page, "Try it")
    expect(page.locator("#after")).to_contain_text("Predicted outcome: repaid")
    expect(page.locator("main")).to_contain_text("This is a what-if, not a decision")
    assert len(logged(site, "by keyboard")) == 1


def test_a_bad_value_is_marked_at_its_field_and_on_a_phones_screen(page, site):
    page.set_viewport_size(PHONE)
    reference = open_form(page, site, "wide", example=True)
    label = "NumRevolvingTradesWBalance20"
    for typed in ("0,5", "31k", "1,234"):
        retype(page, label, typed)
        with page.expect_event("load"):
            page.keyboard.press("Enter")
        field = page.get_by_label(label)
        expect(field).to_be_focused()
        expect(field).to_have_accessible_description(re.compile(f"'{typed}'"))
        assert (field.input_value(), field.get_attribute("aria-invalid")) == (typed, "true")
        expect(page.locator(".field:has([aria-invalid])")).to_be_in_viewport(ratio=1)
        assert fits(page)
    assert logged(site, reference) == []


def test_a_form_is_decided_once_whatever_is_clicked_reloaded_or_gone_back_to(page, site):
    reference = open_form(page, site, "claims", example=True)
    page.get_by_role("button", name="Decide").dblclick()
    page.wait_for_url("**/decision?id=*")
    first = page.url
    page.reload()
    for _ in range(2):
        page.go_back()
        page.reload()
        expect(page.get_by_label("Your reference")).to_have_value(reference)
        press(page, "Decide")
        assert page.url == first

    page.go_back()
    retype(page, "years", "0.25")
    press(page, "Decide")
    expect(page.get_by_role("alert")).to_contain_text("decided already, with other values")
    assert len(logged(site, reference)) == 1
    press(page, "Decide")
    assert [each["received"]["years"] for each in logged(site, reference)] == [1, 0.25]


def test_clearing_the_form_leaves_nothing_of_the_last_applicant(page, site):
    open_form(page, site, "claims")
    retype(page, "age", "33")
    ticket = page.locator("[name=ticket]").input_value()
    with page.expect_event("load"):
        page.get_by_role("link", name="Clear the form").click()
    page.reload()
    assert {each.input_value() for each in page.locator("#decide .field input").all()} == {""}
    assert page.locator("[name=ticket]").input_value() != ticket


def test_a_typed_level_that_the_model_lacks_must_be_confirmed(page, site):
    reference = open_form(page, site, "wide", example=True)
    assert page.locator("#decide datalist option").count() == len(JOBS)
    retype(page, "occupation", "Self-employed, less than 7 yaers")
    assert page.get_by_label("occupation").evaluate("own => own.scrollWidth <= own.clientWidth")
    press(page, "Decide")
    expect(page.locator(".problem")).to_contain_text("mean 'Self-employed, less than 7 years'?")
    page.get_by_label("Use it as an unseen level").check()
    press(page, "Decide")
    (decision,) = logged(site, reference)
    assert decision["received"]["occupation"].endswith("yaers")
    expect(page.locator(".unusual")).to_contain_text("a level that training never saw")


@pytest.mark.parametrize("model", ["<b> #1", "multiclass", "claims"])
def test_a_decision_is_found_again_and_changed_in_a_what_if(page, site, model):
    page.set_viewport_size(PHONE)
    reference = open_form(page, site, model, example=True)
    press(page, "Decide")
    address, text = page.url, page.locator("main").inner_text()
    assert fits(page) and page.locator("img, b, script").count() == 0

    for asked in (f" {address[-36:].upper()} ", reference):
        page.get_by_role("link", name="Find decisions").click()
        retype(page, "Id or reference", asked)
        press(page, "Find")
    assert fits(page)
    page.locator("table a").click()
    expect(page.locator("main")).to_have_text(text, use_inner_text=True)

    page.get_by_role("link", name="What if").click()
    page.locator(".field input").first.fill("25")
    press(page, "Compare")
    expect(page.locator("#moved .waterfall")).to_contain_text("→")
    assert fits(page) and page.locator("img, b, script").count() == 0
    press(page, "Copy to a new form")
    assert page.locator(".field input").nth(1).input_value() == "25"
    assert len(logged(site, reference)) == 1


def test_an_ordinary_decision_prints_whole_on_two_pages(page, site):
    record = example_record(clearsum.load(site.folder / "wide.onnx"))
    record |= dict.fromkeys(list(record)[:3]) | dict.fromkeys(list(record)[3:6], 1925)
    body = {"model": "wide", "records": [record]}
    (result,) = site.post("/predict", json=body).json()["results"]
    page.goto(f"{site.base_url}/decision?id={result['decision_id']}")
    assert page.locator(".waterfall tbody tr").count() == 50 + 2
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 2
    page.emulate_media(media="print")
    assert not page.locator("nav").is_visible()


def test_the_first_page_leads_to_a_report(page, site):
    page.goto(str(site.base_url))
    page.get_by_role("link", name="Report of <b> #1").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("<b> #1")
    # The service's content security policy must let the script draw, heat maps included.
    for mark in (".js-line", "image"):
        figure = page.locator("#components figure", has_text="&" if mark == "image" else "months")
        figure.first.scroll_into_view_if_needed()
        figure.locator(mark).first.wait_for(state="attached")
    assert page.locator("[data-title='Zoom in']").count() > 0
    assert page.locator("[data-title^='Download']").count() == 0  # The policy would block it.


def test_the_inference_example_and_the_models_name_change_together(page, site):
    page.goto(str(site.base_url))
    page.get_by_role("link", name="API docs").click()
    operation = page.locator(".opblock", has=page.locator('[data-path$="{version}/infer"]'))
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    lists = operation.locator(".examples-select select"), operation.locator("td select").first
    for chosen, model in zip(lists, ("claims", "loans"), strict=True):
        chosen.select_option(model)
        for each in lists:
            expect(each).to_have_value(model)
        with page.expect_response(re.compile(f"/v2/models/{model}/versions/")) as reply:
            operation.get_by_role("button", name="Execute").click()
        assert reply.value.status == 200
