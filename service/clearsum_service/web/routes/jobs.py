"""Batch jobs: upload a file, poll, download, delete."""

import asyncio
import logging
import os
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from clearsum.batch.receipt import receipt_path
from clearsum.errors import ClearsumError
from clearsum.model import Model

from ...failures import Failure, invalid_request
from ...jobs.job import Job, JobOptions, Order, State
from ...schemas import ModelIdentity, identify
from ..calls.bodies import check_headers, pieces
from ..calls.call import Call, MayPredict
from ..calls.replies import BINARY, BODY_ERRORS, JSON, KEY_ERRORS, Route, errors, json_response

MEDIA_TYPES = {
    ".csv": "text/csv",
    ".parquet": "application/vnd.apache.parquet",
    ".jsonl": "application/jsonl",
    ".json": JSON,
}
# How OpenAPI describes an upload, and a download of rows.
UPLOAD = {"required": True, "content": {BINARY: {"schema": {"type": "string", "format": "binary"}}}}
ROWS: dict[int | str, dict[str, Any]] = {
    200: {"content": {each: {} for each in MEDIA_TYPES.values() if each != JSON}},
    **errors(404, 409),
}

logger = logging.getLogger("bentoml.clearsum")
router = APIRouter(route_class=Route, tags=["jobs"], responses=errors(*KEY_ERRORS))


class JobReply(State):
    id: str
    model: ModelIdentity
    options: JobOptions
    created: datetime
    expires: datetime | None = Field(description="When the job and its files are deleted")


class JobList(BaseModel):
    jobs: list[JobReply]


@router.post(
    "/jobs",
    status_code=HTTPStatus.ACCEPTED,
    response_model=JobReply,
    responses=errors(*BODY_ERRORS),
    openapi_extra={"requestBody": UPLOAD},
    summary="Score a file, which is the request's whole body",
)
async def create_job(call: MayPredict, options: Annotated[JobOptions, Query()]) -> Response:
    queue, query = call.worker.jobs, call.request.query_params
    if repeated := [name for name in query if name != "keep" and len(query.getlist(name)) > 1]:
        raise invalid_request(repeated[0], "is given twice")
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
    order = Order(
        owner=call.key_name,
        created=datetime.now(UTC),
        model=identity,
        options=options,
        most_bytes=call.worker.settings.max_upload_bytes,
    )
    await asyncio.to_thread(job.place, order)
    return order


def _describe(call: Call, job: Job, order: Order, state: State) -> JobReply:
    expires = state.ended + call.worker.jobs.lifetime if state.ended else None
    facts = order.model_dump(exclude={"owner"}) | state.model_dump()
    return JobReply(id=job.id, expires=expires, **facts)


async def _find(call: Call, id: str) -> tuple[Job, Order, State]:
    return await asyncio.to_thread(call.worker.jobs.find, id, call.key_name)


@router.get("/jobs", response_model=JobList, summary="List your jobs, oldest first")
async def list_jobs(call: MayPredict) -> Response:
    placed = await asyncio.to_thread(call.worker.jobs.placed)
    own = [_describe(call, *each) for each in placed if each[1].owner == call.key_name]
    return json_response(JobList(jobs=own))


@router.get(
    "/jobs/{id}",
    response_model=JobReply,
    responses=errors(404),
    summary="Read a job's status and progress",
)
async def show_job(call: MayPredict, id: str) -> Response:
    return json_response(_describe(call, *await _find(call, id)))


@router.delete(
    "/jobs/{id}",
    status_code=HTTPStatus.NO_CONTENT,
    responses=errors(404),
    summary="Cancel a job if it has not ended, and delete its files",
)
async def delete_job(call: MayPredict, id: str) -> Response:
    job, _, _ = await _find(call, id)
    await asyncio.to_thread(call.worker.jobs.discard, job)
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def _succeeded(call: Call, id: str) -> tuple[Job, JobOptions]:
    job, order, state = await _find(call, id)
    if state.status != "succeeded":
        message = f"the job has no files to give, since its status is {state.status}"
        raise Failure(HTTPStatus.CONFLICT, "no_result", message)
    return job, order.options


def _download(path: Path) -> Response:
    return FileResponse(path, media_type=MEDIA_TYPES[path.suffix], filename=path.name)


@router.get(
    "/jobs/{id}/result",
    response_class=FileResponse,
    responses=ROWS,
    summary="Download the scored rows",
)
async def job_result(call: MayPredict, id: str) -> Response:
    job, options = await _succeeded(call, id)
    return _download(job.file("result", options))


@router.get(
    "/jobs/{id}/rejects",
    response_class=FileResponse,
    responses=ROWS,
    summary="Download the rows that were set aside, each with its cause",
)
async def job_rejects(call: MayPredict, id: str) -> Response:
    job, options = await _succeeded(call, id)
    if not options.rejects:
        raise Failure(HTTPStatus.CONFLICT, "no_result", "the job was made without rejects=true")
    return _download(job.file("rejects", options))


@router.get(
    "/jobs/{id}/receipt",
    response_model=dict,
    responses=errors(404, 409),
    summary="Download the receipt: the model's id, the files' hashes and the counts",
)
async def job_receipt(call: MayPredict, id: str) -> Response:
    job, options = await _succeeded(call, id)
    return _download(receipt_path(job.file("result", options)))
