"""Which models a worker serves as their files change, and that workers agree on them."""

import os
import random
import shutil

import pytest

import clearsum
from clearsum.errors import ClearsumError
from clearsum_service.deciding import catalogue as module
from clearsum_service.deciding import last_good
from clearsum_service.deciding.catalogue import Catalogue
from clearsum_service.failures import Failure
from support import app_in_process, refusal, wait_until


class Server:
    """A folder of models, and workers that are refreshed by hand."""

    def __init__(self, stored, home):
        self.stored, self.folder, self.copies = stored, home / "models", home / "copies"
        self.folder.mkdir()

    def put(self, name, source="binary"):
        shutil.copy(self.stored / f"{source}.onnx", self.folder / f"{name}.onnx")
        return clearsum.load(self.folder / f"{name}.onnx").id

    def damage(self, name):
        (self.folder / f"{name}.onnx").write_bytes((self.stored / "binary.onnx").read_bytes()[:999])

    def delete(self, name):
        (self.folder / f"{name}.onnx").unlink(missing_ok=True)

    def worker(self, default=None):
        return Catalogue(self.folder, "cpu", default, self.copies)


@pytest.fixture
def files(model_folder, tmp_path):
    return Server(model_folder, tmp_path)


def settle(*workers):
    for worker in workers * 3:
        worker.refresh()


def ids(worker):
    return {name: model.id for name, model in worker.models.items()}


def failure_of(worker, name):
    with pytest.raises(Failure) as caught:
        worker.find(name)
    return caught.value


def test_a_worker_that_starts_after_the_damage_serves_what_the_others_do(files):
    served = {"a": files.put("a"), "b": files.put("b", "regression")}
    old = files.worker()
    files.damage("b")
    new = files.worker()
    settle(old, new)
    assert ids(old) == ids(new) == served
    assert list(old.refused) == list(new.refused) == ["b"]
    assert old.problem is new.problem is None


def test_a_worker_that_missed_a_good_version_catches_up(files):
    files.put("a")
    quick, slow = files.worker(), files.worker()
    second = files.put("a", "regression")
    settle(quick)
    files.damage("a")
    settle(quick, slow)
    assert ids(quick) == ids(slow) == {"a": second}


@pytest.mark.parametrize("seed", range(4))
def test_workers_agree_after_any_changes_and_restarts(files, seed):
    draw = random.Random(seed)
    files.put("a")
    workers = [files.worker(), files.worker()]
    for _ in range(8):
        for _ in range(3):
            name = draw.choice("abc")
            match draw.choice(["put", "put", "damage", "delete", "restart"]):
                case "put":
                    files.put(name, draw.choice(["binary", "regression"]))
                case "restart":
                    workers[draw.randrange(2)] = files.worker()
                case change:
                    getattr(files, change)(name)
            for _ in range(draw.randrange(3)):
                draw.choice(workers).refresh()
        settle(*workers)
        assert ids(workers[0]) == ids(workers[1]) != {}
        assert workers[0].refused.keys() == workers[1].refused.keys()


def test_a_lacking_model_is_a_503_and_no_other_answers_in_its_place(files):
    files.put("a")
    served = files.put("b", "regression")
    old = files.worker()
    files.damage("b")
    (files.copies / "b.onnx").write_bytes(b"")
    new = files.worker()
    assert "b.onnx" in new.problem and new.find("a")
    assert failure_of(new, "b").status == 503
    assert failure_of(new, None).code == "model_required"

    settle(old, new)  # The worker that has the model mends the copy.
    assert new.problem is None and new.find("b").id == served


def test_a_copy_that_cannot_be_kept_is_not_left_stale(files, monkeypatch):
    def disk_is_full(*_):
        raise ClearsumError("No space left on device")

    files.put("a")
    old = files.worker()
    monkeypatch.setattr(last_good, "write_model_file", disk_is_full)
    second = files.put("a", "regression")
    settle(old)
    files.damage("a")
    new = files.worker()
    assert ids(old) == {"a": second} and ids(new) == {} and new.problem


def test_copies_that_were_cleaned_away_come_back(files):
    served = {"a": files.put("a")}
    old = files.worker()
    (files.copies / "a.onnx").unlink()
    settle(old)
    files.damage("a")
    assert ids(files.worker()) == served


def test_a_file_that_never_loaded_affects_only_its_own_name(files, monkeypatch):
    def prove(file):
        if file.metadata.task == "multiclass":
            raise IndexError
        return []

    served = files.put("a")
    worker = files.worker()
    monkeypatch.setattr(module, "prove", prove)
    files.damage("cut")
    files.put("odd", "multiclass")
    os.mkfifo(files.folder / "pipe.onnx")
    (files.folder / "loop.onnx").symlink_to("loop.onnx")
    (files.folder / "folder.onnx").mkdir()
    settle(worker)
    assert worker.problem is None and worker.find(None).id == served
    for name in ("cut", "odd", "pipe", "loop", "folder"):
        failure = failure_of(worker, name)
        assert (failure.status, failure.code) == (503, "model_unavailable")
        assert failure.message.startswith(f"cannot load {name}.onnx: ")
    assert "truncated" in failure_of(worker, "cut").message

    files.delete("cut")
    settle(worker)
    assert failure_of(worker, "cut").status == 404


def test_a_file_that_keeps_changing_holds_up_no_other(files):
    files.put("a")
    worker = files.worker()
    second = files.put("a", "regression")
    for size in range(3):
        (files.folder / "growing.onnx").write_bytes(b"x" * size)
        worker.refresh()
    assert ids(worker) == {"a": second} and not worker.refused


def test_deleting_withdraws_a_model_but_for_the_default_and_the_last(files):
    for name in "abc":
        files.put(name)
    worker = files.worker("a")
    files.delete("a")
    files.delete("b")
    settle(worker)
    assert list(worker.models) == list(files.worker("a").models) == ["a", "c"]
    assert worker.find(None).name == "a" and "gone" in worker.refused["a"]

    shutil.rmtree(files.folder)
    settle(worker)
    assert list(worker.models) == list(files.worker("a").models) == ["a", "c"]


def test_with_a_default_a_second_model_breaks_no_caller(files, records):
    files.put("old")
    with app_in_process(files.folder, default="old") as client:
        files.put("new", "regression")
        assert wait_until(lambda: client.get("/models/new").is_success, 30)
        for name, body in (("old", {}), ("old", {"model": None}), ("new", {"model": "new"})):
            reply = client.post("/predict", json={"records": records, **body})
            assert reply.json()["model"]["name"] == name
        unknown = client.post("/predict", json={"records": records, "model": "other"})
        assert refusal(unknown) == (404, "unknown_model")
        assert client.post("/jobs", content=b"a\n1\n").json()["model"]["name"] == "old"
        assert 'action="./?model=old"' in client.get("/").text

        body = client.get("/docs.json").json()["paths"]["/predict"]["post"]["requestBody"]
        schemas = body["content"]["application/json"]["schema"]["anyOf"]
        assert [each["title"] for each in schemas if "model" in each["required"]] == ["new"]


def test_an_absent_default_stops_the_server_and_lists_the_models(cli, model_folder, monkeypatch):
    by_flag = cli("serve", model_folder, "--default", "loans")
    monkeypatch.setenv("CLEARSUM_DEFAULT", "loans")
    for status, _, error in (by_flag, cli("serve", model_folder)):
        assert status == 2
        assert "default model 'loans'" in error and "binary, multiclass, regression" in error
