import re
import subprocess
import sys

import pytest


def test_the_document_describes_each_models_real_inputs(guarded):
    operation = guarded.get("/docs.json").json()["paths"]["/predict"]["post"]
    requests = operation["requestBody"]["content"]["application/json"]["schema"]["anyOf"]
    binary, claims = (each["properties"]["records"]["items"]["properties"] for each in requests)
    assert set(binary) == {"income", "debt", "months", "region", "owner"}
    assert set(binary["region"]["anyOf"][0]["enum"]) == {"north", "south", "east"}
    assert claims["years"]["exclusiveMinimum"] == 0
    assert {"401", "413", "422", "429", "503"} <= set(operation["responses"])


def test_the_document_holds_the_schemas_that_it_refers_to_and_no_others(client):
    reply = client.get("/docs.json")
    used = set(re.findall(r'"\$ref":"#/components/schemas/(\w+)"', reply.text))
    assert used == set(reply.json()["components"]["schemas"])
    assert "ErrorReply" in used and "HTTPValidationError" not in used


def test_the_document_asks_for_a_key_only_where_keys_are_set(client, guarded):
    for server, security in ((client, None), (guarded, [{"key": []}])):
        paths = server.get("/docs.json").json()["paths"]
        assert paths["/predict"]["post"].get("security") == security
        assert "security" not in paths["/readyz"]["get"]


@pytest.mark.parametrize("path", ["/predict", "/v2/models/{name}/infer"])
def test_the_examples_work(guarded, path):
    body = guarded.get("/docs.json").json()["paths"][path]["post"]["requestBody"]
    examples = body["content"]["application/json"]["examples"]
    assert set(examples) == {"binary", "claims"}
    for name, example in examples.items():
        assert guarded.post(path.format(name=name), json=example["value"]).status_code == 200


def test_schemathesis_finds_no_server_error_and_no_mismatch(real_client, tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_headers_conformance,response_schema_conformance,unsupported_method"
    )
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{real_client.base_url}/docs.json"]
    command += ["--seed=0", "--max-examples=15", "--generation-database=none", "--checks", checks]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    for job in real_client.get("/jobs").json()["jobs"]:
        real_client.delete(f"/jobs/{job['id']}")
    assert result.returncode == 0 and "passed" in result.stdout, result.stdout + result.stderr
