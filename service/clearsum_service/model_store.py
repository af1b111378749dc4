"""Models from BentoML's store, given by tag as in `loans:latest,claims:v2`."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from clearsum.errors import ClearsumError, ModelFileError

TAG = re.compile(r"[\w.-]+:[\w.-]+")


def tags_in(models: Path) -> list[str]:
    """Return none if `models` is meant as a path."""
    tags = str(models).split(",")
    return tags if all(map(TAG.fullmatch, tags)) and not models.exists() else []


def copy_stored_models(tags: Iterable[str], folder: Path) -> None:
    """Make a folder to serve, so that `latest` means one thing to workers started at any time."""
    import bentoml  # It is slow to import, and fixes its home when it is.
    from bentoml.exceptions import BentoMLException

    folder.mkdir()
    for tag in tags:
        try:
            # Unlike `BentoModel`, this never asks BentoCloud for what the store lacks.
            stored = bentoml.models.get(tag)
        except (BentoMLException, ValueError, OSError) as error:
            raise ModelFileError(
                f"{tag} is no file or folder, nor a stored model: {error}"
            ) from None
        files, copy = list(Path(stored.path).glob("*.onnx")), folder / f"{stored.tag.name}.onnx"
        if len(files) != 1:
            raise ModelFileError(f"{stored.tag} must hold one .onnx file, and holds {len(files)}")
        if copy.exists():
            raise ClearsumError(f"only one version of {stored.tag.name} can be served at a time")
        try:
            shutil.copyfile(files[0], copy)
        except OSError as error:
            raise ModelFileError(f"cannot copy {stored.tag}: {error.strerror}") from None
