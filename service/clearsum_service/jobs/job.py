"""A job is a folder. Which files it holds says how far it has come, so any process can tell."""

import os
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, RootModel, ValidationError

from clearsum.cells.frame import DecimalMark
from clearsum.files.replacing import replacing, sync_folder

from ..schemas import Error, ModelIdentity

Content = TypeVar("Content", bound=BaseModel)


class JobOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, description="Needed with several models and no default")
    input: Literal["csv", "parquet", "jsonl", "xlsx"] = Field("csv", description="csv covers TSV")
    output: Literal["csv", "parquet", "jsonl"] = "csv"
    contributions: bool = False
    reasons: bool = False
    recourse: bool = False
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
    created: AwareDatetime
    model: ModelIdentity
    options: JobOptions
    most_bytes: int | None = None


class State(BaseModel):
    status: Literal["queued", "running", "succeeded", "failed"] = "queued"
    progress: float = Field(default=0, description="From 0 to 1")
    rows: dict[str, Any] | None = Field(default=None, description="The counts, as in the receipt")
    error: Error | None = None
    ended: AwareDatetime | None = None


class Sizes(RootModel[dict[str, int]]):
    """The bytes in each of a finished job's files, by name."""


def failed(code: str, message: str, ended: datetime | None = None) -> State:
    error = Error(code=code, message=message, details=[])
    return State(status="failed", error=error, ended=ended or datetime.now(UTC))


class Damage(Exception):
    """One of a job's files is lost, or cannot be understood. The message is for the caller."""

    CODE = "job_damaged"

    def __init__(self, job: "Job", file: Path, fault: str) -> None:
        super().__init__(f"the job's {file.name} {fault}; delete the job, and send it again")
        self.job = job


class Job:
    """The order is written last, once the upload is whole.

    Reading the order raises FileNotFoundError if there is none yet, or if the job is gone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.suffix.removeprefix(".")
        self.model, self.order_file = folder / "model.onnx", folder / "order.json"
        self.upload_claim, self._state_file = folder / "upload.claim", folder / "state.json"
        self._sizes_file = folder / "sizes.json"

    def file(self, kind: Literal["input", "result", "rejects"], options: JobOptions) -> Path:
        return self.folder / f"{kind}.{options.input if kind == 'input' else options.output}"

    def read_order(self) -> Order:
        try:
            return self._read(self.order_file, Order)
        except FileNotFoundError:
            # Only a job with an order gets a state. The order may have been written just now.
            if self._state_file.exists() and not self.order_file.exists():
                raise Damage(self, self.order_file, "is missing") from None
            raise

    def read_state(self) -> State:
        """A damaged job reads as one that failed when its folder last changed, so that it expires.

        Nothing is written, so a job whose files are restored goes on.
        """
        try:
            self.read_order()
            return self._read(self._state_file, State)
        except FileNotFoundError:
            return State()
        except Damage as damage:
            changed = datetime.fromtimestamp(self.folder.stat().st_mtime, UTC)
            return failed(Damage.CODE, str(damage), changed)

    def _read(self, path: Path, kind: type[Content]) -> Content:
        try:
            return kind.model_validate_json(path.read_bytes())
        except ValidationError:
            raise Damage(self, path, "is damaged") from None
        except (PermissionError, IsADirectoryError):
            raise Damage(self, path, "cannot be read") from None

    def count_starts(self) -> int:
        """Each is an empty file, which can be neither garbled nor half written."""
        return len(list(self.folder.glob("start.*")))

    def record_start(self) -> None:
        (self.folder / f"start.{uuid.uuid4()}").touch()
        sync_folder(self.folder)

    def forget_start(self) -> None:
        if start := next(self.folder.glob("start.*"), None):
            start.unlink(missing_ok=True)
            sync_folder(self.folder)

    def record_sizes(self) -> None:
        files = (*self.folder.glob("result.*"), *self.folder.glob("rejects.*"))
        _write(self._sizes_file, Sizes({each.name: each.stat().st_size for each in files}))

    def check_whole(self, path: Path) -> None:
        """Raise `Damage` unless the file can be given. A job of an older release has no sizes."""
        if not (path.is_file() and os.access(path, os.R_OK)):
            raise Damage(self, path, "is missing")
        if self._sizes_file.exists():
            size, written = path.stat().st_size, self._read(self._sizes_file, Sizes).root
            if size != written.get(path.name):
                raise Damage(self, path, "is not of the size that was written")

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
