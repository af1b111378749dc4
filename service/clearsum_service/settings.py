"""Settings reach BentoML's worker processes through environment variables."""

import os
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from clearsum.errors import ClearsumError
from clearsum.session import Device

PREFIX = "CLEARSUM_"


class Settings(BaseModel):
    models: Path = Field(Path("exported_models"), description="A model file, or a folder of them")
    device: Device = "cpu"
    workers: int = Field(1, ge=1)
    audit: str = Field("audit", min_length=1, description="A folder, a PostgreSQL URL, or off")

    @property
    def keeps_log(self) -> bool:
        return self.audit != "off"

    @classmethod
    def from_environment(cls) -> "Settings":
        names = {name: PREFIX + name.upper() for name in cls.model_fields}
        given = {name: os.environ[key] for name, key in names.items() if key in os.environ}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise ClearsumError(f"{names[str(first['loc'][0])]}: {first['msg']}") from None

    def to_environment(self) -> dict[str, str]:
        return {PREFIX + name.upper(): str(value) for name, value in self}
