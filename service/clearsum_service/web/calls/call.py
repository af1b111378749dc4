"""What a route is made of. The router and the OpenAPI document are both built from these."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from ...failures import Failure
from ...keys import Right
from ...schemas import ErrorReply
from ...worker import Worker

JSON = "application/json"

# Where keys are set: a right, any key at all, or nothing, as for a probe.
Need = Right | Literal["key", "nothing"]


@dataclass(frozen=True)
class Call:
    """`key_name` is None where no keys are set."""

    worker: Worker
    request: Request
    key_name: str | None

    @property
    def caller(self) -> str | None:
        client = self.request.scope.get("client")
        return self.key_name or (client[0] if client else None)


def json_response(content: Any, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content, inf_nan_mode="strings"), status, media_type=JSON)


@dataclass(frozen=True)
class ErrorForm:
    schema: type[BaseModel] | None
    respond: Callable[[Failure], Response]


USUAL_ERRORS = ErrorForm(ErrorReply, lambda failure: json_response(failure.body(), failure.status))


@dataclass(frozen=True)
class Operation:
    """The endpoint's docstring describes it in OpenAPI, and one with none is left out.

    `replies` maps each media type to its schema, if it has one.
    """

    method: str
    path: str
    need: Need
    endpoint: Callable[[Call], Awaitable[ASGIApp]]
    replies: Mapping[str, type[BaseModel] | None] = field(default_factory=dict)
    status: HTTPStatus = HTTPStatus.OK
    errors: ErrorForm = USUAL_ERRORS
