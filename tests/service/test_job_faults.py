"""Jobs when their processes die, their files are damaged, or their folder hangs."""

import asyncio
import os
import signal
import socket
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import anyio
import psutil
import pytest

from clearsum.files.locks import try_lock
from clearsum_service import processes, reports
from clearsum_service.jobs import disk, queue, supervisor
from clearsum_service.jobs.job import Job, JobOptions, Order, State
from clearsum_service.jobs.queue import JobQueue
from clearsum_service.web.routes import jobs as job_routes
from support import app_in_process, refusal, server, wait_until


@pytest.fixture
def model(model_folder):
    return model_folder / "binary.onnx"


@pytest.fixture
def place(model, frame, tmp_path):
    """Put a job in the folder, as an upload would. A finished one has a result."""

    def make(is_finished=False):
        options = JobOptions()
        upload = asyncio.run(JobQueue(tmp_path, 99, 1).reserve(options))
        upload.write(frame[:3].to_csv(index=False).encode())
        identity = {"name": "binary", "id": "0", "link": "logit"}
        order = Order(owner=None, created=datetime.now(UTC), model=identity, options=options)
        upload.finish(model.read_bytes(), order)
        if is_finished:
            upload.job.file("result", options).write_text("score\n1\n")
            upload.job.update(State(status="succeeded", ended=datetime.now(UTC)))
        return upload.job

    return make


def ending(client, job):
    assert wait_until(lambda: client.get(f"/jobs/{job.id}").json()["ended"])
    return client.get(f"/jobs/{job.id}").json()


def child_given(argument):
    def find():
        for each in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if str(argument) in each.cmdline():
                    return each
        return None

    child = wait_until(find)
    assert child
    return child


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_job_whose_runner_keeps_dying_fails(model, place, tmp_path, monkeypatch, death):
    starts, run_module = [], supervisor.run_module

    async def run_and_die(*arguments):
        starts.append(arguments)
        running = asyncio.create_task(run_module(*arguments))
        (await asyncio.to_thread(child_given, job.folder)).send_signal(death)
        return await running

    monkeypatch.setattr(supervisor, "run_module", run_and_die)
    monkeypatch.setattr(supervisor, "EXIT_SECONDS", 0.01)
    monkeypatch.setattr(processes, "IDLE_CHILD_SECONDS", 0.3)
    job = place()
    for _ in range(5):  # Each round is a new server, which remembers nothing.
        asyncio.run(supervisor.Supervisor(JobQueue(tmp_path, 1, 1), "cpu").work())
    assert len(starts) == 3 and "died 3 times" in job.read_state().error.message
    assert not job.model.exists()


@pytest.mark.parametrize("is_for_all", [False, True])
def test_an_orderly_shutdown_is_no_crash(model, place, tmp_path, is_for_all):
    job = place()
    with app_in_process(model, jobs=tmp_path):
        runner = child_given(job.folder)
        runner.send_signal(signal.SIGTERM if is_for_all else signal.SIGSTOP)
        assert wait_until(lambda: has_ended(runner) or not is_for_all)
        assert job.count_starts() == 1
    assert wait_until(lambda: has_ended(runner) and job.count_starts() == 0, 30)
    assert not job.read_state().ended


@pytest.mark.parametrize("has_worker_died", [True, False])
def test_a_killed_server_counts_as_a_crash_and_takes_its_runner_along(
    model, place, tmp_path, has_worker_died
):
    doomed = place()
    doomed.record_start()
    doomed.record_start()
    with (
        try_lock(tmp_path / "runner.lock") as turn,
        server(model, "--jobs", tmp_path) as client,
        ExitStack() as stack,
    ):
        turn.close()
        runner = child_given(doomed.folder)
        runner.suspend()
        stack.callback(lambda: has_ended(runner) or runner.kill())
        upload = stack.enter_context(socket.create_connection(("127.0.0.1", client.base_url.port)))
        upload.sendall(b"POST /jobs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9\r\n\r\na")
        assert wait_until(lambda: len(list(tmp_path.glob("*/input.csv"))) == 2)
        parent = psutil.Process(client.process.pid)
        others = [each for each in (parent, *parent.children(recursive=True)) if each != runner]
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for each in others if has_worker_died else [parent]:
                each.send_signal(signal_number)
        assert wait_until(lambda: all(map(has_ended, others)))
        with suppress(psutil.NoSuchProcess):
            runner.resume()
        assert wait_until(lambda: has_ended(runner), 60)

    later = place()
    with app_in_process(model, jobs=tmp_path) as client:
        assert "died 3 times" in ending(client, doomed)["error"]["message"]
        assert ending(client, later)["status"] == "succeeded"
    # The upload that was cut off is gone too, long before its silence would show it.
    assert set(tmp_path.glob("*/")) == {doomed.folder, later.folder}


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "garbled": lambda path: path.write_bytes(b'\xff\0{"stat'),
    "of another shape": lambda path: path.write_text('{"ended": "2026-01-01T00:00:00"}'),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
}


