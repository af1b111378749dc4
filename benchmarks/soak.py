"""Send mixed traffic to two workers, while killing them, pausing the log and swapping models.

python benchmarks/soak.py [--faults 200] [--seed 0] [--sqlite] [--sabotage]

It exits with 1 if any check fails. The seed fixes the faults, though not where they land in the
traffic. `--sabotage` spoils the run on purpose, to show that the first five checks can fail.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from pages import table, write_section
from soak_rig import MODELS, Postgres, Server, Sqlite, is_alive, signal_all, wait_until
from soak_traffic import RECORDS, Answer, Traffic

FAULTS = 200
# How often each fault is drawn. A restart would hide a leak, so the last third of a run has none,
# and spares one worker, whose memory is watched.
WEIGHTS = {"kill_worker": 18, "pause_log": 34, "swap_model": 30, "damage_model": 6}
RESTARTS = {"kill_server": 4, "kill_parent": 4, "stop_server": 4}
# One pause in so many outlasts the deadline of a commit.
LONG_PAUSE_ODDS, LONG_PAUSE_SECONDS = 30, 22
STOP_SECONDS, RECOVERY_SECONDS = 30, 120
MOST_GROWTH_MB, MOST_WORKER_MB = 10, 1024
CHECKS = {
    "lost": "Every answered decision is in the log, as it was told",
    "doubled": "No record is logged twice, and a repeat gets the first reply",
    "verify": "`audit verify` passes",
    "replay": "`audit replay` passes",
    "memory": f"A worker and its parent grow by under {MOST_GROWTH_MB} MB; no worker reaches 1 GB",
    "replies": "No error but 429, or 503 for the log; probes answer while it is paused",
    "recovery": f"Workers agree and are ready after each fault, and stop within {STOP_SECONDS} s",
}
LEAK = """
import threading, time
def leak(kept=[]):
    while True:
        kept.append(b"x" * 2**20)
        time.sleep(0.5)
