"""The Open Inference Protocol, through tritonclient and as plain JSON."""

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import clearsum

INFER = "/v2/models/binary/infer"


@pytest.fixture
def remote(real_client):
    with triton.InferenceServerClient(f"127.0.0.1:{real_client.base_url.port}") as connected:
        yield connected


def tensors_of(frame, **style):
    tensors = []
    for name, column in frame.items():
        values = column.fillna("").to_numpy(object) if name == "region" else column.to_numpy()
        tensor = triton.InferInput(name, [len(frame)], np_to_triton_dtype(values.dtype))
        tensors.append(tensor.set_data_from_numpy(values, **style))
    return tensors


def test_health_and_metadata(remote, model_folder):
    model = clearsum.load(model_folder / "multiclass.onnx")
    assert remote.is_server_live() and remote.is_server_ready()
    assert remote.is_model_ready("multiclass", model.id) and not remote.is_model_ready("other")
    assert remote.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = remote.get_model_metadata("multiclass")
    assert [each["name"] for each in metadata["inputs"]] == list(model.features)
    shapes = {each["name"]: each["shape"] for each in metadata["outputs"]}
    assert shapes["contributions"] == [-1, len(model.describe()["components"]), 3]
    assert (shapes["prediction"], shapes["score"]) == ([-1], [-1, 3])


@pytest.mark.parametrize("binary", [True, False])
def test_tritonclient_gets_the_same_bits_and_is_logged(
    remote, real_client, model_path, frame, binary
):
    rows = frame[:450].drop(columns=["approved", "grade"])  # "amount" is left, and unused.
    if binary:
        result = remote.infer(model_path.stem, tensors_of(rows), request_id="case 7")
    else:
        names = ("prediction", "score", "contributions", "decision_id")
        result = remote.infer(
            model_path.stem,
            tensors_of(rows, binary_data=False),
            outputs=[triton.InferRequestedOutput(name, binary_data=False) for name in names],
            request_id="case 7",
        )
    local = clearsum.load(model_path).explain(rows)
    np.testing.assert_array_equal(result.as_numpy("score"), local.score)
    np.testing.assert_array_equal(result.as_numpy("contributions"), local.contributions)
    predictions = result.as_numpy("prediction").astype(local.prediction.dtype)
    np.testing.assert_array_equal(predictions, local.prediction)
    logged = real_client.get(f"/decisions/{result.as_numpy('decision_id').astype(str)[-1]}").json()
    assert logged["reference"] == "case 7" and logged["received"]["months"] == rows.months.iloc[-1]


def test_tritonclient_shows_the_cause_of_an_error(remote, frame):
    with pytest.raises(InferenceServerException, match="'income': needs exactly one tensor"):
        remote.infer("binary", tensors_of(frame[["debt", "months", "region", "owner"]][:2]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": [2]}, "holds 1 values"),
        ({"shape": [1, 2]}, "its shape must be"),
        ({"shape": [2], "data": [1, 2]}, "differ in length"),
        ({"shape": [10_001]}, "may hold 10,000 records"),
        ({"data": ["abc"]}, "record 0, field 'income'"),
        ({"name": "debt"}, "is given twice"),
        ({"parameters": {"binary_data_size": 8}}, "claim 8 bytes, and 0 were sent"),
    ],
)
def test_a_bad_tensor_is_named(client, records, change, message):
    inputs = [
        {"name": name, "shape": [1], "datatype": "FP64", "data": [value]}
        for name, value in records[0].items()
    ]
    assert client.post(INFER, json={"inputs": inputs}).is_success
    reply = client.post(INFER, json={"inputs": [inputs[0] | change, *inputs[1:]]})
    assert reply.status_code == 422 and message in reply.json()["error"]


def test_null_stands_for_an_absent_field(real_client):
    row = {"income": 1.0, "debt": 0.0, "months": 3.0, "region": "north", "owner": 1.0}
    inputs = [
        {"name": name, "shape": [1], "datatype": "FP64", "data": [cell], "parameters": None}
        for name, cell in row.items()
    ]
    for outputs in (None, [{"name": "score", "parameters": None}]):
        body = {"id": None, "parameters": None, "inputs": inputs, "outputs": outputs}
        reply = real_client.post(INFER, json=body).json()
        assert "score" in [each["name"] for each in reply["outputs"]]
        assert reply["parameters"] == {"reasons_for": "approved = yes"}
