"""Train on generated loan applications, serve the model, and print one explained decision."""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import require_extras
from clearsum_cli.commands.making.train import train_file

START_UP_SECONDS = 120

# A proxy set in the environment must not see calls to our own server.
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, metavar="FOLDER", help="keep the data, model and decision log"
    )


def run(arguments: argparse.Namespace) -> None:
    require_extras("train", "serve")
    if arguments.out is None:
        with tempfile.TemporaryDirectory(prefix="clearsum-demo-") as folder:
            _demonstrate(Path(folder))
        print("\nTo keep the data and the model, run: clearsum demo --out FOLDER")
        return
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ClearsumError(f"cannot make {arguments.out}: {error.strerror}") from error
    if taken := sorted(arguments.out.glob("loans.*")):
        raise ClearsumError(f"{taken[0]} already exists; choose another folder")
    _demonstrate(arguments.out)


def _demonstrate(folder: Path) -> None:
    from clearsum.files.writing import write_rows
    from clearsum_cli import loans

    data, model = folder / "loans.csv", folder / "loans.onnx"
    applications = loans.generate_applications()
    write_rows(applications, data)
    print(f"1. Generated {len(applications):,} loan applications. They describe no real people.")

    print("\n2. Training and exporting. A first run also compiles the kernels.", flush=True)
    options = {"target": loans.TARGET, "positive": "default", "special": loans.SPECIAL_CODES}
    train_file(data, model, options | loans.DIRECTIONS | loans.REASONS | {"actions": loans.ACTIONS})

    with _serving(model) as url:
        body = json.dumps({"records": [loans.EXAMPLE]})
        print(f"\n3. POST {url}/predict\n{body}\n")
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{url}/predict", body.encode(), headers)
        with _direct.open(request, timeout=30) as reply:
            _print_decision(json.load(reply)["results"][0])


@contextmanager
def _serving(model: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-P", "-m", "clearsum_cli", "serve", str(model), f"--port={port}"]
    command += [f"--{each}={model.with_name(each)}" for each in ("audit", "jobs")]
    # The settings of a real service, such as its keys and its jobs, are not the demo's.
    variables = {name: text for name, text in os.environ.items() if "CLEARSUM_" not in name}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as server,
    ):
        try:
            if not _becomes_ready(url, server):
                log.seek(0)
                raise ClearsumError(f"the service did not start:\n{log.read()}")
            yield url
        finally:
            server.terminate()


def _becomes_ready(url: str, server: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + START_UP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            _direct.open(f"{url}/readyz", timeout=5).close()
        except OSError:
            time.sleep(0.2)
        else:
            return True
    return False


def _print_decision(result: dict[str, Any]) -> None:
    print(f"Prediction: {result['prediction']}, with P(default) = {result['probability']:.3f}")
    print(f"  {result['intercept']:+8.3f}  intercept")
    for name, value in sorted(result["contributions"].items(), key=lambda item: -item[1]):
        print(f"  {value:+8.3f}  {name}")
    print(f"= {result['score']:+8.3f}  score, in log-odds")
    print("Reasons:", "; ".join(reason["text"] for reason in result["reasons"]))
    print("Flags:", ", ".join(f"{flag['feature']} is {flag['kind']}" for flag in result["flags"]))
