"""Read a request of the Open Inference Protocol, and turn its tensors into records."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from clearsum.core.features import NumericFeature
from clearsum.model import Model

from ...failures import check_record_count, invalid_request
from ...schemas import ReferenceText
from .large_json import PIECE_BYTES, SINGLE, Fields, ListOf, Wanted, parse_in_pieces
from .predict_request import could_be_input_of
from .tensors import InputTensor, Message, numpy_type

MEMBERS_IN_A_TURN = 1000

Member = TypeVar("Member")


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


class Rows(Sequence[dict[str, Any]]):
    """Columns seen as records, each of which is made only when it is asked for."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns = columns

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getitem__(self, row: Any) -> Any:
        return {name: cells[row] for name, cells in self._columns.items()}


async def read_infer_request(head: bytearray, most_records: int) -> InferRequest:
    if len(head) <= PIECE_BYTES:
        return InferRequest.model_validate_json(head)
    request = await parse_in_pieces(head, _wanted(most_records))
    for field, kind in (("inputs", InputTensor), ("outputs", WantedOutput)):
        members = request.get(field) if isinstance(request, dict) else None
        if not isinstance(members, list):
            continue
        # A member that is wrong stays as it is, to be refused below with its place.
        with suppress(ValidationError):
            async for place in _in_turns(range(len(members))):
                members[place] = kind.model_validate(members[place])
    return InferRequest.model_validate(request)


def _wanted(most_records: int) -> Wanted:
    def fields(**wanted: Wanted) -> Fields:
        return Fields(wanted.get)

    tensor = fields(
        name=SINGLE,
        shape=ListOf(SINGLE, 3),
        datatype=SINGLE,
        parameters=fields(binary_data_size=SINGLE),
        data=ListOf(ListOf(SINGLE, 1), most_records),
    )
    return fields(
        id=SINGLE,
        parameters=fields(binary_data_output=SINGLE),
        inputs=ListOf(tensor),
        outputs=ListOf(fields(name=SINGLE, parameters=fields(binary_data=SINGLE))),
    )


async def read_records(
    model: Model, inputs: list[InputTensor], raw: bytearray, most_records: int
) -> Rows:
    """`raw` is the binary tensors that follow the JSON."""
    tensors = await _tensors_by_name(model, inputs, raw)
    encoder, columns = model.encoder, {}
    codes = {
        each.name: each.special for each in encoder.features if isinstance(each, NumericFeature)
    }
    for name, field in zip(encoder.names, encoder.fields(tensors), strict=True):
        if not isinstance(field, str):
            raise invalid_request(name, "needs exactly one tensor of that name")
        tensor, own = tensors[field]
        check_record_count(tensor.rows, most_records)
        if tensor.rows > MEMBERS_IN_A_TURN:
            await asyncio.sleep(0)
        cells = tensor.cells(None if own is None else raw[own])
        columns[field] = _with_exact_codes(tensor, cells, codes.get(name, ()))
    if len({len(cells) for cells in columns.values()}) > 1:
        raise invalid_request("inputs", "the tensors differ in length")
    return Rows(columns)


async def _tensors_by_name(
    model: Model, inputs: list[InputTensor], raw: bytearray
) -> dict[str, tuple[InputTensor, slice | None]]:
    """Return each tensor with its place in `raw`. Of very many, only those that could be used."""
    is_input = could_be_input_of([model]) if len(inputs) > MEMBERS_IN_A_TURN else None
    tensors, names, start = {}, set(), 0
    async for tensor in _in_turns(inputs):
        if tensor.name in names:
            raise tensor.refusal("is given twice")
        names.add(tensor.name)
        size = tensor.parameters.binary_data_size
        if is_input is None or is_input(tensor.name):
            tensors[tensor.name] = tensor, None if size is None else slice(start, start + size)
        start += size or 0
    if start != len(raw):
        raise invalid_request(None, f"the tensors claim {start} bytes, and {len(raw)} were sent")
    return tensors


def _with_exact_codes(tensor: InputTensor, cells: list[Any], codes: tuple[float, ...]) -> list[Any]:
    """A special code such as -999.9 is another number once it has been through FP32."""
    if tensor.datatype != "FP32" or not codes:
        return cells
    exact = dict(zip(np.array(codes).astype(numpy_type("FP32")).tolist(), codes, strict=True))
    return [exact.get(cell, cell) if type(cell) is float else cell for cell in cells]


async def _in_turns(members: Sequence[Member]) -> AsyncIterator[Member]:
    for count, member in enumerate(members, 1):
        yield member
        if not count % MEMBERS_IN_A_TURN:
            await asyncio.sleep(0)
