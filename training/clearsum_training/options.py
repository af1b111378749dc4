"""Every training option. docs/training.md describes them for users."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clearsum.cells.frame import DecimalMark
from clearsum.core.formula import Hierarchy
from clearsum.core.policy import Action, Policy, Scorecard, Wording
from clearsum.core.tasks import LINKS, Task
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.files.parts import FileOptions
from clearsum.files.yaml_files import NULLS, Text, Texts, as_list, read_yaml
from clearsum.scoring.encoding import UnseenPolicy
from clearsum.scoring.offset import POINTS_WITH_OFFSET, Offset
from clearsum_training.specification import FitOptions

TASKS_OF_OPTIONS = {
    "exposure": ("poisson", "gamma", "tweedie"),
    "power": ("tweedie",),
    "quantile": ("quantile",),
}
RIVAL_OPTIONS = ("validation", "group", "time")


def _as_lists(value: object) -> object:
    is_flat = (
        isinstance(value, list | tuple) and value and all(isinstance(each, str) for each in value)
    )
    return [value] if is_flat else value


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The data
    target: Text
    task: Task | None = None
    positive: Text | None = None
    weight: Text | None = Field(None, min_length=1)
    exposure: Text | None = Field(None, min_length=1)
    offset: Text | None = Field(None, min_length=1)
    power: float | None = Field(None, gt=1, lt=2)
    quantile: float | None = Field(None, gt=0, lt=1)
    ignore: Texts = ()
    categorical: Texts = ()
    numeric: Texts = ()
    special: dict[Text, Texts] = {}
    min_level_rows: int = Field(5, ge=1)
    unseen: UnseenPolicy = "average"
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    sheet: Text | None = None
    header_row: int | None = Field(None, ge=1)

    # The held-out metric
    validation: str | None = Field(None, min_length=1)
    group: Text | None = Field(None, min_length=1)
    time: Text | None = Field(None, min_length=1)

    # The model
    increasing: Texts = ()
    decreasing: Texts = ()
    order: dict[Text, Texts] = {}
    joint: Annotated[tuple[Texts, ...], BeforeValidator(_as_lists)] = ()
    keep: Annotated[tuple[Texts, ...], BeforeValidator(as_list)] = ()
    forbidden_pairs: Annotated[tuple[Texts, ...], BeforeValidator(_as_lists)] = ()
    unpaired: Texts = ()
    hierarchy: Hierarchy = FitOptions.hierarchy
    detail: Literal["auto", "none"] = FitOptions.detail
    smooth: Texts = ()
    max_components: int | None = Field(None, ge=1)
    penalty: float | None = Field(None, ge=0)
    pair_penalty: float = Field(FitOptions.pair_penalty, gt=0)
    entropy_penalty: float = Field(FitOptions.entropy_penalty, ge=0)
    candidate_pairs: int | None = Field(None, ge=0, le=5000)
    depth: int = Field(FitOptions.depth, ge=1, le=6)
    bags: int = Field(FitOptions.bags, ge=2, le=64)

    # The decisions
    adverse: Text | None = None
    cutoff: float | None = Field(None, gt=0, lt=1)
    reasons: int = Field(Policy().reasons, ge=1)
    wording: dict[Text, Wording] = {}
    code_wording: dict[Text, Wording | dict[Text, Wording]] = {}
    groups: dict[Text, Texts] = {}
    points: Scorecard | None = None
    actions: dict[Text, Action] = {}

    # The run
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = Field(None, ge=1)
    seed: int = Field(FitOptions.seed, ge=0)

    @property
    def file(self) -> FileOptions:
        return FileOptions(self.encoding, self.decimal, self.sheet, self.header_row)

    @property
    def data_threads(self) -> int:
        """For reading and preparing the data. Arrow, like torch, heeds OMP_NUM_THREADS."""
        return self.threads or int(pa.cpu_count())

    @property
    def has_offsets(self) -> bool:
        return self.exposure is not None or self.offset is not None

    def offsets(self, task: Task) -> tuple[Offset, ...]:
        """`task` is the one that training settled on, which the options need not give."""
        if self.offset is not None and task == "multiclass":
            raise ClearsumError("a multiclass model takes no offset: it has a score for each class")
        exposure = [] if self.exposure is None else [Offset(self.exposure, "exposure")]
        offset = [] if self.offset is None else [Offset(self.offset, "offset", LINKS[task])]
        return (*exposure, *offset)

    @property
    def task_parameter(self) -> float | None:
        """The Tweedie power, or the quantile."""
        by_task: dict[Task | None, float] = {
            "poisson": 1,
            "gamma": 2,
            "tweedie": self.power or 1.5,
            "quantile": self.quantile or 0.5,
        }
        return by_task.get(self.task)


def make_options(values: Mapping[str, Any]) -> Options:
    try:
        options = Options.model_validate(values)
    except ValidationError as error:
        raise ClearsumError("\n".join(map(_describe, error.errors()))) from None
    for option, tasks in TASKS_OF_OPTIONS.items():
        if getattr(options, option) is not None and options.task not in tasks:
            raise ClearsumError(f"the option {option} needs --task {' or '.join(tasks)}")
    if len(given := [each for each in RIVAL_OPTIONS if getattr(options, each) is not None]) > 1:
        raise ClearsumError(f"the options {' and '.join(given)} exclude each other")
    if options.offset is not None and options.points is not None:
        raise ClearsumError(POINTS_WITH_OFFSET)
    return options


def read_config(path: Path) -> dict[str, Any]:
    values = read_yaml(path)
    if not isinstance(values, dict | None):
        raise ClearsumError(f"cannot read {path}: it must hold lines of the form `option: value`")
    return {
        str(name).replace("-", "_"): value
        for name, value in (values or {}).items()
        if value not in NULLS
    }


def _describe(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        choices = [*Options.model_fields, *(f"points.{each}" for each in Scorecard.model_fields)]
        return f"there is no option {quote(name)}{suggest(name, choices)}"
    if error["type"] == "missing":
        return f"the option {name} is required"
    return f"option {name}: {error['msg'].lower()}, not {quote(error['input'])}"
