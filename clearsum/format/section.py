"""The base of every part of a model's metadata."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
