"""Follow a page of the docs in a real shell, and compare what it shows with what is printed."""

import doctest
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support import ROOT, free_port

END_OF_STEP = "=== end of step ==="


@dataclass(frozen=True)
class Shown:
    """A block of output on the page. `step` is the place of the block of commands before it."""

    step: int
    text: str
    is_example: bool

    def __str__(self):
        return f"after block {self.step + 1}"


@dataclass(frozen=True)
class Run:
    folder: Path
    commands: list[str]
    outputs: list[str]

    def output_of(self, command):
        (step,) = [step for step, block in enumerate(self.commands) if command in block]
        return self.outputs[step]

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def check(self, shown):
        printed = self.outputs[shown.step]
        if shown.is_example:
            assert without_figures(shown.text) - without_figures(printed) <= {"..."}, printed
        else:
            assert doctest.OutputChecker().check_output(shown.text, printed, doctest.ELLIPSIS), (
                printed
            )


def read_page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def shown_on(page):
    text = read_page(page)
    return [
        Shown(text.count("```sh\n", 0, found.start()) - 1, found[2], bool(found[1]))
        for found in re.finditer(r"(\*Example:\*\n\n)?```text\n(.*?)```", text, re.S)
    ]


def follow(page, folder, scratch):
    commands = re.findall(r"```sh\n(.*?)```", read_page(page), re.S)
    script = "".join(f"{block}echo '{END_OF_STEP}'\n" for block in commands)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PORT": str(free_port()),
        "BENTOML_HOME": str(scratch),
        "no_proxy": "127.0.0.1",
        "PYTHONUNBUFFERED": "1",  # Results and notes come in the order that a terminal shows.
    }
    with (scratch / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = shell.wait(900)
    finally:
        # A step that fails would leave the server running in the shell's process group.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
    printed = (scratch / "output").read_text()
    assert status == 0, printed
    return Run(folder, commands, printed.split(f"{END_OF_STEP}\n"))


def without_figures(text):
    """Return the lines, with ids and numbers masked, and with no padding or final comma."""
    masked = re.sub(r"[0-9a-f-]{36,}|[-+]?\d[\d.]*(,\d{3})*", "#", text)
    return {" ".join(line.split()).rstrip(",") for line in masked.splitlines()}
