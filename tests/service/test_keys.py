import re
from types import SimpleNamespace

import pytest
from starlette.requests import Request

from clearsum import ClearsumError
from clearsum_service.failures import Failure
from clearsum_service.keys import Keys
from clearsum_service.settings import Settings
from clearsum_service.web.api import ROUTES
from clearsum_service.web.calls.access import check_access
from clearsum_service.worker import Worker
from support import refusal

PROBES = re.compile(r"/(livez|healthz|readyz|v2/health/\w+|v2/models/.+/ready)")


def as_auditor(client):
    return {"Authorization": f"Bearer {client.keys['auditor']}"}


def test_only_the_probes_answer_without_a_key(guarded):
    routes = [(method, each.path) for each in ROUTES for method in each.methods]
    assert {("GET", "/docs.json"), ("GET", "/schema.json"), ("POST", "/predict")} < set(routes)
    for method, path in [*routes, *(("HEAD", path) for method, path in routes if method == "GET")]:
        reply = guarded.request(
            method, re.sub("{.*?}", "binary", path), headers={"Authorization": ""}
        )
        assert (reply.status_code == 401) != bool(PROBES.fullmatch(path)), path


@pytest.mark.parametrize(
    "header", [b"Bearer", b"Bearer app-0123456789abcde", b"Basic !", b"\xff x"]
)
def test_a_wrong_key_is_refused(guarded, header):
    reply = guarded.get("/models", headers={"Authorization": header})
    assert refusal(reply) == (401, "invalid_key")


def test_predicting_and_reading_decisions_are_separate_rights(real_guarded, records):
    body = {"model": "binary", "records": records}
    decision = real_guarded.post("/predict", json=body).json()["results"][0]["decision_id"]
    for path in (f"/decisions/{decision}", f"/decision?id={decision}", "/decisions"):
        assert refusal(real_guarded.get(path)) == (403, "missing_right")
        assert (
            real_guarded.get(path, auth=("anyone", real_guarded.keys["auditor"])).status_code == 200
        )
    logged = real_guarded.get(f"/decisions/{decision}", headers=as_auditor(real_guarded)).json()
    assert logged["caller"] == "app"
    for path in ("/predict", "/", "/jobs", "/v2/models/binary/infer"):
        assert (
            real_guarded.post(path, json=body, headers=as_auditor(real_guarded)).status_code == 403
        )
    assert not any(key in real_guarded.output() for key in real_guarded.keys.values())


def test_a_job_belongs_to_the_key_that_made_it(guarded):
    job = guarded.post("/jobs?model=binary", content=b"a\n1\n").headers["Location"]
    other = {"Authorization": "Bearer other-0123456789abcd"}
    assert refusal(guarded.delete(job, headers=other)) == (404, "unknown_job")
    assert guarded.get("/jobs", headers=other).json() == {"jobs": []}
    assert guarded.delete(job).status_code == 204


def test_pages_of_other_sites_cannot_post(guarded):
    reply = guarded.post("/predict", json={}, headers={"Sec-Fetch-Site": "cross-site"})
    assert refusal(reply) == (403, "cross_site")


def test_a_wide_bind_with_no_keys_is_refused_before_any_port_opens(cli, model_folder):
    status, _, error = cli("serve", model_folder, "--host", "0.0.0.0")
    assert status == 2 and "--keys" in error and "--allow-no-keys" in error


def test_with_no_keys_each_connection_must_be_on_loopback_or_opted_out():
    def connect(address, **settings):
        request = Request({"type": "http", "method": "GET", "server": (address, 3000)})
        return check_access(
            SimpleNamespace(keys=None, settings=Settings(**settings)), request, "predict"
        )

    assert connect("::ffff:127.0.0.1") is connect("192.0.2.1", allow_no_keys=True) is None
    with pytest.raises(Failure, match="no_keys_set"):
        connect("192.0.2.1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "one or more callers"),
        ("secret", "TOML"),
        ('[a]\nkey = "secret"\nrights = []', "a.key: String should have at least 16"),
        (
            '[a]\nkey = "secret-0123456789"\nrights = ["all"]',
            "'predict', 'decisions' or 'outcomes'",
        ),
        (
            "".join(f'[{name}]\nkey = "secret-0123456789"\nrights = []\n' for name in "ab"),
            "own key",
        ),
    ],
)
def test_a_bad_file_of_keys_is_refused_without_showing_a_key(tmp_path, content, message):
    (tmp_path / "keys.toml").write_text(content)
    with pytest.raises(ClearsumError, match=message) as caught:
        Keys.read(tmp_path / "keys.toml")
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")


def test_a_worker_that_starts_after_the_file_changed_has_the_servers_keys(model_folder, tmp_path):
    path, folder = tmp_path / "keys.toml", tmp_path / "server"
    folder.mkdir()
    settings = Settings(models=model_folder / "binary.onnx", audit="off", keys=path)
    for content in ('[a]\nkey = "secret-0123456789"\nrights = []', "[half an edit"):
        path.write_text(content)
        assert Worker(settings, folder).keys.holder(b"secret-0123456789") == "a"
    assert not any(b"secret" in each.read_bytes() for each in folder.iterdir() if each.is_file())
