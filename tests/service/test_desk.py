"""What the pages decide, log and offer. tests/pages has what needs a browser."""

import html
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest

import clearsum
from clearsum_service.audit.live_log import DecisionLog, _unavailable
from clearsum_service.monitoring.monitor import Monitor
from clearsum_service.web.calls import pages
from clearsum_service.web.desk import results, search
from clearsum_service.web.inputs.records import example_record
from support import ROOT, app_in_process, form_for, refusal, wait_until

LOANS = ROOT / "exported_models" / "loans.onnx"
FIXTURES = ROOT / "tests" / "fixtures"
RIGHTS = {
    "all": ["predict", "decisions", "outcomes"],
    "desk": ["predict"],
    "other": ["predict"],
    "auditor": ["decisions"],
    "collections": ["outcomes"],
}
DECLINED = {"income": 18500, "debt_ratio": 0.6, "utilisation": 0.9}
PERSON = {"Sec-Fetch-Mode": "navigate"}


def key(name):
    return {"Authorization": f"Bearer {name}-0123456789abcdef"}


def words(reply):
    """Return a page's text, with single spaces."""
    body = re.sub(r"</?(bdi|strong)>", "", reply.text.partition("<body>")[2])
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def fields_of(reply):
    found = re.findall(r'<input [^>]*name="([^"]*)" value="([^"]*)"', reply.text)
    chosen = r'<select [^>]*name="([^"]*)">(?:(?:(?!</select>).)*?value="([^"]*)" selected)?'
    found += re.findall(chosen, reply.text, re.DOTALL)
    return {html.unescape(name): html.unescape(text) for name, text in reversed(found)}


@pytest.fixture(scope="module")
def app(claims_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    for model in (LOANS, claims_path):
        shutil.copy(model, folder)
    for name in ("format-2/banded", "format-1/multiclass"):
        shutil.copy(FIXTURES / f"{name}.onnx", folder)
    tables = (
        f'[{name}]\nkey = "{name}-0123456789abcdef"\nrights = {own}' for name, own in RIGHTS.items()
    )
    (folder / "keys.toml").write_text("\n".join(tables))
    places = {"keys": folder / "keys.toml", "audit": str(folder / "log")}
    with app_in_process(folder, default="loans", **places) as client:
        client.headers.update(key("all"))
        client.folder = folder
        yield client


def filled(path=LOANS, reference="", **changes):
    model = clearsum.load(path)
    return form_for(model, example_record(model) | changes, reference=reference)


def decide(app, form, model="loans", by="all"):
    return app.post(f"/?model={model}", data=form, headers=key(by), follow_redirects=True)


def logged(app, **filters):
    return app.get("/decisions", params={"limit": 1000, **filters}).json()["decisions"]


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("income", " 31000 ", 31000),
        ("income", "$18,500", 18500),
        ("income", "1.234,50 €", 1234.5),
        ("income", "n/a", None),
        ("income", "31.0000", 31),
        ("debt_ratio", "1.234", 1.234),
        ("debt_ratio", "13.5%", 0.135),
        ("has_savings", "TRUE", True),
    ],
)
def test_a_field_is_read_as_a_files_cell_is(app, name, typed, value):
    decision = decide(app, filled(**{name: typed})).url.params["id"]
    assert app.get(f"/decisions/{decision}").json()["received"][name] == value


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        *((each, "could be misread") for each in ("0,5", "1,234", "1 234", "€1.234")),
        *((each, "is not a number") for each in ("31k", "abc", "1_0", "0x10", '"><b>')),
        ("31.000", "write either 31000 or 31.0000"),
        ("inf", "infinity is not allowed"),
        ("13.5%", "counts as hundredths"),
    ],
)
def test_a_doubtful_number_comes_back_as_typed_and_nothing_is_logged(app, typed, problem):
    form = filled(reference="doubtful", income=typed)
    reply = decide(app, form)
    assert reply.status_code == 422 and problem in words(reply) and "--decimal" not in reply.text
    assert fields_of(reply)["input:income"] == typed
    assert fields_of(reply)["ticket"] == form["ticket"]
    assert logged(app, reference="doubtful") == []


