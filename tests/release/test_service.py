"""The service answers the requests of every release as it did then, on top of that one's log."""

import json
from types import SimpleNamespace

import pytest

from release import rest
from release.recording import FIXTURES, RELEASES, cases, differences, recorded


def run_server(release, folder):
    setup = recorded(release, "server")
    with rest.serving(setup, folder) as client:
        run = SimpleNamespace(folder=folder, setup=setup, old_replies=recorded(release, "replies"))
        run.replies = rest.replay(client, recorded(release, "requests"))
        run.busy = rest.replies_when_busy(client)
        run.metrics = rest.metrics(client, setup["traffic"])
    return run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Requests build on each other, so all are sent first, and the tests look at the outcome."""
    return {release: run_server(release, tmp_path_factory.mktemp(release)) for release in RELEASES}


@pytest.mark.parametrize(("release", "name"), cases("requests"))
def test_a_request_gets_the_same_reply(runs, release, name):
    assert differences(runs[release].old_replies[name], runs[release].replies[name]) == []


@pytest.mark.parametrize(("release", "name"), cases("busy"))
def test_a_busy_server_gives_the_same_reply(runs, release, name):
    assert differences(recorded(release, "busy")[name], runs[release].busy[name]) == []


@pytest.mark.parametrize(("release", "name"), cases("metrics"))
def test_a_metric_keeps_its_type_and_labels(runs, release, name):
    assert differences(recorded(release, "metrics")[name], runs[release].metrics.get(name)) == []


@pytest.mark.parametrize("release", RELEASES)
def test_jobs_go_to_the_folder_that_the_variable_names(runs, release):
    assert any((runs[release].folder / "queue").iterdir())


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_log_that_was_appended_to_verifies_and_replays(runs, release, cli):
    stored, log = FIXTURES / runs[release].setup["log"], runs[release].folder / "log"
    assert cli("audit", "verify", "--audit", log, "--heads", stored / "heads.txt")[0] == 0
    assert cli("audit", "replay", "--audit", log)[0] == 0

    old = list(map(json.loads, (stored / "decisions.jsonl").read_text().splitlines()))
    now = list(map(json.loads, cli("audit", "export", "--audit", log)[1].splitlines()))
    by_id = {each["decision_id"]: each for each in now}
    assert differences({each["decision_id"]: each for each in old}, by_id) == []
    assert len(now) > len(old)
