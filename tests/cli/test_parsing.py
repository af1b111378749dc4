"""The command line itself: hints for slips, and a quick `--help`."""

import subprocess
import sys

import pytest

from release.surface import commands


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["trian"], "train"),
        (["Score", "--out", "x"], "score"),
        (["audit", "exprot"], "export"),
        (["audit", "purge", "--older-then=3"], "--older-than"),
        (["report", "m.onnx", "--ot", "r.html"], "--out"),
        (["verify", "--hlep"], "--help"),
    ],
)
def test_a_mistyped_command_or_flag_gets_a_hint(cli, words, hint):
    status, output, error = cli(*words)
    assert (status, output) == (2, "") and f"did you mean '{hint}'" in error


def test_every_flag_and_choice_is_suggested(cli):
    choices_tried = 0
    for command, facts in commands().items():
        words = command.split()[1:]
        for flag, about in facts["flags"].items():
            if flag not in ("--help", "--version"):
                assert f"did you mean '{flag}'" in cli(*words, flag.upper())[2]
            for choice in about["choices"]:
                assert f"did you mean '{choice}'" in cli(*words, flag, choice.upper())[2]
                choices_tried += 1
    assert choices_tried > 10


def test_a_file_may_be_named_like_a_flag(cli):
    assert "cannot load --odd.onnx" in cli("verify", "--", "--odd.onnx")[2]


def test_help_does_not_wait_for_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "clearsum_cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "clearsum_cli.main" in imported and "numpy" not in imported
