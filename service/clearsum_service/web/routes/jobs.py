"""Batch jobs: upload a file, poll, download, delete."""

import asyncio
import logging
import os
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path

from pydantic import BaseModel, Field
from starlette.responses import FileResponse, Response

from clearsum.batch.receipt import receipt_path
from clearsum.errors import ClearsumError
from clearsum.model import Model

from ...decision import identify
from ...failures import Failure, invalid_request
from ...jobs.job import Job, JobOptions, Order, State
from ...schemas import ModelIdentity
from ..calls.bodies import check_headers, pieces
from ..calls.call import JSON, Call, Operation, json_response

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".parquet": "application/vnd.apache.parquet",
    ".jsonl": "application/jsonl",
    ".json": JSON,
}
RESULT_FILES = dict.fromkeys(each for each in MEDIA_TYPES.values() if each != JSON)

logger = logging.getLogger("bentoml.clearsum")


class JobReply(State):
    id: str
    model: ModelIdentity
    options: JobOptions
    created: datetime
    expires: datetime | None = Field(description="When the job and its files are deleted")


class JobList(BaseModel):
    jobs: list[JobReply]


async def create_job(call: Call) -> Response:
    """Score a file, which is the request's whole body"""
    queue, options = call.worker.jobs, _read_options(call)
    model = call.worker.catalogue.find(options.model)
    if call.request.headers.get("content-type", "").lower().startswith("multipart/"):
        message = "send the file itself as the body, as curl --data-binary @FILE does"
        raise Failure(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "unsupported_body", message)
    check_headers(call, call.worker.settings.max_upload_bytes)
    try:
        job = await asyncio.to_thread(queue.reserve)
        try:
            order = await _receive(call, job, model, options)
        except BaseException:
            queue.discard(job)
            raise
    except (OSError, ClearsumError) as error:
        logger.error("a job could not be stored: %s", error)
        message = "the folder of jobs cannot be written; see the server's log"
        raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "jobs_unavailable", message) from None
    response = json_response(_describe(call, job, order, State()), HTTPStatus.ACCEPTED)
    response.headers["Location"] = f"/jobs/{job.id}"
    return response


def _read_options(call: Call) -> JobOptions:
    query = call.request.query_params
    if repeated := [name for name in query if name != "keep" and len(query.getlist(name)) > 1]:
        raise invalid_request(repeated[0], "is given twice")
    return JobOptions.model_validate({**query, "keep": query.getlist("keep")})


async def _receive(call: Call, job: Job, model: Model, options: JobOptions) -> Order:
    """The job keeps its own copy of the model, which the server may swap in the meantime."""
    with job.file("input", options).open("wb") as upload, job.model.open("wb") as copy:
        async for piece in pieces(call, call.worker.settings.max_upload_bytes):
            await asyncio.to_thread(upload.write, piece)
        if not upload.tell():
            raise invalid_request(None, "it must hold the file to score")
        await asyncio.to_thread(copy.write, model.file.content)
        for file in (upload, copy):
            file.flush()
            await asyncio.to_thread(os.fsync, file.fileno())
    identity = ModelIdentity(**identify(model))
    order = Order(owner=call.key_name, created=datetime.now(UTC), model=identity, options=options)
    await asyncio.to_thread(job.place, order)
    return order


def _describe(call: Call, job: Job, order: Order, state: State) -> JobReply:
    expires = state.ended + call.worker.jobs.lifetime if state.ended else None
    facts = order.model_dump(exclude={"owner"}) | state.model_dump()
    return JobReply(id=job.id, expires=expires, **facts)


async def _find(call: Call) -> tuple[Job, Order, State]:
    text = call.request.path_params["id"]
    return await asyncio.to_thread(call.worker.jobs.find, text, call.key_name)


async def list_jobs(call: Call) -> Response:
    """List your jobs, oldest first"""
    placed = await asyncio.to_thread(call.worker.jobs.placed)
    own = [_describe(call, *each) for each in placed if each[1].owner == call.key_name]
    return json_response(JobList(jobs=own))


async def show_job(call: Call) -> Response:
    """Read a job's status and progress"""
    return json_response(_describe(call, *await _find(call)))


async def delete_job(call: Call) -> Response:
    """Cancel a job if it has not ended, and delete its files"""
    job, _, _ = await _find(call)
    await asyncio.to_thread(call.worker.jobs.discard, job)
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def _succeeded(call: Call) -> tuple[Job, JobOptions]:
    job, order, state = await _find(call)
    if state.status != "succeeded":
        message = f"the job has no files to give, since its status is {state.status}"
        raise Failure(HTTPStatus.CONFLICT, "no_result", message)
    return job, order.options


def _download(path: Path) -> Response:
    return FileResponse(path, media_type=MEDIA_TYPES[path.suffix], filename=path.name)


async def job_result(call: Call) -> Response:
    """Download the scored rows"""
    job, options = await _succeeded(call)
    return _download(job.file("result", options))


async def job_rejects(call: Call) -> Response:
    """Download the rows that were set aside, each with its cause"""
    job, options = await _succeeded(call)
    if not options.rejects:
        raise Failure(HTTPStatus.CONFLICT, "no_result", "the job was made without rejects=true")
    return _download(job.file("rejects", options))


async def job_receipt(call: Call) -> Response:
    """Download the receipt: the model's id, the files' hashes and the counts"""
    job, options = await _succeeded(call)
    return _download(receipt_path(job.file("result", options)))


OPERATIONS = [
    Operation("POST", "/jobs", "predict", create_job, {JSON: JobReply}, HTTPStatus.ACCEPTED),
    Operation("GET", "/jobs", "predict", list_jobs, {JSON: JobList}),
    Operation("GET", "/jobs/{id}", "predict", show_job, {JSON: JobReply}),
    Operation("DELETE", "/jobs/{id}", "predict", delete_job, status=HTTPStatus.NO_CONTENT),
    Operation("GET", "/jobs/{id}/result", "predict", job_result, RESULT_FILES),
    Operation("GET", "/jobs/{id}/rejects", "predict", job_rejects, RESULT_FILES),
    Operation("GET", "/jobs/{id}/receipt", "predict", job_receipt, {JSON: None}),
]
