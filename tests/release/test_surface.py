"""Every command, flag, option, variable and Python name of every release is still there."""

import pytest

from release import surface
from release.recording import RELEASES, cases, differences, recorded

# A path cannot be malformed. The server in test_service.py is set up with all but the first.
PATH_VARIABLES = ("CLEARSUM_MODELS", "CLEARSUM_AUDIT", "CLEARSUM_JOBS", "CLEARSUM_KEYS")
# These name a model, and so are checked only once the models are found.
MODEL_VARIABLES = ("CLEARSUM_DEFAULT", "CLEARSUM_SHADOW")


@pytest.mark.parametrize("release", RELEASES)
def test_commands_keep_their_flags_and_arguments(release):
    assert differences(recorded(release, "commands"), surface.commands()) == []


@pytest.mark.parametrize(("release", "name"), cases("python"))
def test_a_python_name_keeps_its_parameters_and_defaults(release, name):
    assert differences(recorded(release, "python")[name], surface.python_name(name)) == []


@pytest.mark.parametrize(("release", "name"), cases("configs"))
def test_a_training_config_is_still_accepted(release, name, tmp_path, monkeypatch):
    """Between them, a release's configs use all of its options."""
    monkeypatch.chdir(tmp_path)
    config = recorded(release, "configs")[name]
    output = surface.train(surface.training_frame(200), config, "model.onnx", "--dry-run")
    assert config["target"] in output


@pytest.mark.parametrize("release", RELEASES)
def test_variables_are_still_documented(release):
    assert set(recorded(release, "variables")) <= set(surface.documented_variables())


@pytest.mark.parametrize(
    "name", sorted({name for _, name in cases("variables")} - {*PATH_VARIABLES, *MODEL_VARIABLES})
)
def test_a_variable_is_still_read(name, cli, tmp_path, monkeypatch):
    monkeypatch.setenv(name, "nonsense")
    # With no model, no server starts even if the variable is ignored.
    status, _, error = cli("serve", tmp_path / "absent.onnx")
    assert status == 2 and name in error
