"""The models that a server offers, by name, kept in step with their files."""

import logging
from http import HTTPStatus
from pathlib import Path

from clearsum.errors import ClearsumError, ModelFileError, quote
from clearsum.format.model_file import read_model_file
from clearsum.format.proof import prove
from clearsum.model import Model
from clearsum.scoring.session import Device

from ..failures import Failure

logger = logging.getLogger("bentoml.clearsum")

Stamp = tuple[int, ...]


class Catalogue:
    """`refused` says why each file is not being served. Both dicts are replaced, never changed, so
    that requests can read them while `refresh` runs on another thread."""

    def __init__(self, source: Path, device: Device) -> None:
        self._source, self._device = source, device
        self.models: dict[str, Model] = {}
        self.refused: dict[str, str] = {}
        self._tried: dict[Path, Stamp] = {}
        self._seen = self._survey()
        self._apply(self._seen)

    def check(self) -> None:
        if self.refused:
            raise ModelFileError("\n".join(self.refused.values()))
        if not self.models:
            raise ModelFileError(f"there is no .onnx file at {self._source}")

    def refresh(self) -> None:
        """Act once the files have stopped changing. With none at all, carry on as before: the
        volume that holds them may be away."""
        previous, self._seen = self._seen, self._survey()
        if not self._seen or self._seen != previous or self._seen == self._tried:
            return
        models, refused = self.models, self.refused
        self._apply(self._seen)
        for _, cause in self.refused.items() - refused.items():
            logger.error("a model file was refused: %s", cause)
        for name, model in self.models.items() - models.items():
            logger.info("now serving %s, with the id %s", name, model.id)

    def find(self, name: str | None) -> Model:
        """With no name, return the only model."""
        models = self.models
        if name is None and len(models) == 1:
            return next(iter(models.values()))
        if name in models:
            return models[name]
        offered = ", ".join(models)
        if name is None:
            message = f'several models are served; set "model" to one of: {offered}'
            raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "model_required", message)
        message = f"there is no model {quote(name)}; the models are: {offered}"
        raise Failure(HTTPStatus.NOT_FOUND, "unknown_model", message)

    def _survey(self) -> dict[Path, Stamp]:
        try:
            is_folder = self._source.is_dir()
            paths = sorted(self._source.glob("[!.]*.onnx")) if is_folder else [self._source]
            stats = {path: path.stat() for path in paths if path.exists()}
        except OSError:
            return {}
        return {path: (each.st_ino, each.st_size, each.st_ctime_ns) for path, each in stats.items()}

    def _apply(self, stamps: dict[Path, Stamp]) -> None:
        names = {path.stem for path in stamps}
        models = {name: each for name, each in self.models.items() if name in names}
        refused = {name: each for name, each in self.refused.items() if name in names}
        for path, _ in stamps.items() - self._tried.items():
            try:
                models[path.stem] = self._load(path)
                refused.pop(path.stem, None)
            except ClearsumError as error:
                refused[path.stem] = str(error)
        self.models = dict(sorted(models.items())) or self.models
        self.refused, self._tried = refused, stamps

    def _load(self, path: Path) -> Model:
        file = read_model_file(path)
        for check in prove(file):
            if check.failure:
                raise ModelFileError(f"cannot load {path}: {check.claim} fails: {check.failure}")
        return Model(file, path.stem, self._device)
