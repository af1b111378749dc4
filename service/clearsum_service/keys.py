"""API keys, and the rights that they carry."""

import hashlib
import hmac
import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from clearsum.errors import ClearsumError

Right = Literal["predict", "decisions"]


class _Caller(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str = Field(min_length=16, pattern=r"^[!-~]+$")
    rights: frozenset[Right]


class Keys:
    """Read from a TOML file that has a table for each caller."""

    def __init__(self, path: Path) -> None:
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
        self._names = {_digest(caller.key.encode()): name for name, caller in callers.items()}
        self.rights = {name: caller.rights for name, caller in callers.items()}
        if not callers or len(self._names) < len(callers):
            raise ClearsumError(f"{path} must list one or more callers, each with its own key")

    def holder(self, key: bytes) -> str | None:
        """Takes the same time whichever key matches, and however much of one does."""
        offered = _digest(key)
        found = [name for own, name in self._names.items() if hmac.compare_digest(own, offered)]
        return found[0] if found else None


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
