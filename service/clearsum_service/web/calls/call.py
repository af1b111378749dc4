"""A request that has been let in. A route's signature says whom it lets in, as `call: MayPredict`.

FastAPI checks this first, so a caller who is refused has had none of their body read.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from ...budget import Place
from ...keys import Right
from ...worker import Worker
from .access import Need, check_access

# Keys of each request's ASGI scope. `Api` sets the first two, and its connection the others.
WORKER, PLACE = "clearsum.worker", "clearsum.place"
PACE, JOIN_WRITES = "clearsum.pace", "clearsum.join_writes"
# This only describes the key to OpenAPI. `check_access` reads it, from browsers too.
_KEY = HTTPBearer(scheme_name="key", auto_error=False)


@dataclass(slots=True)
class Call:
    """`key_name` is None where no keys are set."""

    worker: Worker
    request: Request
    key_name: str | None

    @property
    def caller(self) -> str | None:
        client = self.request.scope.get("client")
        return self.key_name or (client[0] if client else None)

    def may(self, right: Right) -> bool:
        keys = self.worker.keys
        return keys is None or right in keys.rights.get(self.key_name or "", ())

    @property
    def place(self) -> Place:
        """The request's share of the worker's memory."""
        place: Place = self.request.scope[PLACE]
        return place


def admit(request: Request, need: Need) -> Call:
    """Check the caller, and take a place. `Api` gives it back once the reply has been sent."""
    scope = request.scope
    worker: Worker = scope[WORKER]
    call = Call(worker, request, check_access(worker, request, need))
    worker.budget.enter(scope[PLACE])
    return call


def _needs(need: Need) -> Any:
    async def admitted(request: Request, _: Annotated[object, Depends(_KEY)]) -> Call:
        return admit(request, need)

    return Depends(admitted)


async def _anyone(request: Request) -> Call:
    return Call(request.scope[WORKER], request, None)


async def _any_key_when_busy(request: Request, _: Annotated[object, Depends(_KEY)]) -> Call:
    worker = request.scope[WORKER]
    return Call(worker, request, check_access(worker, request, "key"))


MayPredict = Annotated[Call, _needs("predict")]
MayReadDecisions = Annotated[Call, _needs("decisions")]
MayRecordOutcomes = Annotated[Call, _needs("outcomes")]
AnyKey = Annotated[Call, _needs("key")]
# These two hold no place, since probes and metrics are most needed when the server is full.
Anyone = Annotated[Call, Depends(_anyone)]
AnyKeyEvenWhenBusy = Annotated[Call, Depends(_any_key_when_busy)]
