"""Read the YAML that users write: a fit's options, and a file of changes."""

from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator

from clearsum.cells.text import cell_text
from clearsum.errors import ClearsumError, quote

NULLS = ("", "null", "~")


def _as_text(value: object) -> object:
    return cell_text(value) if isinstance(value, bool | int | float) else value


def as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


# For fields that take the same from YAML, where all is text, as from Python.
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def read_yaml(path: Path) -> Any:
    """Values stay text for now: YAML would read the label `no` as false."""
    try:
        return yaml.load(path.read_bytes(), _TextLoader)
    except OSError as error:
        raise ClearsumError(f"cannot read {path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise ClearsumError(f"cannot read {path}: {error}") from error


class _TextLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        names = [key.value for key, _ in node.value]
        if len(mapping) < len(names):
            twice, line = max(names, key=names.count), node.start_mark.line + 1
            raise yaml.YAMLError(f"{quote(twice)} is given twice, in what starts at line {line}")
        return mapping
