"""Write a trained model to its file, but only once the file passes the proof."""

from dataclasses import replace
from pathlib import Path

from clearsum.files.writing import replacing
from clearsum.format.model_file import ModelFile, parse, serialize
from clearsum.proof import prove
from clearsum_training.training import TrainedModel


class ExportError(RuntimeError):
    """The model breaks one of its promises. This is a fault in Clearsum or its runtime."""


def proven_file(trained: TrainedModel) -> ModelFile:
    file = parse(serialize(trained.model, trained.metadata))
    # With the trainer's own tables, the proof also shows that ONNX Runtime reproduces the trainer.
    for check in prove(replace(file, model=trained.model)):
        if check.failure:
            raise ExportError(f"the model was not written; {check.claim} fails: {check.failure}")
    return file


def export(trained: TrainedModel, path: Path) -> None:
    file = proven_file(trained)
    with replacing(path) as temporary:
        temporary.write_bytes(file.content)
