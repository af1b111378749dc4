import hashlib
import json
import re
import subprocess
import sys
from itertools import product

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper

import clearsum
from clearsum.format.model_file import FORMAT_VERSION, METADATA_KEY, VERSION_KEY
from support import ROOT

DEMO = ROOT / "exported_models" / "loans.onnx"
FIXTURES = ROOT / "tests" / "fixtures"


def edited(change):
    proto = onnx.load(DEMO)
    change(proto)
    return proto.SerializeToString()


def with_property(key, rewrite):
    def change(proto):
        entry = next(each for each in proto.metadata_props if each.key == key)
        entry.value = rewrite(entry.value)

    return edited(change)


def cut_tables(proto):
    tables = next(each for each in proto.graph.initializer if each.name == "tables")
    tables.CopyFrom(onnx.numpy_helper.from_array(np.zeros((3, 1)), "tables"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "it is empty"),
        (lambda: b"income,debt\n1,2\n", "not an ONNX file"),
        (
            lambda: helper.make_model(helper.make_graph([], "other", [], [])).SerializeToString(),
            "not a Clearsum model",
        ),
        (lambda: with_property(VERSION_KEY, lambda _: "999"), "version is 999.*upgrade"),
        (lambda: with_property(METADATA_KEY, lambda text: text[:-9]), "damaged"),
        (
            lambda: with_property(METADATA_KEY, lambda text: text.replace("logit", "identity")),
            "damaged",
        ),
        (lambda: edited(cut_tables), "tables do not match"),
    ],
)
def test_refusals(tmp_path, make, message):
    (tmp_path / "bad.onnx").write_bytes(make())
    with pytest.raises(clearsum.ModelFileError, match=f"bad.onnx.*{message}"):
        clearsum.load(tmp_path / "bad.onnx")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    content = DEMO.read_bytes()
    without_metadata = len(edited(lambda proto: proto.metadata_props.pop()))
    for length in [*np.linspace(20, len(content) - 1, 40).astype(int), without_metadata]:
        (tmp_path / "cut.onnx").write_bytes(content[:length])
        with pytest.raises(clearsum.ModelFileError, match="truncated"):
            clearsum.load(tmp_path / "cut.onnx")


def test_an_absent_file_is_refused(tmp_path):
    with pytest.raises(clearsum.ModelFileError, match="No such file"):
        clearsum.load(tmp_path / "absent.onnx")


def test_the_id_is_the_files_hash():
    assert clearsum.load(DEMO).id == hashlib.sha256(DEMO.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    ("version", "task"),
    [
        *product(range(1, FORMAT_VERSION + 1), ["binary", "multiclass", "regression"]),
        *product(range(2, FORMAT_VERSION + 1), ["banded"]),
    ],
)
def test_stored_files_of_every_version_give_their_stored_results(version, task):
    folder = FIXTURES / f"format-{version}"
    stored = json.loads((folder / f"{task}.json").read_text())
    model = clearsum.load(folder / f"{task}.onnx")
    result = model.explain(stored["records"])
    assert model.describe()["format_version"] == version
    np.testing.assert_allclose(result.contributions, stored["contributions"], rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.score, stored["score"], rtol=0, atol=1e-12)
    np.testing.assert_allclose(result.attributions, stored["attributions"], rtol=0, atol=1e-12)
    assert [[reason["text"] for reason in row] for row in result.reasons] == stored["reasons"]
    assert result.flags == stored["flags"]


def run_python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


def test_the_formats_example_needs_only_onnxruntime():
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/model-format.md").read_text(), re.S
    )
    output = run_python(
        f"{example}\nimport sys; assert not {{'clearsum', 'onnx'}} & set(sys.modules)\n"
        "print(json.dumps([record, score[0, 0]]))"
    )
    record, score = json.loads(output.splitlines()[-1])
    assert clearsum.load(DEMO).explain([record]).score[0] == score


def test_loading_needs_no_torch_and_switches_telemetry_off():
    output = run_python(
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY'); import clearsum\n"
        "early = os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules\n"
        f"clearsum.load({str(DEMO)!r}); print(early, {{'torch', 'numba'}} & set(sys.modules))"
    )
    assert output.strip() == "('1', False) set()"


def test_the_training_core_needs_neither_onnx_nor_pydantic():
    output = run_python(
        "import sys, clearsum_training.pipeline\n"
        "print({'onnx', 'onnxruntime', 'pydantic', 'sklearn'} & set(sys.modules))"
    )
    assert output.strip() == "set()"


def test_no_rows_give_no_results(model_path, frame):
    result = clearsum.load(model_path).explain(pd.DataFrame(frame[:0]))
    assert len(result) == len(result.prediction) == len(result.to_arrow()) == 0
