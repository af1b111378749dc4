import gzip
import hashlib
import io
import shutil

import numpy as np
import pandas as pd
import psutil
import pytest

import clearsum
from support import metric, refusal, server, wait_until


def submit(client, rows, **options):
    reply = client.post("/jobs", params=options, content=rows.to_csv(index=False))
    assert reply.status_code == 202, reply.text
    return reply.headers["Location"]


def reaches(client, job, *statuses):
    assert wait_until(lambda: client.get(job).json()["status"] in statuses), client.get(job).text
    return client.get(job).json()


def runners(client):
    children = psutil.Process(client.process.pid).children(recursive=True)
    return [each for each in children if "clearsum_service.jobs.runner" in each.cmdline()]


def test_a_job_from_upload_to_download(client, frame, model_folder):
    rows = frame.astype({"income": object})
    rows.loc[3, "income"] = "abc"
    options = {"output": "parquet", "contributions": True, "rejects": True, "keep": "grade"}
    job = submit(client, rows, model="binary", **options)
    state = reaches(client, job, "succeeded", "failed")
    assert (state["status"], state["progress"], state["rows"]["rejected"]) == ("succeeded", 1, 1)

    content = client.get(f"{job}/result").content
    result, good = pd.read_parquet(io.BytesIO(content)), frame.drop(index=3)
    local = clearsum.load(model_folder / "binary.onnx").explain(good)
    np.testing.assert_array_equal(result.filter(like="contribution:"), local.contributions)
    assert result.grade.tolist() == good.grade.tolist()
    assert pd.read_parquet(io.BytesIO(client.get(f"{job}/rejects").content)).row.tolist() == [4]
    output = client.get(f"{job}/receipt").json()["output"]
    assert output == {"file": "result.parquet", "sha256": hashlib.sha256(content).hexdigest()}
    assert client.delete(job).status_code == 204
    assert refusal(client.get(f"{job}/result")) == (404, "unknown_job")


def test_a_compressed_upload_is_scored_within_the_limit(model_folder, frame, tmp_path):
    small, large = (
        gzip.compress(rows.to_csv().encode()) for rows in (frame[:5], frame[:1].loc[[0] * 9000])
    )
    model = model_folder / "binary.onnx"
    with server(model, "--jobs", tmp_path, CLEARSUM_MAX_UPLOAD_BYTES=50_000) as client:
        jobs = [client.post("/jobs", content=each).headers["Location"] for each in (small, large)]
        scored, refused = (reaches(client, job, "succeeded", "failed") for job in jobs)
    assert scored["rows"]["scored"] == 5 and "limit of 50,000 bytes" in refused["error"]["message"]


def test_a_job_that_is_deleted_at_once_still_counts_by_its_outcome(real_client, frame):
    def ended(status):
        return metric(real_client, "clearsum_jobs_total", status=status)

    before = ended("failed"), ended("cancelled")
    job = real_client.post("/jobs?model=binary", content=frame.to_parquet()).headers["Location"]
    assert "input=parquet" in reaches(real_client, job, "failed")["error"]["message"]
    real_client.delete(job)
    assert wait_until(
        lambda: (ended("failed"), ended("cancelled")) == (before[0] + 1, before[1]), 20
    )


def test_a_librarys_warning_does_not_put_an_input_in_the_servers_log(real_client, frame):
    with pd.ExcelWriter(content := io.BytesIO()) as book:
        frame[:2].assign(ssn=123456789).to_excel(book, index=False)
        book.sheets["Sheet1"]["I2"].number_format = "yyyy-mm-dd"
    reply = real_client.post("/jobs?model=binary&input=xlsx", content=content.getvalue())
    assert reaches(real_client, reply.headers["Location"], "succeeded", "failed")["error"] is None
    assert "123456789" not in real_client.output()


def test_a_bad_row_fails_the_job_and_is_named(client, frame):
    job = submit(client, frame[:5].assign(debt=[1, 2, "x", 4, 5]), model="binary")
    message = reaches(client, job, "succeeded", "failed")["error"]["message"]
    assert "row 3" in message and "'debt'" in message and "/" not in message
    assert refusal(client.get(f"{job}/result")) == (409, "no_result")


@pytest.mark.parametrize("query", ["path=data.csv", "output=../out", "input=csv&input=xlsx"])
def test_a_caller_names_no_path(client, query):
    reply = client.post(f"/jobs?model=binary&{query}", content=b"a\n1\n")
    assert refusal(reply) == (422, "invalid_request")


def test_jobs_can_be_cancelled_survive_a_restart_and_expire(model_folder, frame, records, tmp_path):
    model, jobs = shutil.copy(model_folder / "binary.onnx", tmp_path), tmp_path / "jobs"
    many = pd.concat([frame] * 20)
    with server(model, "--jobs", jobs) as client:
        cancelled, kept = submit(client, pd.concat([many] * 10), reasons=True), submit(client, many)
        reaches(client, cancelled, "running")
        (runner,) = runners(client)
        assert runner.nice() == 19
        assert client.post("/predict", json={"records": records}).is_success
        assert client.delete(cancelled).status_code == 204
        runner.wait(30)
        assert wait_until(lambda: runners(client))
        assert client.get(kept).json()["status"] != "succeeded"

    shutil.copy(model_folder / "regression.onnx", model)  # The job keeps the model that it had.
    with server(model, "--jobs", jobs, CLEARSUM_JOB_HOURS=3 / 3600) as client:
        assert reaches(client, kept, "succeeded", "failed")["expires"]
        result = pd.read_csv(io.BytesIO(client.get(f"{kept}/result").content))
        assert len(result) == len(many) and set(result.prediction) == {"yes", "No"}
        assert wait_until(lambda: not any(each.is_dir() for each in jobs.iterdir()), 30)
        assert refusal(client.get(kept)) == (404, "unknown_job")
