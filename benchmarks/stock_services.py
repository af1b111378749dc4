"""The service's peers. Both run model.onnx from the working folder, with no log."""

import json

import bentoml
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("model.onnx", options, ["CPUExecutionProvider"])
about = json.loads(session.get_modelmeta().custom_metadata_map["clearsum.metadata"])
FEATURES = [each["name"] for each in about["features"]]
COMPONENTS = [each["name"] for each in about["components"]]


def breakdown(records: list[dict[str, float]]) -> list[dict]:
    rows = [[record[name] for name in FEATURES] for record in records]
    outputs = [each[..., 0].tolist() for each in session.run(None, {"features": rows})]
    return [
        {
            "score": score,
            "probability": probability,
            "contributions": dict(zip(COMPONENTS, terms, strict=True)),
        }
        for score, terms, probability in zip(*outputs, strict=True)
    ]


@bentoml.service(workers=1)
class Stock:
    @bentoml.api
    async def predict(self, records: list[dict[str, float]]) -> list[dict]:
        return breakdown(records)


async def bare(scope, receive, send) -> None:
    """An ASGI app with no framework and no checks."""
    body = (await receive())["body"]
    reply = json.dumps(breakdown(json.loads(body)["records"])) if body else ""
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": reply.encode()})
