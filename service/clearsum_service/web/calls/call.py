"""A request that has been let in. A route's signature says whom it lets in, as `call: MayPredict`.

FastAPI checks this first, so a caller who is refused has had none of their body read.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from ...failures import Failure
from ...worker import Worker
from .access import Need, check_access

# Where `Api` puts the worker in each request's ASGI scope.
WORKER = "clearsum.worker"
# This only describes the key to OpenAPI. `check_access` reads it, from browsers too.
_KEY = HTTPBearer(scheme_name="key", auto_error=False)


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


@contextmanager
def admit(request: Request, need: Need) -> Iterator[Call]:
    """Check the caller, and hold one of the worker's places until the reply is ready."""
    worker: Worker = request.scope[WORKER]
    call = Call(worker, request, check_access(worker, request, need))
    if worker.requests_in_flight >= worker.settings.max_in_flight:
        message = "the server is handling all the requests that it may; try again shortly"
        raise Failure(HTTPStatus.TOO_MANY_REQUESTS, "too_many_requests", message)
    worker.requests_in_flight += 1
    try:
        yield call
    finally:
        worker.requests_in_flight -= 1


def _needs(need: Need) -> Any:
    async def admitted(
        request: Request, _: Annotated[object, Depends(_KEY)]
    ) -> AsyncIterator[Call]:
        with admit(request, need) as call:
            yield call

    return Depends(admitted, scope="function")


async def _anyone(request: Request) -> Call:
    return Call(request.scope[WORKER], request, None)


async def _any_key_when_busy(request: Request, _: Annotated[object, Depends(_KEY)]) -> Call:
    worker = request.scope[WORKER]
    return Call(worker, request, check_access(worker, request, "key"))


MayPredict = Annotated[Call, _needs("predict")]
MayReadDecisions = Annotated[Call, _needs("decisions")]
AnyKey = Annotated[Call, _needs("key")]
# These two hold no place, since probes and metrics are most needed when the server is full.
Anyone = Annotated[Call, Depends(_anyone)]
AnyKeyEvenWhenBusy = Annotated[Call, Depends(_any_key_when_busy)]
