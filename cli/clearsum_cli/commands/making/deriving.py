"""What the commands that write a model share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from clearsum.errors import ClearsumError
from clearsum_cli.arguments import file_options

if TYPE_CHECKING:
    from clearsum.cells.frame import Frame
    from clearsum.format.model_file import ModelFile
    from clearsum.model import Model


def check_out(out: Path, *inputs: Path | None) -> None:
    """A parent is never replaced, since its child's history names it."""
    from clearsum.files.writing import check_destination

    if out.suffix != ".onnx":
        raise ClearsumError(f"cannot write {out}: a model's name must end in .onnx")
    check_destination(out, *filter(None, inputs))


def read_data(arguments: argparse.Namespace, model: "Model") -> list["Frame | None"]:
    """Return the rows of --data and of --validation."""
    from clearsum.files.reading import check_apart, read_file

    paths = arguments.data, arguments.validation
    if all(paths):
        check_apart(*paths)
    options, features = file_options(arguments), model.metadata.features
    return [path and read_file(path, options, features) for path in paths]


def write_and_summarise(file: "ModelFile", out: Path) -> None:
    from clearsum.format.model_file import write_model_file
    from clearsum.model import load
    from clearsum_cli.printing.history import step_lines
    from clearsum_cli.printing.summary import printable, summarise

    for step in file.metadata.history[-1:]:
        for note in step.notes:
            print(f"note: {printable(note)}", file=sys.stderr)
    write_model_file(file, out)
    description = load(out).describe()
    print(f"Wrote {out}\n{summarise(description, most_components=10)}")
    for latest in description["history"][-1:]:
        print("", *step_lines(latest), sep="\n")
