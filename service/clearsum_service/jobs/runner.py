"""The process that scores one job. It takes the job's folder and the device."""

import os
import re
import sys
import time
import warnings
from contextlib import chdir, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from clearsum.batch.job import score_files
from clearsum.batch.receipt import Counts
from clearsum.batch.results import ScoreOptions
from clearsum.errors import ClearsumError
from clearsum.files.parts import FileOptions
from clearsum.format.model_file import read_model_file
from clearsum.model import Model
from clearsum.scoring.session import Device

from ..failures import as_failure
from ..schemas import Error
from .job import Job, State

REPORT_SECONDS = 0.25


def failed(code: str, message: str) -> State:
    error = Error(code=code, message=message, details=[])
    return State(status="failed", error=error, ended=datetime.now(UTC))


def _for_callers(message: str, job: Job) -> str:
    """They know neither the server's paths nor the command's flags."""
    if "--encoding" in message:
        message += "; for another format, pass input=parquet or input=xlsx"
    message = re.sub(r"--(encoding|decimal|sheet) ?", r"\1=", message)
    return message.replace(f"{job.folder}{os.sep}", "")


def run(job: Job, device: Device) -> State:
    order, parent, reported = job.read_order(), os.getppid(), 0.0
    options = order.options
    for leftover in job.folder.glob(".*.partial"):
        leftover.unlink()

    def report(share: float, counts: Counts) -> None:
        nonlocal reported
        if os.getppid() != parent or not job.order_file.exists():
            sys.exit()
        if time.monotonic() > reported + REPORT_SECONDS:
            job.update(State(status="running", progress=min(share, 1), rows=vars(counts)))
            reported = time.monotonic()

    report(0, Counts())
    reading = FileOptions(options.encoding, options.decimal, options.sheet)
    # Bare names keep the server's paths out of messages and receipts.
    with chdir(job.folder):
        try:
            counts = score_files(
                Model(read_model_file(job.model), order.model.name, device),
                Path(job.file("input", options).name),
                Path(job.file("result", options).name),
                ScoreOptions(
                    reading,
                    options.contributions,
                    options.reasons,
                    tuple(options.keep),
                    options.rejects,
                ),
                rejects=Path(job.file("rejects", options).name) if options.rejects else None,
                listener=report,
            )
        except ClearsumError as error:
            return failed("job_failed", _for_callers(str(error), job))
    return State(status="succeeded", progress=1, rows=vars(counts), ended=datetime.now(UTC))


if __name__ == "__main__":
    # This process writes to the server's log, and a library's message could quote an input.
    warnings.simplefilter("ignore")
    sys.excepthook = lambda kind, error, frames: as_failure(error)
    own = Job(Path(sys.argv[1]))
    with suppress(FileNotFoundError):
        outcome = run(own, cast(Device, sys.argv[2]))
        if own.order_file.exists():
            own.update(outcome)
            print(outcome.status)  # The caller may delete the job before this process has ended.
