"""The models that a server offers, by name."""

from http import HTTPStatus
from pathlib import Path

from clearsum.errors import ModelFileError, quote
from clearsum.model import Model, load
from clearsum.session import Device

from .failures import Failure


class Catalogue:
    def __init__(self, source: Path, device: Device) -> None:
        paths = sorted(source.glob("*.onnx")) if source.is_dir() else [source]
        if not paths:
            raise ModelFileError(f"there is no .onnx file in {source}")
        self.models = {path.stem: load(path, device) for path in paths}

    def find(self, name: str | None) -> Model:
        """With no name, return the only model."""
        if name is None and len(self.models) == 1:
            return next(iter(self.models.values()))
        if name in self.models:
            return self.models[name]
        offered = ", ".join(self.models)
        if name is None:
            message = f'several models are served; set "model" to one of: {offered}'
            raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "model_required", message)
        message = f"there is no model {quote(name)}; the models are: {offered}"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", message)
