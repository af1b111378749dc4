"""A job is a folder. Which files it holds says how far it has come, so any process can tell."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from clearsum.cells.frame import DecimalMark
from clearsum.files.replacing import replacing

from ..schemas import Error, ModelIdentity


class JobOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, description="Needed when several models are served")
    input: Literal["csv", "parquet", "jsonl", "xlsx"] = Field("csv", description="csv covers TSV")
    output: Literal["csv", "parquet", "jsonl"] = "csv"
    contributions: bool = False
    reasons: bool = False
    keep: list[str] = Field([], description="Columns to copy to the output")
    rejects: bool = Field(False, description="Set bad rows aside instead of failing")
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    sheet: str | None = None
    header_row: int | None = Field(None, ge=1, description="The line that names the columns")


class Order(BaseModel):
    """`owner` is the name of the key that asked, if keys are set.

    `most_bytes` is the limit on uploads, which a compressed one must also keep once unpacked.
    """

    owner: str | None
    created: datetime
    model: ModelIdentity
    options: JobOptions
    most_bytes: int | None = None


class State(BaseModel):
    status: Literal["queued", "running", "succeeded", "failed"] = "queued"
    progress: float = Field(default=0, description="From 0 to 1")
    rows: dict[str, Any] | None = Field(default=None, description="The counts, as in the receipt")
    error: Error | None = None
    ended: datetime | None = None


class Job:
    """The order is written last, once the upload is whole. Reading raises FileNotFoundError if the
    job has no order yet, or is gone."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.suffix.removeprefix(".")
        self.model, self.order_file = folder / "model.onnx", folder / "order.json"
        self._state_file = folder / "state.json"

    def file(self, kind: Literal["input", "result", "rejects"], options: JobOptions) -> Path:
        return self.folder / f"{kind}.{options.input if kind == 'input' else options.output}"

    def read_order(self) -> Order:
        return Order.model_validate_json(self.order_file.read_bytes())

    def read_state(self) -> State:
        try:
            return State.model_validate_json(self._state_file.read_bytes())
        except FileNotFoundError:
            return State()

    def place(self, order: Order) -> None:
        _write(self.order_file, order)

    def update(self, state: State) -> None:
        _write(self._state_file, state)
        if state.ended:
            for path in (self.model, *self.folder.glob("input.*")):
                path.unlink(missing_ok=True)


def _write(path: Path, content: BaseModel) -> None:
    with replacing(path) as temporary:
        temporary.write_text(content.model_dump_json(), encoding="utf-8")
