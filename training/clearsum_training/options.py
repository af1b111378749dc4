"""Every training option. docs/training.md describes them for users."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clearsum.additive import Hierarchy
from clearsum.data.cells import spell
from clearsum.data.table import DecimalMark
from clearsum.encoding import UnseenPolicy
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.format.metadata import Task
from clearsum.policy import Policy, Scorecard, Wording
from clearsum_training.fit.settings import Settings


def _as_text(value: object) -> object:
    return spell(value) if isinstance(value, bool | int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _as_lists(value: object) -> object:
    is_flat = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
    return [value] if is_flat else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The data
    target: Text
    task: Task | None = None
    positive: Text | None = None
    weight: Text | None = Field(None, min_length=1)
    ignore: Texts = ()
    categorical: Texts = ()
    numeric: Texts = ()
    special: dict[Text, Texts] = {}
    min_level_rows: int = Field(5, ge=1)
    unseen: UnseenPolicy = "average"
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None

    # The model
    increasing: Texts = ()
    decreasing: Texts = ()
    order: dict[Text, Texts] = {}
    joint: Annotated[tuple[Texts, ...], BeforeValidator(_as_lists)] = ()
    hierarchy: Hierarchy = Settings.hierarchy
    max_components: int | None = Field(None, ge=1)
    penalty: float | None = Field(None, ge=0)
    pair_penalty: float = Field(Settings.pair_penalty, gt=0)
    entropy_penalty: float = Field(Settings.entropy_penalty, ge=0)
    candidate_pairs: int | None = Field(None, ge=0, le=5000)
    depth: int = Field(Settings.depth, ge=1, le=6)
    bags: int = Field(Settings.bags, ge=2, le=64)

    # The decisions
    adverse: Literal["higher", "lower"] = "higher"
    cutoff: float | None = Field(None, gt=0, lt=1)
    reasons: int = Field(Policy().reasons, ge=1)
    wording: dict[Text, Wording] = {}
    code_wording: dict[Text, Wording | dict[Text, Wording]] = {}
    groups: dict[Text, Texts] = {}
    points: Scorecard | None = None

    # The run
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: int | None = Field(None, ge=1)
    seed: int = Field(Settings.seed, ge=0)


def make_options(values: Mapping[str, Any]) -> Options:
    try:
        return Options.model_validate(values)
    except ValidationError as error:
        raise ClearsumError("\n".join(map(_describe, error.errors()))) from None


def read_config(path: Path) -> dict[str, Any]:
    """Read options from YAML. Values stay text for now: YAML would read the label `no` as false."""
    try:
        values = yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise ClearsumError(f"cannot read {path}: {error}") from error
    if not isinstance(values, dict | None):
        raise ClearsumError(f"cannot read {path}: it must hold lines of the form `option: value`")
    return {
        str(name).replace("-", "_"): value
        for name, value in (values or {}).items()
        if value not in ("", "null", "~")
    }


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        names = [key.value for key, _ in node.value]
        if len(mapping) < len(names):
            raise yaml.YAMLError(f"{quote(max(names, key=names.count))} is given twice")
        return mapping


def _describe(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] in ("extra_forbidden", "invalid_key"):
        return f"there is no option {quote(name)}{suggest(name, Options.model_fields)}"
    if error["type"] == "missing":
        return f"the option {name} is required"
    return f"option {name}: {error['msg'].lower()}, not {quote(error['input'])}"
