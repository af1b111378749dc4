"""The OpenAPI document, with the features and levels of the models now being served."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from clearsum.model import Model
from clearsum.version import VERSION

from ...jobs.job import JobOptions
from ...schemas import PredictRequest
from ...worker import Worker
from ..calls.call import JSON, Call, Operation, json_response
from ..inputs.records import example_record, record_schema
from . import inference, jobs, predict

Json = dict[str, Any]

ERRORS = {
    400: "invalid_json, incomplete_body",
    401: "invalid_key",
    403: "missing_right, no_keys_set, cross_site",
    404: "unknown_model, unknown_decision, unknown_job, not_found",
    408: "body_stalled",
    409: "no_result",
    410: "decision_purged",
    413: "body_too_large",
    415: "unsupported_body",
    422: "invalid_request, invalid_record, model_required, too_many_records, too_deep",
    429: "too_many_requests, too_many_jobs",
    503: "log_unavailable, jobs_unavailable, no_models",
}


def operation_for(operations: Sequence[Operation]) -> Operation:
    async def show(call: Call) -> Response:
        return json_response(_Document(call.worker).build(operations))

    return Operation("GET", "/docs.json", "key", show)


class _Document:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._models = worker, list(worker.catalogue.models.values())
        self._schemas: Json = {}

    def build(self, operations: Sequence[Operation]) -> Json:
        paths: dict[str, Json] = {}
        for each in operations:
            if each.endpoint.__doc__:
                paths.setdefault(each.path, {})[each.method.lower()] = self._describe(each)
        return {
            "openapi": "3.1.0",
            "info": {
                "title": "Clearsum",
                "version": VERSION,
                "description": "Predictions with their exact breakdown by component.",
            },
            "paths": paths,
            "components": {
                "schemas": self._schemas,
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        }

    def _schema(self, shape: type[BaseModel]) -> Json:
        schema = shape.model_json_schema(ref_template="#/components/schemas/{model}")
        self._schemas |= schema.pop("$defs", {})
        return schema

    def _content(self, media_type: str, shape: type[BaseModel] | None) -> Json:
        if shape is None:
            return {media_type: {"schema": {"type": "object"}} if media_type == JSON else {}}
        if shape.__name__ not in self._schemas:
            schema = self._schema(shape)
            self._schemas[shape.__name__] = schema
        return {media_type: {"schema": {"$ref": f"#/components/schemas/{shape.__name__}"}}}

    def _describe(self, operation: Operation) -> Json:
        content: Json = {}
        for media_type, shape in operation.replies.items():
            content |= self._content(media_type, shape)
        error = self._content(JSON, operation.errors.schema)
        described: Json = {
            "summary": operation.endpoint.__doc__,
            "tags": [operation.endpoint.__module__.rpartition(".")[2]],
            "parameters": self._parameters(operation),
            "responses": {
                str(operation.status): {"description": operation.status.phrase, "content": content},
                **{
                    str(status): {"description": f"Codes: {ERRORS[status]}", "content": error}
                    for status in sorted(_error_statuses(operation))
                },
            },
        }
        if self._worker.keys and operation.need != "nothing":
            described["security"] = [{"key": []}]
        if operation.method == "POST":
            described["requestBody"] = {"required": True, "content": self._body(operation)}
        return described

    def _parameters(self, operation: Operation) -> list[Json]:
        names = {"type": "string", "enum": [model.name for model in self._models]}
        ids = {"type": "string", "enum": [model.id for model in self._models]}
        schemas = {"name": names, "version": ids, "id": {"type": "string", "format": "uuid"}}
        if operation.endpoint is not jobs.create_job:
            return [
                {"name": name, "in": "path", "required": True, "schema": schemas[name]}
                for name in re.findall(r"{(\w+)}", operation.path)
            ]
        options = self._schema(JobOptions)["properties"] | {"model": names}
        return [
            {
                "name": name,
                "in": "query",
                "required": name == "model" and len(self._models) > 1,
                "schema": schema.get("anyOf", [schema])[0],  # A query cannot spell null.
            }
            for name, schema in options.items()
        ]

    def _body(self, operation: Operation) -> Json:
        if operation.endpoint is predict.predict:
            schema = {"anyOf": list(map(self._request_for, self._models))}
            examples = {
                each.name: {"value": {"model": each.name, "records": [example_record(each)]}}
                for each in self._models
            }
        elif operation.endpoint is inference.infer:
            schema = self._schema(inference.InferRequest)
            examples = {each.name: {"value": _example_tensors(each)} for each in self._models}
        else:
            return {inference.BINARY: {"schema": {"type": "string", "format": "binary"}}}
        return {JSON: {"schema": schema, "examples": examples}}

    def _request_for(self, model: Model) -> Json:
        schema: Json = self._schema(PredictRequest) | {"title": model.name}
        fields, is_alone = schema["properties"], len(self._models) == 1
        fields["records"] |= {
            "items": record_schema(model),
            "maxItems": self._worker.settings.max_records,
        }
        fields["model"] = {"enum": [model.name, *[None] * is_alone]}
        schema["required"] += [] if is_alone else ["model"]
        return schema


def _error_statuses(operation: Operation) -> set[int]:
    statuses = {503} if operation.need == "nothing" else {401, 403, 429}
    if operation.method == "POST":
        statuses |= {400, 404, 408, 413, 415, 422, 503}
    if "{" in operation.path:
        statuses.add(404)
    if operation.path.startswith("/jobs/{id}/"):
        statuses.add(409)
    if operation.need == "decisions":
        statuses |= {410, 503}
    return statuses


def _example_tensors(model: Model) -> Json:
    record = example_record(model)
    cells = {name: float(each) if isinstance(each, bool) else each for name, each in record.items()}
    tensors = inference.inputs_of(model)
    return {"inputs": [each | {"shape": [1], "data": [cells[each["name"]]]} for each in tensors]}
