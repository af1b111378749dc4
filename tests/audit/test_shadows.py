"""Storage for challengers' results, on both stores."""

import json
import subprocess
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pytest

import clearsum
from clearsum_service.audit import purge
from clearsum_service.audit.reader import LogReader, Selection
from clearsum_service.audit.shadows import ShadowResult, ShadowWriter, shadows_of
from clearsum_service.audit.stores.database import LogError
from clearsum_service.audit.stores.reserve import Reserve
from clearsum_service.audit.stores.store import is_url, open_store


@pytest.fixture
def challenger(model_folder):
    return clearsum.load(model_folder / "multiclass.onnx").file


@pytest.fixture
def writer(location):
    with closing(ShadowWriter(location)) as opened:
        yield opened


def shadowed(results):
    return [
        ShadowResult(
            uuid.UUID(each["decision_id"]),
            [0.1, None, -9, f"secret-{each['reference']}", True],
            [0.1 + 0.2, -1e-300, 3.0],
            "top",
        )
        for each in results
    ]


def stored(location, results):
    with LogReader(open_store(location)) as reader:
        found = shadows_of(reader, [each.decision.bytes for each in results])
    return [found.get(each.decision.bytes, []) for each in results]


def test_results_come_back_as_written_and_are_never_decisions(
    audit, location, results, writer, challenger
):
    before = audit("verify"), audit("replay")
    own = shadowed(results)
    own[3] = ShadowResult(own[3].decision, problem="income: the field is absent")
    stray = ShadowResult(uuid.uuid4(), problem="never decided")
    assert stored(location, own) == [[]] * 10
    assert writer.write(challenger, "next", [*own, stray]) == 10
    assert writer.write(challenger, "next", own) == 0
    found = stored(location, [*own, stray])
    assert [[each.result for each in some] for some in found] == [*([each] for each in own), []]
    assert found[0][0][:2] == ("next", challenger.id)
    with LogReader(open_store(location)) as reader:
        assert reader.challenger_file(challenger.id).content == challenger.content
        assert challenger.id not in reader.model_ids()
    assert (audit("verify"), audit("replay")) == before
    lines = map(json.loads, audit("export")[1].splitlines())
    assert [each["score"] for each in lines] == [each["score"] for each in results]


def test_a_damaged_result_is_named(audit, location, results, writer, challenger):
    writer.write(challenger, "next", shadowed(results[:1]))
    with closing(open_store(location).take_annex("shadows")) as database:
        database.write("UPDATE clearsum_shadows SET payload = ?", b"other")
    status, _, error = audit("export")
    assert (status, f"{results[0]['decision_id']} is damaged" in error) == (2, True)


def test_a_purge_erases_results_and_bars_late_ones(
    audit, location, results, writer, challenger, monkeypatch
):
    monkeypatch.setattr(purge, "ROWS_AT_ONCE", 3)
    own = shadowed(results)
    writer.write(challenger, "next", own[:5])
    assert audit("purge", "--reference", "case-1")[0] == 0
    assert writer.write(challenger, "next", own[5:]) == 4
    assert list(map(len, stored(location, own))) == [1, 0, 1, 1, 1] * 2
    if not is_url(location):
        content = subprocess.check_output(["cat", *Path(location).glob("shadows*")])
        assert b"secret-case-0" in content and b"secret-case-1" not in content


def test_a_purge_waits_for_a_batch_that_saw_the_decision_whole(
    location, results, writer, challenger, monkeypatch
):
    own, look = shadowed(results), LogReader.standing
    erasing = threading.Thread(
        target=purge.purge, args=(open_store(location), Selection(reference="case-1"))
    )

    def look_and_be_overtaken(reader, ids):
        monkeypatch.undo()
        standing = look(reader, ids)
        erasing.start()
        while look(reader, ids)[own[1].decision.bytes] and erasing.is_alive():
            erasing.join(0.01)
        erasing.join(0.2)
        return standing

    monkeypatch.setattr(LogReader, "standing", look_and_be_overtaken)
    assert writer.write(challenger, "next", own) == 10
    erasing.join()
    assert list(map(len, stored(location, own))) == [1, 0, 1, 1, 1] * 2


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_the_last_room_on_a_disk_is_left_to_decisions(results, writer, challenger, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(LogError, match="kept for decisions"):
        patch.setattr(Reserve, "_free_bytes", lambda reserve: reserve.size)
        writer.write(challenger, "next", shadowed(results))
    assert writer.write(challenger, "next", shadowed(results)) == 10