def test_every_problem_is_named_at_once(app, claims_path):
    reply = decide(app, filled(claims_path, "r" * 257, age="old", years="-1"), "claims")
    assert reply.text.count('aria-invalid="true"') == 3 and reply.text.count(" autofocus") == 1
    assert "years : an exposure must be above 0" in words(reply)


def test_a_form_with_no_feature_filled_in_is_not_decided(app, claims_path):
    reply = decide(app, filled(claims_path, "empty", age=" ", area=""), "claims")
    assert reply.status_code == 422 and "no feature has a value" in words(reply)
    assert logged(app, reference="empty") == []


def test_a_damaged_form_is_refused(app):
    form = filled()
    del form["input:income"]
    assert refusal(app.post("/", data=form)) == (422, "invalid_request")
    for body in (b"", b"id=%ff", b"id=1&id=2"):
        assert refusal(app.post("/", content=body)) == (422, "invalid_request")
    assert refusal(app.post("/", content=b"a" * (2**20 + 1))) == (413, "body_too_large")


@pytest.mark.parametrize("path", ["/", "/what-if", "/copy"])
def test_another_site_cannot_send_a_form(app, path):
    reply = app.post(path, data=filled(), headers={"Sec-Fetch-Site": "cross-site"})
    assert refusal(reply) == (403, "cross_site")


def test_copies_that_arrive_together_make_one_decision(app):
    form = filled(reference="together")
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda _: app.post("/", data=form), range(6)))
    (decision,) = logged(app, reference="together")
    address = f"decision?id={decision['decision_id']}"
    assert {(each.status_code, each.headers["Location"]) for each in replies} == {(303, address)}


def test_a_changed_form_needs_confirming_and_is_then_decided_once(app):
    form = filled(reference="changed")
    decide(app, form)
    for _ in range(2):
        asked = decide(app, form | {"input:income": "20000"})
        assert asked.status_code == 409
        decide(app, fields_of(asked) | {"id": form["id"]}).raise_for_status()
    incomes = [each["received"]["income"] for each in logged(app, reference="changed")]
    assert incomes == [form["input:income"], 20000]


def test_a_form_whose_reply_was_lost_is_kept_and_not_decided_twice(app, monkeypatch):
    append = DecisionLog.append

    async def commit_and_fail(*arguments):
        await append(*arguments)
        raise _unavailable("written")

    with monkeypatch.context() as patch:
        patch.setattr(DecisionLog, "append", commit_and_fail)
        failed = decide(app, filled(reference="lost"))
    assert failed.status_code == 503 and "will not be decided twice" in words(failed)
    again = {name: text for name, text in fields_of(failed).items() if name in filled()}
    assert "Decision for lost" in words(decide(app, again))
    assert len(logged(app, reference="lost")) == 1


def test_a_purged_decision_is_not_made_again_unasked(app, cli):
    form = filled(reference="to purge")
    address = decide(app, form, by="desk").url
    assert cli("audit", "purge", "--reference=to purge", "--audit", app.folder / "log")[0] == 0
    assert refusal(app.get(address, headers=key("desk"))) == (410, "decision_purged")
    reply = decide(app, form, by="desk")
    assert reply.status_code == 410 and fields_of(reply)["ticket"] != form["ticket"]


def test_a_ticket_opens_one_decision_to_its_own_key_without_what_happened(app):
    page = decide(app, filled(reference="ticket", **DECLINED), by="desk")
    assert page.url.path == "/result" and "What would change the prediction" in words(page)
    outcome = {"reference": "ticket", "outcome": "repaid"}
    assert app.post("/outcomes", json={"outcomes": [outcome]}).json()["recorded"] == 1
    assert app.get(page.url, headers=key("desk")).text == page.text
    assert app.get(f"/what-if?{page.url.query.decode()}", headers=key("desk")).is_success

    assert refusal(app.get(page.url, headers=key("other"))) == (404, "unknown_decision")
    (decision,) = logged(app, reference="ticket")
    by_id = app.get(f"/what-if?id={decision['decision_id']}", headers=key("desk"))
    assert refusal(by_id) == (403, "missing_right")
    body = {"records": [example_record(clearsum.load(LOANS))]}
    app.post("/predict", json=body, headers={"Idempotency-Key": "abc"}).raise_for_status()
    assert app.get("/result?ticket=abc").status_code == 404


