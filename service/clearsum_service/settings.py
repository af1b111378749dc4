"""Settings, which reach BentoML's workers as variables. docs/operations.md lists them."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from clearsum.errors import ClearsumError

from .audit.stores.store import is_url

PREFIX = "CLEARSUM_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    # `bentoml serve` takes no model, so it gets those beside the source, in a clone or a bento.
    models: Path = Path(__file__).parents[2] / "exported_models"
    default: str | None = None
    shadow: str | None = None
    device: Literal["cpu", "cuda"] = "cpu"
    workers: int = Field(default=1, ge=1)
    audit: str = Field(default="audit", min_length=1)
    jobs: Path = Path("jobs")
    keys: Path | None = None
    allow_no_keys: bool = False

    max_body_bytes: int = Field(default=16 * 2**20, ge=1)
    max_records: int = Field(default=10_000, ge=1)
    max_nesting: int = Field(default=16, ge=5, le=128)
    max_memory_bytes: int = Field(default=2**27, ge=2**20)
    max_in_flight: int = Field(default=256, ge=1)
    max_queued_jobs: int = Field(default=16, ge=0)
    max_upload_bytes: int = Field(default=2**30, ge=1)
    max_pause_seconds: float = Field(default=30, gt=0)
    job_hours: float = Field(default=24, gt=0, le=1e6)
    drift_minutes: float = Field(default=60, gt=0)

    @property
    def keeps_log(self) -> bool:
        return self.audit != "off"

    @classmethod
    def from_environment(cls, **overrides: Any) -> "Settings":
        """An override of None, like an empty variable, counts as not given."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            raise ClearsumError(f"{PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}") from None

    def with_absolute_paths(self) -> "Settings":
        """Workers start in another folder."""
        paths: dict[str, Any] = {
            name: each.absolute() for name, each in self if isinstance(each, Path)
        }
        if self.keeps_log and not is_url(self.audit):
            paths["audit"] = str(Path(self.audit).absolute())
        return self.model_copy(update=paths)

    def to_environment(self) -> dict[str, str]:
        return {PREFIX + name.upper(): "" if value is None else str(value) for name, value in self}
