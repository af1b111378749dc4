"""API keys, and the rights that they carry."""

import hashlib
import hmac
import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from clearsum.errors import ClearsumError
from clearsum.files.replacing import replacing

Right = Literal["predict", "decisions", "outcomes"]


class _Caller(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str = Field(min_length=16, pattern=r"^[!-~]+$")
    rights: frozenset[Right]


class Keys(BaseModel):
    """`names` goes by each key's digest, and `rights` by name."""

    names: dict[str, str]
    rights: dict[str, frozenset[Right]]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a TOML file that has a table for each caller."""
        try:
            sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            callers = TypeAdapter(dict[str, _Caller]).validate_python(sections)
        except OSError as error:
            raise ClearsumError(f"cannot read the keys in {path}: {error.strerror}") from None
        except ValidationError as error:  # Its full text would show the key.
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise ClearsumError(f"cannot use the keys in {path}: {where}: {first['msg']}") from None
        except ValueError as error:
            raise ClearsumError(f"cannot read {path} as TOML: {error}") from None
        names = {_digest(caller.key.encode()): name for name, caller in callers.items()}
        if not callers or len(names) < len(callers):
            raise ClearsumError(f"{path} must list one or more callers, each with its own key")
        return cls(names=names, rights={name: caller.rights for name, caller in callers.items()})

    def holder(self, key: bytes) -> str | None:
        """Takes the same time whichever key matches, and however much of one does."""
        offered = _digest(key)
        found = [name for own, name in self.names.items() if hmac.compare_digest(own, offered)]
        return found[0] if found else None


def shared_keys(path: Path, folder: Path) -> Keys:
    """Return the keys as the server first read them, so that a later worker agrees with the rest.

    `folder` must be private to the server.
    """
    kept = folder / "keys.json"
    try:
        return Keys.model_validate_json(kept.read_bytes())
    except FileNotFoundError:
        keys = Keys.read(path)
    with replacing(kept) as temporary:
        temporary.write_text(keys.model_dump_json(), encoding="utf-8")
    return keys


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()
