"""The file of changes: what each kind of entry may say, and how a wrong one is reported."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clearsum.core.policy import Wording
from clearsum.editing.policy import PolicyChange
from clearsum.errors import ClearsumError, quote, suggest
from clearsum.files.yaml_files import NULLS, Text, Texts, read_yaml

MOST_CHANGES = 10_000


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_lower)


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    why: Wording


class OfRange(_Entry):
    """`from` and `to` are in the range, and `below` is not. An end that is not given is open."""

    low: float | None = Field(None, alias="from")
    high: float | None = Field(None, alias="to")
    below: float | None = None


class Flatten(OfRange):
    flatten: Text
    at: Annotated[Literal["from", "to", "average"], AnyCase] | None = None


class Set(OfRange):
    set: Text
    levels: Texts = ()
    value: float | dict[Text, float] | None = None
    relativity: float | None = Field(None, gt=0)
    points: int | None = Field(None, ge=-(10**6), le=10**6)


class Merge(_Entry):
    merge: Text
    levels: Texts = Field(min_length=2)


class Smooth(OfRange):
    smooth: Text
    over: float = Field(0.3, gt=0, le=1)


class Monotone(_Entry):
    monotone: Text
    direction: Annotated[Literal["increasing", "decreasing"], AnyCase]


class Drop(_Entry):
    drop: Text
    keep_pairs: bool = False


class ChangePolicy(_Entry):
    policy: PolicyChange


Entry = Flatten | Set | Merge | Smooth | Monotone | Drop | ChangePolicy
KINDS: dict[str, type[Entry]] = {
    "flatten": Flatten,
    "set": Set,
    "merge": Merge,
    "smooth": Smooth,
    "monotone": Monotone,
    "drop": Drop,
    "policy": ChangePolicy,
}
Changes = str | PathLike[str] | Sequence[Mapping[str, Any]]


def read_changes(changes: Changes) -> list[Entry]:
    """Take a YAML file's path, or its entries. Every wrong entry is reported at once."""
    entries = read_yaml(Path(changes)) if isinstance(changes, str | PathLike) else changes
    if not isinstance(entries, list | tuple) or not entries:
        raise ClearsumError(
            "the changes must be a list with one entry or more, each on a line such as\n"
            "- {flatten: age, from: 70, why: too few applicants}"
        )
    if len(entries) > MOST_CHANGES:
        raise ClearsumError(f"there are {len(entries):,} changes; the limit is {MOST_CHANGES:,}")
    read, problems = [], []
    for number, entry in enumerate(entries, start=1):
        try:
            read.append(_read_entry(entry))
        except ClearsumError as error:
            problems.append(f"{title_of(number, entry)}: {error}")
    if problems:
        raise ClearsumError("\n".join(problems))
    return read


def as_written(entry: Entry) -> dict[str, Any]:
    return entry.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"why"})


def title_of(number: int, entry: object) -> str:
    """Name an entry in a message, as in "change 2 (flatten 'age')"."""
    fields = entry.items() if isinstance(entry, Mapping) else ()
    for key, value in fields:
        if (kind := _key(key)) in KINDS:
            return f"change {number} ({kind}{'' if kind == 'policy' else f' {quote(value)}'})"
    return f"change {number}"


def _key(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def _read_entry(entry: object) -> Entry:
    if not isinstance(entry, Mapping):
        raise ClearsumError(f"{quote(entry)} is not of the form {{drop: age, why: ...}}")
    fields = {_key(key): value for key, value in entry.items()}
    if len(fields) < len(entry):
        raise ClearsumError("it gives one key twice")
    kinds = [key for key in fields if key in KINDS]
    if len(kinds) > 1:
        raise ClearsumError(
            f"it is both {' and '.join(kinds)}; start each change with its own dash"
        )
    if not kinds:
        hint = next(filter(None, (suggest(key, KINDS) for key in fields)), "")
        raise ClearsumError(f"it has none of the keys {', '.join(KINDS)}{hint}")
    kind = KINDS[kinds[0]]
    if fields.get("why") in (None, *NULLS):
        raise ClearsumError("it needs its reason, as in `why: too few applicants`")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise ClearsumError(_describe(error.errors()[0], kind)) from None


def _describe(error: Any, kind: type[Entry]) -> str:
    steps = [str(each) for each in error["loc"] if "[" not in str(each) and each != "float"]
    name = ".".join(steps)
    if error["type"] == "missing":
        return f"it needs the key {quote(name)}"
    if error["type"] != "extra_forbidden":
        return f"{name}: {error['msg'].lower()}, not {quote(error['input'])}"
    if error["input"] in NULLS:  # Between braces, a comma starts the next key.
        return f"{quote(steps[-1])} stands alone; put text or a number that has a comma in quotes"
    owner = PolicyChange if len(steps) == 2 else kind
    keys = [field.alias or key for key, field in owner.model_fields.items()]
    choices = f"; it takes {', '.join(keys)}" if len(steps) <= 2 else ""
    return f"there is no key {quote(name)}{suggest(steps[-1], keys)}{choices}"
