"""The Open Inference Protocol (v2, REST). A model's version is its id."""

from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.responses import Response

from clearsum.core.features import NumericFeature
from clearsum.errors import quote
from clearsum.model import Model
from clearsum.version import VERSION

from ...deciding.predictor import ScoredBatch
from ...failures import Failure, check_record_count, invalid_request
from ...schemas import ErrorDetail, ReferenceText
from ..calls.bodies import ShapeGuard, read_body
from ..calls.call import JSON, Call, ErrorForm, Operation, json_response
from ..inputs.tensors import InputTensor, Message, datatype_of, numpy_type, pack
from .health import check_ready

JSON_LENGTH = "Inference-Header-Content-Length"
BINARY = "application/octet-stream"

Output = Callable[[ScoredBatch, slice], NDArray[Any]]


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
    """The protocol's clients need `error` to be text, so the usual parts stand beside it."""

    error: str
    code: str
    message: str
    details: list[ErrorDetail]


def _refuse(failure: Failure) -> Response:
    return json_response({"error": failure.message, **failure.body()["error"]}, failure.status)


def _outputs_of(model: Model) -> dict[str, Output]:
    """Each takes a batch and some of its rows."""

    def attribute(name: str) -> Output:
        return lambda batch, rows: getattr(batch.explanation, name)[rows]

    def as_json(name: str) -> Output:
        return lambda batch, rows: _texts(
            [to_json(each).decode() for each in attribute(name)(batch, rows)]
        )

    def intercept(batch: ScoredBatch, rows: slice) -> NDArray[Any]:
        return np.broadcast_to(batch.explanation.intercept, batch.explanation.score.shape)[rows]

    metadata = model.metadata
    names = ["prediction", *["probability"] * bool(model.labels), "score"]
    names += ["offset"] * bool(metadata.offset)
    return {
        **{name: attribute(name) for name in names},
        "intercept": intercept,
        "contributions": attribute("contributions"),
        "reasons": as_json("reasons"),
        "flags": as_json("flags"),
        "decision_id": lambda batch, rows: _texts(list(map(str, batch.ids[rows]))),
    }


def _texts(values: list[str]) -> NDArray[Any]:
    return np.array(values, object)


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


async def server_metadata(_: Call) -> Response:
    """The server's name, version and extensions"""
    extensions = ["binary_tensor_data"]
    return json_response({"name": "clearsum", "version": VERSION, "extensions": extensions})


async def server_live(_: Call) -> Response:
    """Whether the process answers"""
    return json_response({"live": True})


async def server_ready(call: Call) -> Response:
    """Whether decisions can be made and logged"""
    check_ready(call.worker)
    return json_response({"ready": True})


async def model_ready(call: Call) -> Response:
    """Whether this model can decide"""
    check_ready(call.worker)
    name, models = call.request.path_params["name"], call.worker.catalogue.models
    if name not in models:  # A probe needs no key, so it is not told the other names.
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", "there is no such model")
    return json_response({"name": _find_model(call).name, "ready": True})


async def model_metadata(call: Call) -> Response:
    """A model's input and output tensors"""
    model = _find_model(call)
    nothing = ScoredBatch(model.explain([]), [])
    empty = {name: output(nothing, slice(0)) for name, output in _outputs_of(model).items()}
    outputs = [
        {"name": name, "datatype": datatype_of(values), "shape": [-1, *values.shape[1:]]}
        for name, values in empty.items()
    ]
    heading = {"name": model.name, "versions": [model.id], "platform": "onnx_onnxv1"}
    return json_response({**heading, "inputs": inputs_of(model), "outputs": outputs})


async def infer(call: Call) -> Response:
    """Score one tensor of shape [n] for each feature"""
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
            values = offered[name](batch, rows)
            own.append(pack(values) if binary[name] else to_json(values.ravel().tolist())[1:-1])
            shape = [len(records), *values.shape[1:]]
            headings[name] = {"name": name, "datatype": datatype_of(values), "shape": shape}
    heading = {"model_name": model.name, "model_version": model.id}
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
    heading: dict[str, str], outputs: list[tuple[dict[str, Any], bool, list[bytes]]]
) -> Response:
    """Each output is its own heading, whether it is binary, and its data in parts."""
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


_OF_THE_SERVER = [
    Operation("GET", "/v2", "key", server_metadata, {JSON: None}),
    Operation("GET", "/v2/health/live", "nothing", server_live, {JSON: None}),
    Operation("GET", "/v2/health/ready", "nothing", server_ready, {JSON: None}),
]
_OF_A_MODEL = [
    operation
    for path in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
    for operation in (
        Operation("GET", path, "key", model_metadata, {JSON: None}),
        Operation("GET", f"{path}/ready", "nothing", model_ready, {JSON: None}),
        Operation("POST", f"{path}/infer", "predict", infer, {JSON: None, BINARY: None}),
    )
]
OPERATIONS = [
    replace(each, errors=ErrorForm(InferenceError, _refuse))
    for each in _OF_THE_SERVER + _OF_A_MODEL
]