def test_a_damaged_job_is_reported_and_harms_no_other(model, place, frame, tmp_path, caplog):
    def damaged(name, damage):
        damage((job := place(is_finished=True)).folder / name)
        return job

    no_state = [damaged("state.json", each) for each in DAMAGE.values()]
    no_order = [damaged("order.json", each) for each in (*DAMAGE.values(), os.remove)]
    no_result, sound = damaged("result.csv", os.remove), place(is_finished=True)
    (tmp_path / "clearsum-job.stray").touch()
    with app_in_process(model, jobs=tmp_path, max_queued_jobs=1) as client:
        listed = {each["id"]: each for each in client.get("/jobs").json()["jobs"]}
        assert set(listed) == {each.id for each in (*no_state, no_result, sound)}
        for job in no_state:
            state = client.get(f"/jobs/{job.id}").json()
            assert state == listed[job.id] and state["status"] == "failed" and state["expires"]
            assert state["error"]["code"] == "job_damaged"
            assert "state.json" in state["error"]["message"]
        for path in (*(each.id for each in no_order), f"{no_result.id}/result"):
            reply = client.get(f"/jobs/{path}")
            assert refusal(reply) == (410, "job_damaged") and str(tmp_path) not in reply.text
        assert client.get(f"/jobs/{sound.id}/result").text == "score\n1\n"
        new = client.post("/jobs", content=frame[:3].to_csv()).json()["id"]
        assert ending(client, Job(tmp_path / f"job.{new}"))["status"] == "succeeded"
        assert all(caplog.text.count(each.id) == 1 for each in (*no_state, *no_order))
        for job in (no_state[0], no_order[0]):
            assert client.delete(f"/jobs/{job.id}").status_code == 204 and not job.folder.exists()
    JobQueue(tmp_path, 1, hours_kept=1e-9).sweep()
    assert not list(tmp_path.glob("*/"))


def test_a_truncated_result_is_not_served(model, place, tmp_path):
    job = place()
    with app_in_process(model, jobs=tmp_path) as client:
        assert ending(client, job)["status"] == "succeeded"
        whole = client.get(f"/jobs/{job.id}/result").raise_for_status().content
        os.truncate(job.folder / "result.csv", whole.index(b"\n") + 1)
        assert refusal(client.get(f"/jobs/{job.id}/result")) == (410, "job_damaged")
        assert client.get(f"/jobs/{job.id}/receipt").is_success


def test_a_job_that_cannot_start_does_not_hold_up_the_next(model, place, tmp_path, monkeypatch):
    unwritable, no_input, record_start = place(), place(), Job.record_start

    def refuse_one(job):
        if job.id == unwritable.id:
            raise PermissionError
        record_start(job)

    monkeypatch.setattr(Job, "record_start", refuse_one)
    (no_input.folder / "input.csv").unlink()
    with app_in_process(model, jobs=tmp_path) as client:
        error = ending(client, no_input)["error"]
    assert error["code"] == "job_damaged" and "input.csv is missing" in error["message"]


