"""Batch jobs: upload a file, poll, download, delete."""

import asyncio
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field
from starlette.types import Message, Receive, Scope, Send

from clearsum.batch.receipt import receipt_path
from clearsum.model import Model

from ...deadlines import JOB_FOLDER_SECONDS
from ...failures import Failure, check_recourse, invalid_request
from ...jobs.job import Damage, Job, JobOptions, Order, State
from ...jobs.upload import Upload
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
    **errors(404, 409, 410),
}

router = APIRouter(route_class=Route, tags=["jobs"], responses=errors(*KEY_ERRORS, 503))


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
    if options.recourse:
        check_recourse(model)
    if call.request.headers.get("content-type", "").lower().startswith("multipart/"):
        message = "send the file itself as the body, as curl --data-binary @FILE does"
        raise Failure(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "unsupported_body", message)
    check_headers(call, call.worker.settings.max_upload_bytes)
    upload = await queue.reserve(options)
    try:
        order = await _receive(call, upload, model, options)
    except BaseException:
        await queue.disk.tidy(queue.give_up, upload)
        raise
    response = json_response(_describe(call, upload.job, order, State()), HTTPStatus.ACCEPTED)
    response.headers["Location"] = f"/jobs/{upload.job.id}"
    return response


async def _receive(call: Call, upload: Upload, model: Model, options: JobOptions) -> Order:
    disk, size = call.worker.jobs.disk, 0
    async for piece in pieces(call, call.worker.settings.max_upload_bytes):
        await call.place.hold(len(piece))
        await disk.run(upload.write, piece)
        size += len(piece)
    if not size:
        raise invalid_request(None, "it must hold the file to score")
    identity = ModelIdentity(**identify(model))
    order = Order(
        owner=call.key_name,
        created=datetime.now(UTC),
        model=identity,
        options=options,
        most_bytes=call.worker.settings.max_upload_bytes,
    )
    await disk.run(upload.finish, model.file.content, order)
    return order


def _describe(call: Call, job: Job, order: Order, state: State) -> JobReply:
    expires = state.ended + call.worker.jobs.lifetime if state.ended else None
    facts = order.model_dump(exclude={"owner"}) | state.model_dump()
    return JobReply(id=job.id, expires=expires, **facts)


async def _find(call: Call, id: str) -> tuple[Job, Order, State]:
    queue = call.worker.jobs
    try:
        return await queue.disk.run(queue.find, id, call.key_name)
    except Damage as damage:
        raise _gone(damage) from None


def _gone(damage: Damage) -> Failure:
    return Failure(HTTPStatus.GONE, Damage.CODE, str(damage))


@router.get("/jobs", response_model=JobList, summary="List your jobs, oldest first")
async def list_jobs(call: MayPredict) -> Response:
    placed = await call.worker.jobs.disk.run(call.worker.jobs.placed)
    own = [_describe(call, *each) for each in placed if each[1].owner == call.key_name]
    return json_response(JobList(jobs=own))


@router.get(
    "/jobs/{id}",
    response_model=JobReply,
    responses=errors(404, 410),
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
    await call.worker.jobs.disk.run(call.worker.jobs.delete, id, call.key_name)
    return Response(status_code=HTTPStatus.NO_CONTENT)


async def _succeeded(call: Call, id: str) -> tuple[Job, JobOptions]:
    job, order, state = await _find(call, id)
    if state.status != "succeeded":
        message = f"the job has no files to give, since its status is {state.status}"
        raise Failure(HTTPStatus.CONFLICT, "no_result", message)
    return job, order.options


async def _download(call: Call, job: Job, path: Path) -> Response:
    try:
        await call.worker.jobs.disk.run(job.check_whole, path)
    except Damage as damage:
        raise _gone(damage) from None
    return _Download(path, media_type=MEDIA_TYPES[path.suffix], filename=path.name)


class _Download(FileResponse):
    """Each read of the file has the folder's deadline. The caller's side has its own pace."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_piece(message: Message) -> None:
            reading.reschedule(None)
            await send(message)
            reading.reschedule(asyncio.get_running_loop().time() + JOB_FOLDER_SECONDS)

        # In a task that can be left behind, since closing a file waits for a read that hangs.
        sending = asyncio.create_task(super().__call__(scope, receive, send_piece))
        try:
            async with asyncio.timeout(JOB_FOLDER_SECONDS) as reading:
                await asyncio.shield(sending)
        finally:
            sending.cancel()


@router.get(
    "/jobs/{id}/result",
    response_class=FileResponse,
    responses=ROWS,
    summary="Download the scored rows",
)
async def job_result(call: MayPredict, id: str) -> Response:
    job, options = await _succeeded(call, id)
    return await _download(call, job, job.file("result", options))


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
    return await _download(call, job, job.file("rejects", options))


@router.get(
    "/jobs/{id}/receipt",
    response_model=dict,
    responses=errors(404, 409, 410),
    summary="Download the receipt: the model's id, the files' hashes and the counts",
)
async def job_receipt(call: MayPredict, id: str) -> Response:
    job, options = await _succeeded(call, id)
    return await _download(call, job, receipt_path(job.file("result", options)))
