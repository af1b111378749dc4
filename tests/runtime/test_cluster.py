"""Scoring on a real Dask cluster: a scheduler and two worker processes on loopback."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pandas as pd
import pytest
from distributed import Client, LocalCluster, Worker

import clearsum
from clearsum.batch import cluster as batch_cluster
from clearsum.batch.job import score_files
from clearsum.batch.results import ScoreOptions
from clearsum.errors import ClearsumError
from clearsum_cli.loans import generate_applications
from support import ROOT, free_port, wait_until

OPTIONS = ScoreOptions(contributions=True, reasons=True, keep=("grade",), rejects=True)


@pytest.fixture(scope="module")
def cluster():
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with closing(local), Client(local, set_as_default=False) as client:
        yield client


@pytest.fixture
def score(model_folder, frame, tmp_path):
    """Score 33 partitions, some with bad rows or no good ones. Return results and rejects."""
    (folder := tmp_path / "in").mkdir()
    pd.concat([frame] * 4).to_parquet(folder / "a.parquet", row_group_size=200)
    frame[:3].assign(debt=[1, "x", 2]).to_csv(folder / "b.csv", index=False)
    frame[:3].assign(debt="x").to_csv(folder / "c.csv", index=False)
    frame[:0].to_csv(folder / "d.csv", index=False)
    model = clearsum.load(model_folder / "multiclass.onnx")

    def run(name, **options):
        out, rejects = tmp_path / f"{name}.csv", tmp_path / f"{name}-rejects.csv"
        score_files(model, folder, out, OPTIONS, rejects=rejects, **options)
        return out.read_bytes(), rejects.read_bytes()

    return run


def test_a_killed_worker_changes_no_bit(cluster, score):
    victim, killed_at = min(cluster.run(os.getpid).values()), []

    def kill_once(share, _):
        if not killed_at:
            os.kill(victim, signal.SIGKILL)
            killed_at.append(share)

    remote = score("remote", scheduler=cluster.scheduler.address, listener=kill_once)
    assert remote == score("local") and killed_at[0] < 0.1


def test_partition_columns_and_warnings_come_from_workers(cluster, model_folder, frame, tmp_path):
    (part := tmp_path / "in" / "grade=high").mkdir(parents=True)
    rows = frame.iloc[[0, 0, 0]].drop(columns="grade")
    rows.insert(0, "loss", ["Partial", "Partial", "Total"])
    rows.to_csv(part / "a.csv", index=False)
    model, out = clearsum.load(model_folder / "binary.onnx"), tmp_path / "out.csv"
    counts = score_files(model, part.parent, out, OPTIONS, scheduler=cluster.scheduler.address)
    assert pd.read_csv(out).grade.tolist() == ["high"] * 3
    assert "line 4 was read as data" in counts.warnings[0]


def test_a_stopped_job_resumes(cluster, score, tmp_path):
    def stop_halfway(share, _):
        if share > 0.45:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        score("remote", scheduler=cluster.scheduler.address, listener=stop_halfway)
    assert not (tmp_path / "remote.csv").exists()
    assert wait_until(lambda: not any(cluster.processing().values()))

    shares = []
    remote = score(
        "remote",
        scheduler=cluster.scheduler.address,
        listener=lambda share, _: shares.append(share),
    )
    assert remote == score("local") and shares[0] > 0.45
    assert not list(tmp_path.glob(".*"))


def test_the_command_reports_a_workers_bad_row(cli, cluster, model_folder, frame, tmp_path):
    frame[:3].assign(debt=[1, "x", 2]).to_csv(tmp_path / "data.csv", index=False)
    flags = ["--out", tmp_path / "out.csv", "--scheduler", cluster.scheduler.address]
    status, _, error = cli("score", model_folder / "binary.onnx", tmp_path / "data.csv", *flags)
    assert status == 2 and "row 2" in error and "'debt'" in error


def test_recourse_is_the_same_as_in_a_local_run(cli, cluster, tmp_path):
    generate_applications(90).to_pandas().to_parquet(tmp_path / "in.parquet", row_group_size=30)
    command = ["score", ROOT / "exported_models/loans.onnx", tmp_path / "in.parquet", "--recourse"]
    remote, local = tmp_path / "remote.csv", tmp_path / "local.csv"
    assert cli(*command, "--out", remote, "--scheduler", cluster.scheduler.address)[0] == 0
    assert cli(*command, "--out", local)[0] == 0
    assert remote.read_bytes() == local.read_bytes()
    assert "found" in pd.read_csv(remote)["recourse"].tolist()


def test_a_cluster_with_no_workers_is_reported_and_nothing_is_lost(
    score, tmp_path, capsys, monkeypatch
):
    """These workers are threads of this process, so that one can be lost at a known partition."""
    places = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local = LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **places)
    address, started, score_parts = local.scheduler_address, [], batch_cluster.score_parts

    def lose_the_worker_at_the_fifth(*arguments):
        started.append(arguments)
        if len(started) == 5:
            local.scale(0)
            assert wait_until(lambda: not local.scheduler.workers)
        return score_parts(*arguments)

    def fails():
        with pytest.raises(ClearsumError, match=r"has no workers, after 0\.1 s.*run again"):
            score("remote", scheduler=address, wait_seconds=0.1)
        assert "warning: the Dask cluster has no workers" in capsys.readouterr().err
        assert not (tmp_path / "remote.csv").exists()

    monkeypatch.setattr(batch_cluster, "score_parts", lose_the_worker_at_the_fifth)
    monkeypatch.setattr(batch_cluster, "LOOK_SECONDS", 0.1)
    with closing(local):
        fails()
        local.scale(1)
        local.wait_for_workers(1, 120)
        fails()
        shares = []
        local.scale(1)
        remote = score("remote", scheduler=address, listener=lambda share, _: shares.append(share))
    assert remote == score("local") and shares[0] > 0.1  # The first four were not scored again.


def test_finished_partitions_do_not_need_their_worker(score):
    places = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **places)

    def lose_the_worker_once_all_are_done(share, _):
        if local.scheduler.workers:
            tasks = local.scheduler.tasks
            assert wait_until(lambda: {each.state for each in list(tasks.values())} == {"memory"})
            local.scale(0)
            assert wait_until(lambda: not local.scheduler.workers)

    with closing(local):
        options = {"scheduler": local.scheduler_address, "wait_seconds": 0.1}
        remote = score("remote", listener=lose_the_worker_once_all_are_done, **options)
    assert remote == score("local")


def without_clearsum(*arguments):
    """Start one of Dask's commands as if on a machine that has only Dask."""
    code = "import sys; sys.modules['clearsum'] = None; from dask.__main__ import main; main()"
    flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return subprocess.Popen([sys.executable, "-c", code, *arguments, *flags])


