"""A copy of the last good file of each model, in a folder that a server's workers share.

A worker that starts after a file was damaged finds here what the others still serve.
"""

import logging
from contextlib import suppress
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum.format.model_file import write_model_file
from clearsum.model import Model

logger = logging.getLogger("bentoml.clearsum")


class LastGood:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.onnx"

    def names(self) -> set[str]:
        return {path.stem for path in self._folder.glob("*.onnx")}

    def keep(self, model: Model) -> None:
        path = self.path(model.name)
        with suppress(OSError):
            if path.read_bytes() == model.file.content:
                return
        try:
            write_model_file(model.file, path)
        except ClearsumError as error:
            logger.error("no copy of the model %s could be kept: %s", model.name, error)
            # An empty copy makes a new worker unready. An older one would make it disagree.
            with suppress(OSError):
                path.write_bytes(b"")

    def forget(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)
