"""The process that scores one job. It takes the job's folder and the device."""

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
from clearsum.files.reading import check_unpacked_size
from clearsum.format.model_file import read_model_file
from clearsum.model import Model
from clearsum.scoring.session import Device

from ..failures import as_failure
from ..processes import follow_parent
from .job import Damage, Job, State, failed

REPORT_SECONDS = 0.25


def _for_callers(error: ClearsumError) -> str:
    """They give options in the query string, which also says what format the upload has."""
    text = error.message.worded(lambda option: f"{option.name.replace('-', '_')}={option.value}")
    if error.message.advises("encoding"):
        text += "; for another format, pass input=parquet or input=xlsx"
    return text


def run(job: Job, device: Device) -> State:
    order, reported = job.read_order(), 0.0
    options = order.options
    # The job as seen from its own folder. Bare names keep the server's paths out of messages and
    # receipts.
    here = Job(Path())
    for leftover in job.folder.glob(".*.partial"):
        leftover.unlink()
    for needed in (job.model, job.file("input", options)):
        if not needed.is_file():
            return failed(Damage.CODE, str(Damage(job, needed, "is missing")))

    def report(share: float, counts: Counts) -> None:
        nonlocal reported
        if not job.order_file.exists():
            sys.exit()
        if time.monotonic() > reported + REPORT_SECONDS:
            here.update(State(status="running", progress=min(share, 1), rows=vars(counts)))
            reported = time.monotonic()

    with chdir(job.folder):
        report(0, Counts())
        try:
            reading = FileOptions(
                options.encoding, options.decimal, options.sheet, options.header_row
            )
            if order.most_bytes:
                check_unpacked_size(here.file("input", options), order.most_bytes)
            counts = score_files(
                Model(read_model_file(here.model), order.model.name, device, graph_only=True),
                here.file("input", options),
                here.file("result", options),
                ScoreOptions(
                    reading,
                    options.contributions,
                    options.reasons,
                    tuple(options.keep),
                    options.rejects,
                    options.recourse,
                ),
                rejects=here.file("rejects", options) if options.rejects else None,
                listener=report,
            )
        except ClearsumError as error:
            return failed("job_failed", _for_callers(error))
    job.record_sizes()
    return State(status="succeeded", progress=1, rows=vars(counts), ended=datetime.now(UTC))


if __name__ == "__main__":
    # This process writes to the server's log, and a library's message could quote an input.
    warnings.simplefilter("ignore")
    sys.excepthook = lambda kind, error, frames: as_failure(error)
    follow_parent()
    own = Job(Path(sys.argv[1]))
    with suppress(FileNotFoundError, Damage):
        outcome = run(own, cast(Device, sys.argv[2]))
        if own.order_file.exists():
            own.update(outcome)
            print(outcome.status)  # The caller may delete the job before this process has ended.
