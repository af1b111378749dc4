"""Read a request of the Open Inference Protocol, and turn its tensors into records."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from clearsum.core.features import NumericFeature
from clearsum.model import Model

from ...failures import check_record_count, invalid_request
from ...schemas import ReferenceText
from .large_json import PIECE_BYTES, SINGLE, Fields, ListOf, Wanted, parse_in_pieces
from .predict_request import could_be_input_of
from .tensors import InputParameters, InputTensor, Message, numpy_type

MEMBERS_IN_A_TURN = 1000
# Of a large request: how many outputs, and further spellings of its inputs, are told apart.
SPARE_NAMES = 100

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


class Unused(NamedTuple):
    """All that is kept of a tensor that the model does not read."""

    name: str
    parameters: InputParameters


class _Checker:
    """Checks a large request's tensors and outputs as they are read, and keeps little of them.

    The first that is wrong stays as it is, to be refused with its place. Nothing after it matters.
    """

    def __init__(self, model: Model) -> None:
        self._is_input, self._awaited = could_be_input_of([model]), set(model.encoder.names)
        self._respellings_left = len(self._awaited) + SPARE_NAMES
        self._outputs: dict[str, WantedOutput] = {}
        self._has_failed: set[type[Message]] = set()

    def tensor(self, member: Any) -> Any:
        tensor = self._checked(InputTensor, member)
        if not isinstance(tensor, InputTensor):
            return tensor
        if tensor.name in self._awaited:
            self._awaited.remove(tensor.name)
        elif self._respellings_left and self._is_input(tensor.name):
            self._respellings_left -= 1
        else:
            return Unused(tensor.name, tensor.parameters)
        return tensor

    def output(self, member: Any) -> Any:
        """A model has few outputs, so among many names an early one will be refused."""
        output = self._checked(WantedOutput, member)
        if not isinstance(output, WantedOutput):
            return output
        if output.name not in self._outputs and len(self._outputs) >= SPARE_NAMES:
            return next(iter(self._outputs.values()))
        if self._outputs.get(output.name) != output:
            self._outputs[output.name] = output
        return self._outputs[output.name]

    def _checked(self, kind: type[Message], member: Any) -> Any:
        if kind in self._has_failed:
            return None
        try:
            return kind.model_validate(member)
        except ValidationError:
            self._has_failed.add(kind)
            return member


async def read_infer_request(
    head: bytearray, model: Model, most_records: int
) -> tuple[InferRequest, Sequence[InputTensor | Unused]]:
    """Return the request, and its tensors in their order."""
    if len(head) <= PIECE_BYTES:
        request = InferRequest.model_validate_json(head)
        return request, request.inputs
    read = await parse_in_pieces(head, _wanted(_Checker(model), most_records))
    tensors = read.get("inputs") if isinstance(read, dict) else None
    if not isinstance(tensors, list):
        return InferRequest.model_validate(read), []
    blank = InputTensor(name="", shape=[], datatype="BOOL")
    blanked = [blank if isinstance(each, Unused) else each for each in tensors]
    return InferRequest.model_validate(read | {"inputs": blanked}), tensors


def _wanted(checker: _Checker, most_records: int) -> Wanted:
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
        inputs=ListOf(tensor, then=checker.tensor),
        outputs=ListOf(
            fields(name=SINGLE, parameters=fields(binary_data=SINGLE)), then=checker.output
        ),
    )


async def read_records(
    model: Model, inputs: Sequence[InputTensor | Unused], raw: bytearray, most_records: int
) -> Rows:
    """`raw` is the binary tensors that follow the JSON."""
    tensors = await _tensors_by_name(inputs, raw)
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
    inputs: Sequence[InputTensor | Unused], raw: bytearray
) -> dict[str, tuple[InputTensor, slice | None]]:
    """Return each tensor that might be used, with its place in `raw`."""
    tensors, names, start = {}, set(), 0
    async for tensor in _in_turns(inputs):
        if tensor.name in names:
            raise invalid_request(tensor.name, "is given twice")
        names.add(tensor.name)
        size = tensor.parameters.binary_data_size
        if isinstance(tensor, InputTensor):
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
