"""Turn a model into the bytes of its file, and back, refusing whatever is not a whole model."""

import hashlib
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from pydantic import ValidationError

from clearsum.core.formula import Formula
from clearsum.errors import ModelFileError
from clearsum.files.replacing import replacing
from clearsum.format.metadata import Metadata
from clearsum.format.v1 import graph as v1
from clearsum.format.v2 import graph as v2
from clearsum.version import VERSION

# A released version's builder never changes. To add a version: list its builder here, in a new
# folder if the graph differs, keep reading every earlier version's metadata, store its fixtures
# with tests/fixtures/make_models.py, and update docs/model-format.md.
GRAPH_BUILDERS = {1: v1.build_graph, 2: v2.build_graph}
# The version that this release writes.
FORMAT_VERSION = max(GRAPH_BUILDERS)

PRODUCER = "clearsum"
VERSION_KEY = "clearsum.format_version"
METADATA_KEY = "clearsum.metadata"
# The onnx package's defaults are newer than ONNX Runtime accepts.
IR_VERSION = 10
OPSET = 21
LARGEST_FILE_BYTES = 2**31 - 1


@dataclass(frozen=True)
class ModelFile:
    """A model as it is stored: its bytes, and what they say. `id` is their SHA-256."""

    content: bytes
    id: str
    format_version: int
    metadata: Metadata
    formula: Formula


def build_graph(formula: Formula, metadata: Metadata, format_version: int) -> onnx.GraphProto:
    """Return the one graph that a file of this version may hold."""
    return GRAPH_BUILDERS[format_version](formula, metadata.link, bool(metadata.offsets))


def serialize(formula: Formula, metadata: Metadata) -> bytes:
    proto = helper.make_model(
        build_graph(formula, metadata, FORMAT_VERSION),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
        producer_version=VERSION,
    )
    properties = {VERSION_KEY: str(FORMAT_VERSION), METADATA_KEY: metadata.model_dump_json()}
    helper.set_model_props(proto, properties)
    return bytes(proto.SerializeToString())


def write_model_file(file: ModelFile, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(file.content)


def read_model_file(path: Path) -> ModelFile:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise ModelFileError("it is larger than an ONNX file can be")
        return parse(path.read_bytes())
    except OSError as error:
        raise ModelFileError(f"cannot load {path}: {error.strerror}") from error
    except ModelFileError as error:
        raise ModelFileError(f"cannot load {path}: {error}") from error


def parse(content: bytes) -> ModelFile:
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError as error:
        if PRODUCER.encode() in content[:16]:
            raise ModelFileError("it is truncated or damaged") from error
        raise ModelFileError("it is not an ONNX file") from error
    properties = {entry.key: entry.value for entry in proto.metadata_props}
    if proto.producer_name != PRODUCER and VERSION_KEY not in properties:
        raise ModelFileError("it is not a Clearsum model" if content else "it is empty")
    format_version = _check_version(properties.get(VERSION_KEY, ""))
    try:
        metadata = Metadata.model_validate_json(properties.get(METADATA_KEY, ""))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(["metadata", *map(str, first["loc"])])
        raise ModelFileError(f"it is truncated or damaged ({where}: {first['msg']})") from error
    model_id = hashlib.sha256(content).hexdigest()
    return ModelFile(
        content, model_id, format_version, metadata, _read_formula(proto.graph, metadata)
    )


def _check_version(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ModelFileError("it is truncated or damaged (it has no format version)")
    if int(text) > FORMAT_VERSION:
        raise ModelFileError(
            f"its format version is {text}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade Clearsum"
        )
    return int(text)


def _read_formula(graph: onnx.GraphProto, metadata: Metadata) -> Formula:
    if any(tensor.external_data for tensor in graph.initializer):
        raise ModelFileError("it refers to other files, and a model must be one file")
    constants = {tensor.name: tensor for tensor in graph.initializer}
    components = metadata.component_indices()
    shapes = [
        (*(metadata.features[index].axis(len(each)).size for index in each), metadata.outputs)
        for each in components
    ]
    try:
        intercept = numpy_helper.to_array(constants[v1.INTERCEPT]).reshape(metadata.outputs)
        cells = numpy_helper.to_array(constants[v1.TABLES]).ravel()
        parts = np.split(cells, np.cumsum([prod(shape) for shape in shapes]))[:-1]
        tables = tuple(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
    except (KeyError, ValueError, TypeError) as error:
        raise ModelFileError("it is damaged (its tables do not match its metadata)") from error
    if not (np.isfinite(cells).all() and np.isfinite(intercept).all()):
        raise ModelFileError("it is damaged (its tables hold numbers that are not finite)")
    return Formula(metadata.features, components, tables, intercept)
