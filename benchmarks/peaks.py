"""Run a command in a process of its own, for its time and peak memory."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

CLEARSUM = [sys.executable, "-m", "clearsum_cli"]
# A child's peak memory counts its parent's, so a small process starts the command and reports.
MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)"""


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float

    @property
    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f} s ({self.processor_seconds:.2f})", f"{self.megabytes:,.0f} MB"]


def ratios(cost: Cost, other: Cost) -> str:
    """On a busy machine, that of the processor times is the steadier."""
    by_processor = cost.processor_seconds / other.processor_seconds
    return f"{cost.seconds / other.seconds:.1f} ({by_processor:.1f})"


def measure(command: list, folder: Path | None = None) -> Cost:
    """What the command prints goes to standard error."""
    measuring = [sys.executable, "-c", MEASURE, *map(str, command)]
    return Cost(*map(float, subprocess.check_output(measuring, cwd=folder).split()))


def measure_command(*arguments: object) -> str:
    cost = measure([*CLEARSUM, *arguments])
    return f"{cost.megabytes:.0f} MB, {cost.processor_seconds:.0f} s"
