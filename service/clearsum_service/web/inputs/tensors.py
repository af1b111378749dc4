"""The tensors of the Open Inference Protocol, as JSON and in its binary extension."""

import struct
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from ...failures import Failure, invalid_request

Datatype = Literal[
    "BOOL",
    "UINT8",
    "UINT16",
    "UINT32",
    "UINT64",
    "INT8",
    "INT16",
    "INT32",
    "INT64",
    "FP16",
    "FP32",
    "FP64",
    "BYTES",
]
DATATYPE_OF_KIND: dict[str, Datatype] = {"b": "BOOL", "i": "INT64", "f": "FP64"}
_LENGTH = struct.Struct("<I")


class Message(BaseModel):
    """The protocol lets clients add fields and parameters of their own."""

    model_config = ConfigDict(strict=True, frozen=True)

    @field_validator("parameters", "outputs", "binary_data_output", mode="wrap", check_fields=False)
    @classmethod
    def _null_is_absent(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        """Generated clients write null for every optional field that they leave unset."""
        return cls.model_fields[str(info.field_name)].default if value is None else validate(value)


class InputParameters(Message):
    binary_data_size: int | None = Field(default=None, ge=0)


class InputTensor(Message):
    name: str
    shape: list[Annotated[int, Field(ge=0)]] = Field(fail_fast=True)
    datatype: Datatype
    parameters: InputParameters = InputParameters()
    data: list[Any] | None = None

    def refusal(self, problem: str) -> Failure:
        return invalid_request(self.name, problem)

    @property
    def rows(self) -> int:
        if not self.shape or self.shape[1:] not in ([], [1]) or not self.shape[0]:
            raise self.refusal("its shape must be [n] or [n, 1], with n at least 1")
        return self.shape[0]

    def cells(self, raw: bytearray | None) -> list[Any]:
        """Return one Python value for each row, from `raw` or else from `data`."""
        if raw is not None:
            cells = self._unpack_texts(raw) if self.datatype == "BYTES" else self._unpack(raw)
        else:
            nested = self.data or []
            if len(nested) != self.rows:  # First, since there may be millions.
                raise self.refusal(f"it holds {len(nested)} values, and its shape says {self.rows}")
            cells = [
                each[0] if isinstance(each, list) and len(each) == 1 else each for each in nested
            ]
        return [None if cell != cell else cell for cell in cells]  # NaN is missing.

    def _unpack(self, raw: bytearray) -> list[Any]:
        dtype = numpy_type(self.datatype)
        if len(raw) != self.rows * dtype.itemsize:
            raise self.refusal(f"{len(raw)} bytes are not {self.rows} values of {self.datatype}")
        return list(np.frombuffer(raw, dtype).tolist())

    def _unpack_texts(self, raw: bytearray) -> list[Any]:
        texts, end = [], 0
        try:
            for _ in range(self.rows):
                start = end + _LENGTH.size
                end = start + _LENGTH.unpack_from(raw, end)[0]
                texts.append(raw[start:end].decode())
        except (struct.error, UnicodeDecodeError):
            end = -1
        if end != len(raw):
            raise self.refusal(f"its bytes are not {self.rows} UTF-8 texts, each after its length")
        return texts


def numpy_type(datatype: Datatype) -> np.dtype[Any]:
    return np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")


def datatype_of(values: NDArray[Any]) -> Datatype:
    return DATATYPE_OF_KIND.get(values.dtype.kind, "BYTES")


def pack(values: NDArray[Any]) -> bytes:
    if (datatype := datatype_of(values)) != "BYTES":
        return values.astype(numpy_type(datatype), copy=False).tobytes()
    texts = [each.encode() for each in values.tolist()]
    return b"".join(_LENGTH.pack(len(text)) + text for text in texts)
