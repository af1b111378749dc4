"""Three short measures of a fit's speed. Each prints its figures.

python benchmarks/fit_speed.py classes DATA_FOLDER PYTHON_WITH_THE_PEERS
python benchmarks/fit_speed.py threads
python benchmarks/fit_speed.py compiling

`threads` is on the clock, and so needs an idle machine.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from accuracy import run_trial
from scaling import generated, measure

THREAD_TEST_SHAPE = 100_000, 50


def classes(data: str, peers: str) -> None:
    for name in ("satimage", "optdigits"):
        ours = run_trial(sys.executable, Path(data), "clearsum", name, 0)["seconds"]
        theirs = run_trial(peers, Path(data), "t-boost", name, 0)["seconds"]
        print(f"{name}: {ours:.1f} s of CPU, t-boost {theirs:.1f} s, ratio {ours / theirs:.2f}")


def threads() -> None:
    frame, load = generated(*THREAD_TEST_SHAPE), os.getloadavg()[0]
    one, two = (measure(frame, count)[0] for count in (1, 2))
    print(f"one thread {one:.1f} s, two {two:.1f} s, ratio {one / two:.2f}; load before {load:.1f}")


def compiling() -> None:
    """Train twice with one cache that starts empty. Three classes need every kernel."""
    with tempfile.TemporaryDirectory() as folder:
        frame = generated(200, 5)
        frame.assign(target=frame.target * (1 + (frame.x4 > 0))).to_csv(f"{folder}/rows.csv")
        command = [sys.executable, "-m", "clearsum_cli", "train", f"{folder}/rows.csv"]
        command += ["--target", "target", "--task", "multiclass", "--out", f"{folder}/model.onnx"]
        # Threads that wait would otherwise spin, and that would count as work.
        variables = {**os.environ, "NUMBA_CACHE_DIR": folder, "OMP_WAIT_POLICY": "passive"}

        def seconds() -> float:
            before = os.times()
            subprocess.run(command, env=variables, check=True, capture_output=True)
            after = os.times()
            return sum(after[2:4]) - sum(before[2:4])

        first, second = seconds(), seconds()
    print(f"first {first:.1f} s of CPU, second {second:.1f} s, compiling {first - second:.1f} s")


if __name__ == "__main__":
    {"classes": classes, "threads": threads, "compiling": compiling}[sys.argv[1]](*sys.argv[2:])