@pytest.mark.parametrize("name", RIGHTS)
def test_every_link_and_form_that_a_key_is_offered_is_open_to_it(app, name):
    decided = decide(app, filled(**DECLINED), by=name if "predict" in RIGHTS[name] else "all")
    shown = [app.get(each, headers=key(name)) for each in ("/", decided.url, "/search")]
    text = "".join(each.text for each in shown if each.is_success)
    links = set(re.findall(r'(?:href|<form action)="(?!data:|report|metrics)([^"#]*)', text))
    posts = set(re.findall(r'method="post" action="([^"]*)', text))
    for link in [each for each in links if "decision?" not in each]:
        assert app.get(f"/{html.unescape(link)}", headers=key(name)).is_success, link
    assert bool(posts) == ("predict" in RIGHTS[name]) == ("What would change" in text)
    assert ("search" in links) == ("decisions" in RIGHTS[name])


@pytest.mark.parametrize("browser", [PERSON, {"Upgrade-Insecure-Requests": "1"}])
def test_a_person_with_no_key_is_told_what_to_do(app, browser):
    reply = app.get("/decisions/1", headers={"Authorization": "", **browser})
    assert reply.status_code == 401 and "The password is your key" in words(reply)
    assert "header" not in words(reply) and 'href="../"' in reply.text


def test_a_what_if_is_scored_by_the_model_and_neither_logged_nor_counted(app, monkeypatch):
    model = clearsum.load(LOANS)
    record = example_record(model) | DECLINED | {"purpose": "boat", "income": 1.234}
    (result,) = app.post("/predict", json={"records": [record]}).json()["results"]
    count, counted = len(logged(app)), []
    monkeypatch.setattr(Monitor, "observe", lambda *arguments: counted.append(arguments))
    address = f"/what-if?id={result['decision_id']}"
    form = fields_of(app.get(address))
    assert form["input:purpose"] == "boat" and "What moved" not in app.post(address, data=form).text

    text = words(app.post(address, data=form | {"input:utilisation": "10%"}))
    both = model.explain([record, record | {"utilisation": 0.1}])
    moves = dict(zip(both.components, both.contributions[1] - both.contributions[0], strict=True))
    assert f"utilisation 0.9 → 0.1 −{-moves['utilisation']:.3f}" in text
    assert f"is default is {both.probability[1]:.1%}" in text
    assert app.post(address, data=form | {"input:income": "31k"}).status_code == 422
    assert (len(logged(app)), counted) == (count, [])


def test_a_slow_search_for_recourse_does_not_hide_the_decision(app, monkeypatch):
    monkeypatch.setattr(results, "PAGE_RECOURSE_SECONDS", 0)
    text = words(decide(app, filled(**DECLINED)))
    assert "Predicted outcome: default" in text and "the search ran out of time" in text