threading.Thread(target=leak, daemon=True).start()
"""


class Soak:
    def __init__(self, server: Server, log: Postgres | Sqlite, seed: int) -> None:
        self.server, self.log, self.draw = server, log, random.Random(seed)
        self.done: Counter[str] = Counter()
        self.spared: psutil.Process | None = None
        self.megabytes: list[float] = []
        self.peak_megabytes = self.slowest_stop = 0.0
        assert wait_until(server.is_well, RECOVERY_SECONDS), server.output.read_text()
        self.traffic = Traffic(server.url, seed)
        self.faults = self.traffic.faults

    def run(self, faults: int) -> None:
        for number in range(faults):
            if number == faults * 2 // 3:
                self.spared = self.server.workers()[0]
            weights = WEIGHTS if self.spared else WEIGHTS | RESTARTS
            (fault,) = self.draw.choices([*weights], [*weights.values()])
            print(f"{number + 1} of {faults}: {fault}", file=sys.stderr)
            getattr(self, fault)()
            self.done[fault] += 1
            if not wait_until(self.server.is_well, RECOVERY_SECONDS):
                self.faults["recovery"].append(f"none after fault {number + 1}, {fault}")
                break
            time.sleep(self.draw.uniform(0, 0.4))
            self.weigh()
        self.traffic.finish()

    def kill_worker(self) -> None:
        victim = self.draw.choice([each for each in self.server.workers() if each != self.spared])
        victim.kill()
        wait_until(lambda: not victim.is_running(), STOP_SECONDS)

    def kill_server(self) -> None:
        self._restart(self.server.family(), psutil.Process.kill)

    def kill_parent(self) -> None:
        self._restart([self.server.parent], psutil.Process.kill)

    def stop_server(self) -> None:
        self._restart([self.server.parent], psutil.Process.terminate)

    def pause_log(self) -> None:
        is_long = self.draw.randrange(LONG_PAUSE_ODDS) == 0
        with self.log.paused():
            time.sleep(LONG_PAUSE_SECONDS if is_long else self.draw.uniform(0.1, 1.5))
            if not self.server.answers_probes():
                self.faults["replies"].append("a probe or /metrics waited for the paused log")

    def swap_model(self) -> None:
        self.server.swap(self.draw.choice(MODELS))

    def damage_model(self) -> None:
        self.server.damage(self.draw.choice(MODELS))

    def _restart(self, victims: list[psutil.Process], action) -> None:
        family, started = self.server.family(), time.monotonic()
        signal_all(victims, action)
        if not wait_until(lambda: not any(map(is_alive, family)), STOP_SECONDS):
            self.faults["recovery"].append(f"a process outlived {action.__name__} by too long")
            signal_all(family, psutil.Process.kill)
        self.slowest_stop = max(self.slowest_stop, time.monotonic() - started)
        self.server.parent.wait()
        self.server.start()

    def weigh(self) -> None:
        sizes = {each: each.memory_info().rss / 2**20 for each in self.server.workers()}
        self.peak_megabytes = max(self.peak_megabytes, *sizes.values())
        if self.spared in sizes:
            self.megabytes.append(sizes[self.spared] + self.server.parent.memory_info().rss / 2**20)
        elif self.spared:
            self.faults["recovery"].append("a worker died that was not killed")

    def sabotage(self) -> None:
        """Log one record twice, and lose some."""
        body = {"records": RECORDS[:1], "references": [next(iter(self.traffic.answers))]}
        self.traffic.client.post("/predict", json=body).raise_for_status()
        self.log.execute("DELETE FROM clearsum_records WHERE sequence BETWEEN 20 AND 29")

    def check_memory(self) -> str:
        """The first quarter is left out, as the worker may have only just started."""
        if len(self.megabytes) < 4:
            self.faults["memory"].append("too few faults to tell; use 12 or more")
            return "not measured"
        _, early, _, late = map(np.median, np.array_split(self.megabytes, 4))
        figures = f"{early:.0f} MB, then {late:.0f} MB; largest worker {self.peak_megabytes:.0f} MB"
        if late - early >= MOST_GROWTH_MB or self.peak_megabytes >= MOST_WORKER_MB:
            self.faults["memory"].append(figures)
        return figures

    def check_decisions(self, folder: Path) -> int:
        """Compare the log with what callers were told, and return its size."""
        logged: dict[str, list[Answer]] = {}
        self.audit("lost", "export", f"--out={folder / 'log.jsonl'}")
        with (folder / "log.jsonl").open("a+") as file:
            file.seek(0)
            for each in map(json.loads, file):
                if each["reference"] in logged:
                    self.faults["doubled"].append(f"{each['reference']} is logged twice")
                answer = Answer(each["decision_id"], each["model"]["id"], each["score"])
                logged.setdefault(each["reference"], []).append(answer)
        for reference, answer in self.traffic.answers.items():
            if answer not in logged.get(reference, ()):
                self.faults["lost"].append(f"{reference} is logged as {logged.get(reference)}")
        if not self.traffic.answers:
            self.faults["lost"].append("no decision was answered")
        return sum(map(len, logged.values()))

    def audit(self, check: str, *arguments: str) -> None:
        command = [sys.executable, "-m", "clearsum_cli", "audit", *arguments]
        result = subprocess.run([*command, f"--audit={self.log.location}"], capture_output=True)
        if result.returncode:
            self.faults[check].append((result.stderr or result.stdout).decode()[:300])


def soak_in(folder: Path, options: argparse.Namespace) -> tuple[str, dict[str, list[str]]]:
    """Return a table of the results, and what failed each check."""
    started, variables = time.monotonic(), {}
    if options.sabotage:
        (folder / "sitecustomize.py").write_text(LEAK)
        variables["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
    with (
        closing(Sqlite(folder) if options.sqlite else Postgres(folder)) as log,
        closing(Server(folder, log.location, variables)) as server,
    ):
        soak = Soak(server, log, options.seed)
        soak.run(options.faults)
        if options.sabotage:
            soak.sabotage()
        memory, logged = soak.check_memory(), soak.check_decisions(folder)
        soak.audit("verify", "verify")
        if options.sabotage:  # Only now, since the checks above need the models.
            log.execute("UPDATE clearsum_models SET content = substr(content, 1, 999)")
        soak.audit("replay", "replay")

    def listed(counts: Counter[str]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {n:,}" for name, n in sorted(counts.items()))

    minutes, answered = (time.monotonic() - started) / 60, len(soak.traffic.answers)
    rows = [
        ["Run", f"{type(log).__name__}, seed {options.seed}, {minutes:.1f} minutes"],
        ["Faults", listed(soak.done)],
        ["Traffic", listed(soak.traffic.counts)],
        ["Decisions", f"{answered:,} answered, {logged:,} logged"],
        ["Memory", memory],
        ["Slowest stop", f"{soak.slowest_stop:.1f} s"],
        *([claim, "FAILED" if soak.faults[name] else "yes"] for name, claim in CHECKS.items()),
    ]
    return table(["Soak", "Result"], rows), {k: found for k, found in soak.faults.items() if found}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=FAULTS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    parser.add_argument("--sabotage", action="store_true")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="clearsum-soak-"))
    results, faults = soak_in(folder, options)
    if options.faults == FAULTS and not (options.sqlite or faults):
        write_section("benchmarks.md", "soak", results)
    else:
        print(results)
    for check, found in faults.items():
        print(f"{check}: {len(found):,} faults, such as", *found[:3], sep="\n  ")
    if faults:
        print(f"The server's log and the decisions are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
