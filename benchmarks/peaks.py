"""Run a command of Clearsum's in a process of its own, for its peak memory and processor time."""

import subprocess
import sys

# The peak that the system reports for a child would include this process's own, from before exec.
MEASURED = """import sys, time
from clearsum_cli.main import main
assert not main(sys.argv[1:])
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(peak.split()[1], time.process_time())"""


def measure_command(*arguments: object) -> str:
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print(output, end="", flush=True)
    kilobytes, seconds = map(float, output.splitlines()[-1].split())
    return f"{kilobytes * 1024 / 1e6:.0f} MB, {seconds:.0f} s"