@contextmanager
def worker_in_a_thread(address):
    is_done = threading.Event()

    async def work():
        async with Worker(address, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
            await asyncio.to_thread(is_done.wait)

    thread = threading.Thread(target=lambda: asyncio.run(work()))
    thread.start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()


def test_only_the_workers_need_clearsum_and_a_gpu(cli, model_folder, frame, tmp_path, monkeypatch):
    """The worker is a thread of this process, and only it is given something to pass for a GPU."""
    port, devices = free_port(), []
    address = f"tcp://127.0.0.1:{port}"
    frame[:3].to_csv(tmp_path / "data.csv", index=False)
    frame[:3].assign(debt="x").to_csv(tmp_path / "bad.csv", index=False)

    def score(name):
        flags = ["--out", tmp_path / "out.csv", "--scheduler", address, "--device", "cuda"]
        return cli("score", model_folder / "binary.onnx", tmp_path / name, *flags)

    def load(path, device):
        devices.append(device)
        return clearsum.load(path)

    monkeypatch.setattr(batch_cluster, "_load", load)
    with without_clearsum("scheduler", "--port", str(port)) as scheduler:
        try:
            with worker_in_a_thread(address):
                good, bad = score("data.csv"), score("bad.csv")
            with without_clearsum("worker", address, "--no-nanny") as worker:
                try:
                    lacking = score("data.csv")
                finally:
                    worker.kill()
        finally:
            scheduler.kill()
    assert good[0] == 0 and devices == ["cuda", "cuda"]
    receipt = json.loads((tmp_path / "out.csv.receipt.json").read_text())
    assert receipt["software"]["provider"] == "CUDAExecutionProvider"
    assert bad[0] == 2 and "'debt'" in bad[2]
    assert lacking[0] == 2 and "each Dask worker needs Clearsum" in lacking[2]
