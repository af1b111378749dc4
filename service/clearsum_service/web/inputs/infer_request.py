"""Read a request of the Open Inference Protocol, and turn its tensors into records."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from clearsum.core.features import NumericFeature
from clearsum.model import Model

from ...failures import Failure, check_record_count, invalid_request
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
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, row: Any) -> Any:
        return {name: cells[row] for name, cells in self.columns.items()}


class Unused(NamedTuple):
    """All that is kept of a tensor that no model reads."""

    name: str
    parameters: InputParameters


class _Reader:
    """Says which tensors one model may need: its inputs, and a few other spellings of them."""

    def __init__(self, model: Model) -> None:
        self._is_input, self._awaited = could_be_input_of([model]), set(model.encoder.names)
        self._respellings_left = len(self._awaited) + SPARE_NAMES

    def takes(self, name: str) -> bool:
        if name in self._awaited:
            self._awaited.remove(name)
        elif self._respellings_left and self._is_input(name):
            self._respellings_left -= 1
        else:
            return False
        return True


class _Checker:
    """Checks a large request's tensors and outputs as they are read, and keeps little of them.

    The first that is wrong stays as it is, to be refused with its place. Nothing after it matters.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        self._readers = list(map(_Reader, models))
        self._outputs: dict[str, WantedOutput] = {}
        self._has_failed: set[type[Message]] = set()

    def tensor(self, member: Any) -> Any:
        tensor = self._checked(InputTensor, member)
        if not isinstance(tensor, InputTensor):
            return tensor
        takers = [each for each in self._readers if each.takes(tensor.name)]
        return tensor if takers else Unused(tensor.name, tensor.parameters)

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
    head: bytearray, models: Sequence[Model], most_records: int
) -> tuple[InferRequest, Sequence[InputTensor | Unused]]:
    """Return the request, and its tensors in their order. Those of `models` are whole."""
    if len(head) <= PIECE_BYTES:
        request = InferRequest.model_validate_json(head)
        return request, request.inputs
    read = await parse_in_pieces(head, _wanted(_Checker(models), most_records))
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


@dataclass(frozen=True)
class Tensors:
    """Each tensor that might be used, with its place in `raw`, the bytes that follow the JSON."""

    by_name: dict[str, tuple[InputTensor, slice | None]]
    raw: bytearray

    @classmethod
    async def of(cls, inputs: Sequence[InputTensor | Unused], raw: bytearray) -> Self:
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
            raise invalid_request(
                None, f"the tensors claim {start} bytes, and {len(raw)} were sent"
            )
        return cls(tensors, raw)

    async def records_for(self, model: Model, most_records: int) -> Rows:
        columns = {}
        for name, field, codes in self._fields(model):
            if not isinstance(field, str):
                raise invalid_request(name, "needs exactly one tensor of that name")
            check_record_count(self.by_name[field][0].rows, most_records)
            columns[field] = await self._cells(field, codes)
        if len({len(cells) for cells in columns.values()}) > 1:
            raise invalid_request("inputs", "the tensors differ in length")
        return Rows(columns)

    async def records_beside(self, records: Rows, challenger: Model) -> Rows:
        """Return the same cases for a challenger. This refuses nothing: where a tensor cannot be
        used, each of its cells is the reason, as the encoder takes it."""
        columns, count = {}, len(records)
        for name, field, codes in self._fields(challenger):
            if not isinstance(field, str):
                columns[name] = [ValueError("needs exactly one tensor of that name")] * count
                continue
            tensor = self.by_name[field][0]
            try:
                if tensor.rows != count:
                    raise tensor.refusal("differs from the other tensors in length")
                is_same = field in records.columns and tensor.datatype != "FP32"
                columns[name] = (
                    records.columns[field] if is_same else await self._cells(field, codes)
                )
            except Failure as failure:
                columns[name] = [ValueError(failure.details[0]["problem"])] * count
        return Rows(columns)

    def _fields(self, model: Model) -> Iterator[tuple[str, str | ValueError, tuple[float, ...]]]:
        """Yield each of the model's inputs, with its tensor's name and its special codes."""
        encoder = model.encoder
        codes = {
            each.name: each.special for each in encoder.features if isinstance(each, NumericFeature)
        }
        for name, field in zip(encoder.names, encoder.fields(self.by_name), strict=True):
            yield name, field, codes.get(name, ())

    async def _cells(self, field: str, codes: tuple[float, ...]) -> list[Any]:
        tensor, own = self.by_name[field]
        if tensor.rows > MEMBERS_IN_A_TURN:
            await asyncio.sleep(0)
        cells = tensor.cells(None if own is None else self.raw[own])
        return _with_exact_codes(tensor, cells, codes)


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
