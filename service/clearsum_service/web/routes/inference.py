"""The Open Inference Protocol (v2, REST). A model's version is its id."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

import numpy as np
from fastapi import APIRouter, Depends, Response
from numpy.typing import NDArray
from pydantic import BaseModel
from pydantic_core import to_json

from clearsum.core.features import NumericFeature
from clearsum.errors import quote
from clearsum.model import Model
from clearsum.version import VERSION

from ...deciding.decided import Decided, Slice
from ...decision import ScoredBatch
from ...failures import Failure, invalid_request
from ...schemas import ErrorDetail
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import AnyKey, Anyone, Call, MayPredict
from ..calls.deciding import KEY_HEADER, Attempt, answer_once, may_be_a_repeat
from ..calls.replies import BINARY, BODY_ERRORS, JSON, KEY_ERRORS, Route, errors, json_response
from ..calls.streams import Sections, count_bytes, respond_with
from ..inputs.infer_request import InferRequest, Tensors, read_infer_request
from ..inputs.tensors import datatype_of, pack

JSON_LENGTH = "Inference-Header-Content-Length"
OUTPUTS = (
    "prediction",
    "probability",
    "score",
    "offset",
    "intercept",
    "contributions",
    "reasons",
    "flags",
    "decision_id",
)


class InferenceError(BaseModel):
    """The protocol's clients need `error` to be text, so the usual fields stand beside it."""

    error: str
    code: str
    message: str
    details: list[ErrorDetail]


class _InferenceRoute(Route):
    @staticmethod
    def error_body(failure: Failure) -> dict[str, Any]:
        return {"error": failure.message, **failure.body()["error"]}


# These two only declare the paths' parameters, so that one function can serve both forms of a path.
async def _name(name: str) -> None: ...
async def _name_and_version(name: str, version: str) -> None: ...


Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])

router = APIRouter(route_class=_InferenceRoute, tags=["inference"])
_errors = partial(errors, shape=InferenceError)


def _model_route(
    method: str, ending: str, headers: Sequence[Any] = (), **options: Any
) -> Callable[[Endpoint], Endpoint]:
    """Like `router.api_route`, for both of a model's paths: with its version, and without."""

    def register(endpoint: Endpoint) -> Endpoint:
        for start, parameters in (
            ("/v2/models/{name}", _name),
            ("/v2/models/{name}/versions/{version}", _name_and_version),
        ):
            router.add_api_route(
                start + ending,
                endpoint,
                methods=[method],
                dependencies=[Depends(parameters), *headers],
                response_model=dict,
                **options,
            )
        return endpoint

    return register


def _outputs_of(model: Model) -> list[str]:
    """Return the fields of a decision's `Result` that this model offers as tensors."""
    absent = {"probability": not model.labels, "offset": not model.metadata.offsets}
    return [field for field in OUTPUTS if not absent.get(field)]


def _output(field: str, own: Slice) -> NDArray[Any]:
    """A tensor holds numbers or text, so a list of objects, such as the reasons, goes as JSON."""
    column, rows = own.batch.column(field), own.rows
    assert column is not None, "`_outputs_of` offers only the fields that the model has"
    if not isinstance(column, list):
        return column[rows]
    texts = [each if isinstance(each, str) else to_json(each).decode() for each in column[rows]]
    return np.array(texts, object)


def inputs_of(model: Model) -> list[dict[str, Any]]:
    features = model.metadata.features
    categories = {each.name for each in features if not isinstance(each, NumericFeature)}
    return [
        {"name": name, "datatype": "BYTES" if name in categories else "FP64", "shape": [-1]}
        for name in model.encoder.names
    ]


def _find_model(call: Call) -> Model:
    model = call.worker.catalogue.find(call.request.path_params["name"])
    if (wanted := call.request.path_params.get("version", model.id)) != model.id:
        message = f"there is no version {quote(wanted)}; a model's version is its id"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", message)
    return model


@router.get(
    "/v2",
    response_model=dict,
    responses=_errors(*KEY_ERRORS),
    summary="The server's name, version and extensions",
)
async def server_metadata(_: AnyKey) -> Response:
    extensions = ["binary_tensor_data"]
    return json_response({"name": "clearsum", "version": VERSION, "extensions": extensions})


@router.get(
    "/v2/health/live",
    response_model=dict,
    responses=_errors(503),
    summary="Whether the process answers",
)
async def server_live() -> Response:
    return json_response({"live": True})


@router.get(
    "/v2/health/ready",
    response_model=dict,
    responses=_errors(503),
    summary="Whether decisions can be made and logged",
)
async def server_ready(call: Anyone) -> Response:
    call.worker.readiness.check()
    return json_response({"ready": True})


@_model_route("GET", "/ready", responses=_errors(404, 503), summary="Whether this model can decide")
async def model_ready(call: Anyone) -> Response:
    name, models = call.request.path_params["name"], call.worker.catalogue.models
    call.worker.readiness.check(name)
    if name not in models:  # A probe needs no key, so it is not told the other names.
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", "there is no such model")
    return json_response({"name": _find_model(call).name, "ready": True})


