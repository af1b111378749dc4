import json
import os
import re
import shutil
import subprocess

import httpx
import pytest

import clearsum
from clearsum_service.monitoring import monitor
from clearsum_service.monitoring.tallies import Tallies
from support import ROOT, as_records, metric, mixed_frame, server, wait_until

RULES = ROOT / "deploy" / "alerts.yml"


@pytest.fixture(scope="module")
def rows():
    drifted = mixed_frame(600, seed=1)
    drifted.loc[:6, "region"] = "secret-level"
    return drifted.assign(income=drifted.income + 1)


@pytest.fixture(scope="module")
def watched(model_folder, rows):
    """Two workers, both of which have scored some of `rows`."""
    with server(model_folder / "binary.onnx", "--workers=2", "--audit=audit") as client:
        url = f"{client.base_url}/predict"
        for first in range(0, len(rows), 10):  # A new connection, for either worker to accept.
            body = {"records": as_records(rows[first : first + 10])}
            httpx.post(url, json=body, trust_env=False).raise_for_status()
            if first == 400:
                assert wait_until(lambda: metric(client, "clearsum_drift_rows") == 410, 20)
                client.with_few_rows = client.get("/metrics").text
        client.get("/secret-path")
        assert wait_until(lambda: metric(client, "clearsum_drift_rows") == len(rows), 20)
        yield client


def test_counts_add_up_over_workers(watched, rows, model_folder):
    for name in ("predictions_total", "log_records_total", "score_count"):
        assert metric(watched, f"clearsum_{name}") == len(rows)
    assert metric(watched, "clearsum_requests_total", route="/predict", status="200") == 60
    assert metric(watched, "clearsum_request_duration_seconds_count", route="/predict") == 60
    assert metric(watched, "clearsum_errors_total", code="not_found") == 1
    flags = [
        each
        for row in clearsum.load(model_folder / "binary.onnx").explain(rows).flags
        for each in row
    ]
    for feature, kind in (("debt", "missing"), ("region", "unseen"), ("income", "out_of_range")):
        labels = {"feature": feature, "kind": kind}
        assert metric(watched, "clearsum_flags_total", **labels) == flags.count(labels) > 0


def test_labels_hold_nothing_that_a_caller_sent(watched):
    assert "secret" not in watched.get("/metrics").text + watched.output()


def test_live_drift_equals_the_commands(watched, rows, cli, model_folder, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    drifts = json.loads(
        cli("drift", model_folder / "binary.onnx", tmp_path / "rows.csv", "--json")[1]
    )
    assert len(drifts) == 6
    for each in drifts:
        live = metric(watched, "clearsum_drift_psi", of=each["of"], name=each["name"])
        assert live == pytest.approx(each["psi"])
    assert "clearsum_drift_psi{" not in watched.with_few_rows


def test_old_rows_leave_the_window(model_folder, frame, monkeypatch, tmp_path):
    model = clearsum.load(model_folder / "binary.onnx")
    watch = monitor._Watch(model, 60, Tallies(tmp_path))
    kept = []
    for now, count in ((0, 10), (50, 5), (61, 1), (200, 2)):
        monkeypatch.setattr(monitor.time, "monotonic", lambda now=now: now)
        watch.add(model.encode(frame[:count]), model.explain(frame[:count]).score)
        watch.publish()
        kept.append(watch._tally.window.sum() / (len(model.features) + 1))
    assert kept == [10, 15, 6, 2]


def test_the_alerts_use_metrics_that_the_server_has(watched):
    used = set(re.findall(r"clearsum_\w+", RULES.read_text()))
    assert used <= set(re.findall(r"clearsum_\w+", watched.get("/metrics").text))


def test_promtool_accepts_the_alerts_and_the_metrics(watched):
    if not (shutil.which("promtool") or os.environ.get("CLEARSUM_TEST_EVERYTHING")):
        pytest.skip("needs promtool")
    for arguments, text in (
        (["check", "rules", RULES], None),
        (["test", "rules", ROOT / "tests" / "service" / "alerts_test.yml"], None),
        (["check", "metrics"], watched.get("/metrics").text),
    ):
        result = subprocess.run(
            ["promtool", *arguments], input=text, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