def test_a_held_lock_of_the_queue_has_a_deadline(model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(queue, "JOB_FOLDER_SECONDS", 0.2)
    with app_in_process(model, jobs=tmp_path) as client:
        with try_lock(tmp_path / "queue.lock"):
            assert refusal(client.post("/jobs", content=b"a\n1\n")) == (503, "jobs_unavailable")
            assert client.get("/jobs").is_success and "queue.lock" in caplog.text
        assert client.post("/jobs", content=b"a\n1\n").status_code == 202


def test_a_folder_that_hangs_stops_only_jobs(model, place, records, tmp_path, monkeypatch, caplog):
    job, thawed, stuck, read = place(is_finished=True), threading.Event(), [], Job._read

    def hang(own, path, kind):
        # The workers of the session's fixtures look at their folders meanwhile.
        if path.is_relative_to(tmp_path) and not thawed.is_set():
            stuck.append(threading.current_thread())
            thawed.wait(300)
        return read(own, path, kind)

    monkeypatch.setattr(Job, "_read", hang)
    for module in (disk, queue):
        monkeypatch.setattr(module, "JOB_FOLDER_SECONDS", 0.05)
    with ExitStack() as stack:
        stack.callback(thawed.set)
        with app_in_process(model, jobs=tmp_path) as client:
            for method, path in [("GET", ""), ("POST", ""), ("DELETE", f"/{job.id}")] * 15:
                reply = client.request(method, f"/jobs{path}", content=b"a\n1\n")
                assert refusal(reply) == (503, "jobs_unavailable")
            assert client.get("/readyz").is_success
            assert client.post("/predict", json={"records": records}).is_success
        # The worker has stopped without them, and the process would not wait for them either.
        assert 0 < len(stuck) <= disk.MOST_THREADS
        assert all(each.is_alive() and each.daemon for each in stuck)
    assert "the folder of jobs cannot be used: it does not answer" in caplog.text


def test_jobs_work_again_when_the_folder_does(monkeypatch):
    async def hang_and_recover():
        own, thawed = disk.Disk(), threading.Event()
        with monkeypatch.context() as patch:
            patch.setattr(disk, "JOB_FOLDER_SECONDS", 0.05)
            steps = [own.run(thawed.wait, 300) for _ in range(2 * disk.MOST_THREADS)]
            failures = await asyncio.gather(*steps, return_exceptions=True)
        assert {each.code for each in failures} == {"jobs_unavailable"}
        thawed.set()
        while (outcome := (await asyncio.gather(own.run(int, "7"), return_exceptions=True))) != [7]:
            assert outcome[0].code == "jobs_unavailable"
            await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(hang_and_recover(), 60))


def test_a_download_that_hangs_on_the_disk_is_cut_off(model, place, tmp_path, monkeypatch):
    job = place(is_finished=True)
    monkeypatch.setattr(job_routes, "JOB_FOLDER_SECONDS", 0.2)
    monkeypatch.setattr(anyio.AsyncFile, "read", lambda *_: asyncio.sleep(300))
    with app_in_process(model, jobs=tmp_path) as client, pytest.raises(TimeoutError):
        client.get(f"/jobs/{job.id}/result")


def test_slow_uploads_and_downloads_are_dropped_and_leave_nothing(model, place, tmp_path):
    job = place(is_finished=True)
    os.truncate(result := job.folder / "result.csv", 2**28)
    limits = {"CLEARSUM_MAX_PAUSE_SECONDS": 2, "CLEARSUM_MAX_QUEUED_JOBS": 1}
    with server(model, "--jobs", tmp_path, **limits) as client:
        address, family = ("127.0.0.1", client.base_url.port), psutil.Process(client.process.pid)
        with socket.create_connection(address, 60) as upload, suppress(ConnectionError):
            upload.sendall(
                b"POST /jobs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 9999\r\n\r\n"
            )
            for _ in range(600):  # It never pauses for long, but it is far too slow.
                upload.sendall(b"a")
                time.sleep(0.1)
            pytest.fail("the upload was never dropped")
        assert wait_until(lambda: list(tmp_path.glob("*/")) == [job.folder], 30)

        def is_open():
            files = (file for each in family.children(recursive=True) for file in each.open_files())
            return any(file.path == str(result) for file in files)

        with socket.create_connection(address, 60) as download:
            download.sendall(
                f"GET /jobs/{job.id}/result HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()
            )
            assert download.recv(12) == b"HTTP/1.1 200"
            assert wait_until(lambda: not is_open(), 60)
            received = 0
            with suppress(ConnectionError):
                while piece := download.recv(2**20):
                    received += len(piece)
        assert received < 2**26
        part = client.get(f"/jobs/{job.id}/result", headers={"Range": "bytes=0-4"})
        assert (part.status_code, part.text) == (206, "score")
        assert "Traceback" not in client.output()


def test_a_report_has_a_deadline_and_its_process_is_ended(model, monkeypatch):
    drawers, run_module = [], reports.run_module

    async def run_and_hang(*arguments, feed):
        running = asyncio.create_task(run_module(*arguments, feed=feed))
        await asyncio.sleep(0)  # The process starts.
        drawers.append(child_given(reports.__name__))
        drawers[0].suspend()
        return await running

    monkeypatch.setattr(reports, "run_module", run_and_hang)
    monkeypatch.setattr(reports, "REPORT_SECONDS", 0.5)
    with app_in_process(model) as client:
        reply = client.get("/report")
        assert reply.status_code == 503 and "not drawn within 0.5 s" in reply.text
        assert wait_until(lambda: has_ended(drawers[0]), 30)