@_model_route(
    "GET", "", responses=_errors(*KEY_ERRORS, 404), summary="A model's input and output tensors"
)
async def model_metadata(call: AnyKey) -> Response:
    model = _find_model(call)
    nothing = Slice(ScoredBatch(model.explain([]), [], []), slice(0))
    empty = {name: _output(name, nothing) for name in _outputs_of(model)}
    outputs = [
        {"name": name, "datatype": datatype_of(values), "shape": [-1, *values.shape[1:]]}
        for name, values in empty.items()
    ]
    heading = {"name": model.name, "versions": [model.id], "platform": "onnx_onnxv1"}
    return json_response({**heading, "inputs": inputs_of(model), "outputs": outputs})


@_model_route(
    "POST",
    "/infer",
    headers=[KEY_HEADER],
    responses={200: {"content": {BINARY: {}}}, **_errors(*KEY_ERRORS, *BODY_ERRORS)},
    summary="Score one tensor of shape [n] for each feature",
)
async def infer(call: MayPredict) -> Response:
    if not may_be_a_repeat(call):
        _find_model(call)  # Refuse before the body is read.
    given = call.request.headers.get(JSON_LENGTH)
    if given is not None and not (given.isdecimal() and len(given) < 16):
        raise _wrong_json_length()
    length = None if given is None else int(given)
    body = await read_body(call, ShapeGuard(call.worker.settings.max_nesting), length)
    if (length or 0) > len(body):
        raise _wrong_json_length()
    return await answer_once(call, body, partial(_answer, len(body) if length is None else length))


def _wrong_json_length() -> Failure:
    return invalid_request(JSON_LENGTH, "must be the number of bytes of JSON that start the body")


async def _answer(json_bytes: int, attempt: Attempt) -> Response:
    call, body = attempt.call, attempt.body
    model, most_records = attempt.first_model or _find_model(call), call.worker.settings.max_records
    challenger = call.worker.catalogue.challenger_of(model)
    readers = [model, challenger] if challenger else [model]
    request, inputs = await read_infer_request(body[:json_bytes], readers, most_records)
    tensors = await Tensors.of(inputs, body[json_bytes:])
    records = await tensors.records_for(model, most_records)
    shadow_records = await tensors.records_beside(records, challenger) if challenger else None
    del tensors  # It holds a copy of the body.
    is_binary = _wanted_outputs(model, request)
    references = [request.id] * len(records) if request.id else None
    decided = await attempt.decide(model, records, references, shadow_records)

    head, raw = await _write_reply(decided, request.id, is_binary)
    headers = {JSON_LENGTH: str(await count_bytes(head))} if raw else None
    response = await respond_with(call, [*head, *raw], BINARY if raw else JSON, headers)
    return await attempt.hand_over(decided, response)


def _wanted_outputs(model: Model, request: InferRequest) -> dict[str, bool]:
    """Return each output's name, and whether it is wanted in binary."""
    offered = _outputs_of(model)
    wanted = {each.name: each.parameters.binary_data for each in request.outputs}
    wanted = wanted or dict.fromkeys(offered)
    if unknown := [name for name in wanted if name not in offered]:
        raise invalid_request(unknown[0], f"is not one of the outputs: {', '.join(offered)}")
    usual = request.parameters.binary_data_output
    return {name: usual if own is None else own for name, own in wanted.items()}


async def _write_reply(
    decided: Decided, request_id: str | None, is_binary: dict[str, bool]
) -> tuple[Sections, Sections]:
    """Return the JSON, and the binary tensors that follow it."""
    model, sample = decided.model, Slice(decided.slices[0]().batch, slice(0))
    heading: dict[str, Any] = {
        "model_name": model.name,
        "model_version": model.id,
        "parameters": {"reasons_for": model.metadata.reasons_for},
    }
    heading |= {"id": request_id} if request_id else {}
    head: list[Iterable[bytes]] = [[to_json(heading)[:-1], b',"outputs":[']]
    raw = []
    for place, name in enumerate(is_binary):
        empty, comma = _output(name, sample), b"," if place else b""
        shape = [decided.count, *empty.shape[1:]]
        tensor = {"name": name, "datatype": datatype_of(empty), "shape": shape}
        if is_binary[name]:
            raw.append(decided.write(partial(_as_binary, name)))
            size = {"binary_data_size": await count_bytes(raw[-1:])}
            head.append([comma, to_json(tensor | {"parameters": size})])
        else:
            data = decided.write(partial(_as_json, name), b",")
            head += [[comma, to_json(tensor)[:-1], b',"data":['], data, [b"]}"]]
    return [*head, [b"]}"]], raw


def _as_binary(field: str, own: Slice) -> bytes:
    return pack(_output(field, own))


def _as_json(field: str, own: Slice) -> bytes:
    return to_json(_output(field, own).ravel().tolist())[1:-1]
