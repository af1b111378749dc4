"""The Open Inference Protocol (v2, REST). A model's version is its id."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any, TypeVar

import numpy as np
from fastapi import APIRouter, Depends, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from pydantic_core import to_json

from clearsum.core.features import NumericFeature
from clearsum.errors import quote
from clearsum.model import Model
from clearsum.version import VERSION

from ...decision import ScoredBatch
from ...failures import Failure, check_record_count, invalid_request
from ...schemas import ErrorDetail, ReferenceText
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import AnyKey, Anyone, Call, MayPredict
from ..calls.replies import BINARY, BODY_ERRORS, JSON, KEY_ERRORS, Route, errors, json_response
from ..inputs.tensors import InputTensor, Message, datatype_of, numpy_type, pack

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


class OutputParameters(Message):
    binary_data: bool | None = None


class WantedOutput(Message):
    name: str
    parameters: OutputParameters = OutputParameters()


class InferParameters(Message):
    binary_data_output: bool = False


class InferRequest(Message):
    id: ReferenceText | None = Field(None, description="Logged as the reference of each decision")
    parameters: InferParameters = InferParameters()
    inputs: list[InputTensor] = Field(fail_fast=True)
    outputs: list[WantedOutput] = Field([], fail_fast=True)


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


def _model_route(method: str, ending: str, **options: Any) -> Callable[[Endpoint], Endpoint]:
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
                dependencies=[Depends(parameters)],
                response_model=dict,
                **options,
            )
        return endpoint

    return register


def _outputs_of(model: Model) -> list[str]:
    """Return the fields of a decision's `Result` that this model offers as tensors."""
    absent = {"probability": not model.labels, "offset": not model.metadata.offset}
    return [field for field in OUTPUTS if not absent.get(field)]


def _output(batch: ScoredBatch, field: str, rows: slice) -> NDArray[Any]:
    """A tensor holds numbers or text, so a list of objects, such as the reasons, goes as JSON."""
    column = batch.column(field)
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
    nothing = ScoredBatch(model.explain([]), [], [])
    empty = {name: _output(nothing, name, slice(0)) for name in _outputs_of(model)}
    outputs = [
        {"name": name, "datatype": datatype_of(values), "shape": [-1, *values.shape[1:]]}
        for name, values in empty.items()
    ]
    heading = {"name": model.name, "versions": [model.id], "platform": "onnx_onnxv1"}
    return json_response({**heading, "inputs": inputs_of(model), "outputs": outputs})


@_model_route(
    "POST",
    "/infer",
    responses={200: {"content": {BINARY: {}}}, **_errors(*KEY_ERRORS, *BODY_ERRORS)},
    summary="Score one tensor of shape [n] for each feature",
)
async def infer(call: MayPredict) -> Response:
    model, settings = _find_model(call), call.worker.settings
    head, raw = await _read_json_and_binary(call)
    request = InferRequest.model_validate_json(head)
    records = _read_records(model, request.inputs, raw, settings.max_records)
    offered = _outputs_of(model)
    wanted = {each.name: each.parameters.binary_data for each in request.outputs}
    wanted = wanted or dict.fromkeys(offered)
    if unknown := [name for name in wanted if name not in offered]:
        raise invalid_request(unknown[0], f"is not one of the outputs: {', '.join(offered)}")

    binary = {
        name: request.parameters.binary_data_output if own is None else own
        for name, own in wanted.items()
    }
    pieces: dict[str, list[bytes]] = {name: [] for name in wanted}
    headings: dict[str, dict[str, Any]] = {}
    references = [request.id] * len(records) if request.id else None
    async for batch, rows in call.worker.predictor.predict(model, records, references, call.caller):
        for name, own in pieces.items():
            values = _output(batch, name, rows)
            own.append(pack(values) if binary[name] else to_json(values.ravel().tolist())[1:-1])
            shape = [len(records), *values.shape[1:]]
            headings[name] = {"name": name, "datatype": datatype_of(values), "shape": shape}
    heading: dict[str, Any] = {
        "model_name": model.name,
        "model_version": model.id,
        "parameters": {"reasons_for": model.metadata.reasons_for},
    }
    heading |= {"id": request.id} if request.id else {}
    return _reply(heading, [(headings[name], binary[name], pieces[name]) for name in wanted])


async def _read_json_and_binary(call: Call) -> tuple[bytes, bytes]:
    """Return the JSON, and the binary tensors that follow it."""
    wrong = invalid_request(JSON_LENGTH, "must be the number of bytes of JSON that start the body")
    given = call.request.headers.get(JSON_LENGTH)
    if given is not None and not (given.isdecimal() and len(given) < 16):
        raise wrong
    length = None if given is None else int(given)
    body = await read_body(call, ShapeGuard(call.worker.settings.max_nesting), length)
    if length is None:
        return bytes(body), b""
    if length > len(body):
        raise wrong
    return bytes(body[:length]), bytes(body[length:])


def _read_records(
    model: Model, inputs: list[InputTensor], raw: bytes, most_records: int
) -> list[dict[str, Any]]:
    tensors: dict[str, tuple[InputTensor, bytes | None]] = {}
    start = 0
    for tensor in inputs:
        if tensor.name in tensors:
            raise tensor.refusal("is given twice")
        size = tensor.parameters.binary_data_size
        tensors[tensor.name] = tensor, None if size is None else raw[start : start + size]
        start += size or 0
    if start != len(raw):
        raise invalid_request(None, f"the tensors claim {start} bytes, and {len(raw)} were sent")

    encoder, columns = model.encoder, {}
    codes = {
        each.name: each.special for each in encoder.features if isinstance(each, NumericFeature)
    }
    for name, field in zip(encoder.names, encoder.fields(tensors), strict=True):
        if not isinstance(field, str):
            raise invalid_request(name, "needs exactly one tensor of that name")
        tensor, own = tensors[field]
        check_record_count(tensor.rows, most_records)
        columns[field] = _with_exact_codes(tensor, tensor.cells(own), codes.get(name, ()))
    if len({len(cells) for cells in columns.values()}) > 1:
        raise invalid_request("inputs", "the tensors differ in length")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _with_exact_codes(tensor: InputTensor, cells: list[Any], codes: tuple[float, ...]) -> list[Any]:
    """A special code such as -999.9 is another number once it has been through FP32."""
    if tensor.datatype != "FP32" or not codes:
        return cells
    exact = dict(zip(np.array(codes).astype(numpy_type("FP32")).tolist(), codes, strict=True))
    return [exact.get(cell, cell) if type(cell) is float else cell for cell in cells]


def _reply(
    heading: dict[str, Any], outputs: list[tuple[dict[str, Any], bool, list[bytes]]]
) -> Response:
    """Each output is its own heading, whether it is binary, and its data in pieces."""
    tensors, raw = [], []
    for own, is_binary, pieces in outputs:
        if is_binary:
            tensors.append(
                to_json(own | {"parameters": {"binary_data_size": sum(map(len, pieces))}})
            )
            raw += pieces
        else:
            tensors.append(b'%b,"data":[%b]}' % (to_json(own)[:-1], b",".join(pieces)))
    head = b'%b,"outputs":[%b]}' % (to_json(heading)[:-1], b",".join(tensors))
    if not raw:
        return Response(head, media_type=JSON)
    return Response(
        b"".join([head, *raw]), headers={JSON_LENGTH: str(len(head))}, media_type=BINARY
    )
