"""A job while its file arrives. Each method is one step on the disk."""

import os
from contextlib import ExitStack

from clearsum.files.locks import claim
from clearsum.files.replacing import sync_folder

from .job import Job, JobOptions, Order


class Upload:
    """Its claim lets any worker see at once that the server died before the upload was whole."""

    def __init__(self, job: Job, options: JobOptions) -> None:
        self.job = job
        with ExitStack() as stack:
            stack.enter_context(claim(job.upload_claim))
            self._input = stack.enter_context(job.file("input", options).open("wb"))
            self._held = stack.pop_all()

    def write(self, piece: bytes) -> None:
        self._input.write(piece)

    def finish(self, model: bytes, order: Order) -> None:
        """The job keeps its own copy of the model, which the server may swap in the meantime."""
        with self._held, self.job.model.open("wb") as copy:
            copy.write(model)
            for file in (self._input, copy):
                file.flush()
                os.fsync(file.fileno())
            self.job.place(order)
        sync_folder(self.job.folder.parent)

    def close(self) -> None:
        self._held.close()