def test_a_page_has_a_deadline(app, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SECONDS", 0)
    assert refusal(app.get("/")) == (503, "page_unavailable")


def test_decisions_are_found_by_day_and_model_in_pages(app, claims_path, monkeypatch):
    monkeypatch.setattr(search, "PAGE_DECISIONS", 2)
    body = {"records": [example_record(clearsum.load(claims_path))] * 5, "model": "claims"}
    app.post("/predict", json=body)
    decisions = logged(app, model="claims")
    first, last = (date.fromisoformat(decisions[end]["time"][:10]) for end in (0, -1))
    found, address = [], f"search?model=claims&first={first}&last={last}&text="
    while address:
        page = html.unescape(app.get(f"/{address}").text)
        found += re.findall(r'decision\?id=([^"]*)', page)
        address = "".join(re.findall(r'href="([^"]*)" rel="next"', page))
    assert found == [each["decision_id"] for each in decisions]

    for days in ({"last": first - timedelta(1)}, {"first": last + timedelta(1)}):
        assert "No decision matches" in words(app.get("/search", params=days))
    assert app.get("/search?last=9999-12-31").is_success
    for query in ("first=31/01/2026", "first=2026-02-01&last=2026-01-01"):
        reply = app.get(f"/search?{query}")
        assert reply.status_code == 422 and 'aria-invalid="true"' in reply.text


def test_a_reference_in_the_form_of_an_id_is_found_with_its_corrected_outcome(app):
    reference = "0b9f6c1e-52d7-4a3b-9e41-7c8d2f6a05b3"
    address = decide(app, filled(reference=reference)).url
    for outcome in ("repaid", "default"):
        body = {"outcomes": [{"reference": reference, "outcome": outcome}]}
        app.post("/outcomes", json=body, headers=key("collections"))
    assert "default (corrected)" in words(app.get("/search", params={"text": reference}))
    history = "What happened default, recorded .* by collections Earlier: repaid, recorded"
    assert re.search(history, words(app.get(address)))


def test_amounts_have_separators_and_levels_have_none(app):
    record = {"age": 10115, "area": 10115, "years": 1}
    body = {"model": "claims", "records": [record], "references": ["large"]}
    (result,) = app.post("/predict", json=body).json()["results"]
    app.post("/outcomes", json={"outcomes": [{"reference": "large", "outcome": 12000}]})
    text = words(app.get(f"/decision?id={result['decision_id']}"))
    assert "age 10,115 used as" in text and "area 10115 used as (unseen)" in text
    assert "What happened 12,000," in text and " 12,000" in words(app.get("/search?text=large"))


@pytest.mark.parametrize("name", ["loans", "claims", "banded", "multiclass"])
def test_a_forms_decision_is_that_of_predict_and_replays_and_exports(app, name, cli, tmp_path):
    path, log = app.folder / f"{name}.onnx", ("--audit", app.folder / "log")
    form = fields_of(app.get(f"/?model={name}&example=1"))
    form = {key: form[key] for key in filled(path)} | {"reference": f"replay {name}"}
    assert "e-308" not in decide(app, form, name).raise_for_status().text
    (decision,), model = logged(app, reference=f"replay {name}"), clearsum.load(path)
    body = {"model": name, "records": [example_record(model)]}
    assert decision["score"] == app.post("/predict", json=body).json()["results"][0]["score"]

    own = (*log, f"--reference=replay {name}")
    assert cli("audit", "replay", *own)[1].startswith("1 the same bit for bit")
    assert cli("audit", "export", *own, "--out", tmp_path / "rows.csv")[0] == 0
    assert cli("score", path, tmp_path / "rows.csv", "--out", tmp_path / "scores.jsonl")[0] == 0
    scores = decision["score"].values() if name == "multiclass" else [decision["score"]]
    assert all(repr(each) in (tmp_path / "scores.jsonl").read_text() for each in scores)


def test_a_model_that_is_replaced_keeps_its_decisions_and_crosses_no_fields(model_folder, tmp_path):
    served = shutil.copy(LOANS, tmp_path)
    decided, unsent = filled(reference="old", **DECLINED), filled(reference="new", income="123")
    with app_in_process(tmp_path) as app:
        address = decide(app, decided).url
        shutil.copy(model_folder / "binary.onnx", served)
        new = clearsum.load(served)
        assert wait_until(lambda: app.get("/models/loans").json()["id"] == new.id, 30)

        page = decide(app, decided)
        assert page.url == address and "no longer served" in words(page)
        changed = app.post(f"/what-if?{address.query.decode()}", data={"input:debt_ratio": "0"})
        assert "debt_ratio 0.6 → 0" in words(changed)

        reply = decide(app, unsent)
        assert reply.status_code == 422 and "The model was replaced" in words(reply)
        kept = {name: text for name, text in fields_of(reply).items() if text and ":" in name}
        assert kept == {"input:income": "123"} and fields_of(reply)["id"] == new.id
        assert len(logged(app)) == 1


def test_with_the_log_off_a_result_says_so_and_still_has_a_what_if():
    with app_in_process(LOANS, audit="off") as app:
        assert "Find decisions" not in app.get("/").text
        page = app.post("/", data=filled(**DECLINED)).raise_for_status()
        assert "this decision is not kept" in words(page)
        carried = {name: text for name, text in fields_of(page).items() if "input:" not in name}
        form = fields_of(app.post("/what-if?model=loans", data=carried))
        changed = app.post("/what-if?model=loans", data=form | {"input:income": "90000"})
        assert "income 18,500 → 90,000" in words(changed)
