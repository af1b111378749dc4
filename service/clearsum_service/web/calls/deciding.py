"""What the routes that decide share: their use of the budget, and `Idempotency-Key`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, Header, Response
from pydantic import ValidationError
from pydantic_core import to_json

from clearsum.errors import InputError
from clearsum.model import Model

from ...audit.repeats import Claim
from ...deciding.decided import Decided, bytes_needed
from ...deciding.predictor import DecidedByAnotherModel, Order
from ...failures import Failure
from .access import header
from .call import Call

IDEMPOTENCY_KEY = "idempotency-key"
# Three bytes of JSON, such as `{},`, can become 72 in memory, and deep nesting takes more.
BYTES_FOR_EACH_BYTE = 40
# Asking the log about a key would change none of these.
_FINAL_CODES = {"too_many_requests", "log_unavailable", "idempotency_conflict", "decision_purged"}


async def _declare_key(
    key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            description="A repeat with this key and body gets the first reply, and logs nothing",
        ),
    ] = None,
) -> None: ...


# This only describes the header to OpenAPI.
KEY_HEADER = Depends(_declare_key)


@dataclass(slots=True)
class Attempt:
    """A try at answering a call. `first_model` decided an earlier copy of it, and must be used."""

    call: Call
    body: bytearray
    claim: Claim | None = None
    first_model: Model | None = None

    async def decide(
        self,
        model: Model,
        records: Sequence[Mapping[str, Any]],
        references: Sequence[str | int] | None,
        shadow_records: Sequence[Mapping[str, Any]] | None = None,
    ) -> Decided:
        call, needed = self.call, bytes_needed(model, len(records))
        await call.place.hold(len(self.body) * BYTES_FOR_EACH_BYTE + needed)
        order = Order(model, records, references, call.caller, self.claim, shadow_records)
        return await call.worker.predictor.decide(order)

    async def hand_over(self, decided: Decided, response: Response) -> Response:
        """The route must return this at once, since only that frees the body and its records."""
        await self.call.place.hold(bytes_needed(decided.model, decided.count))
        return response


def may_be_a_repeat(call: Call) -> bool:
    """With the log off, there is nowhere to keep a key."""
    return bool(header(call.request, IDEMPOTENCY_KEY)) and call.worker.log is not None


async def answer_once(
    call: Call, body: bytearray, answer: Callable[[Attempt], Awaitable[Response]]
) -> Response:
    """Most calls are first copies, so the log is asked about a key only if answering fails."""
    await call.place.hold(len(body) * BYTES_FOR_EACH_BYTE)
    if not may_be_a_repeat(call):
        return await answer(Attempt(call, body))
    log, claim = call.worker.log, _claim(call, body)
    assert log is not None
    try:
        return await answer(Attempt(call, body, claim))
    except (DecidedByAnotherModel, InputError, ValidationError, Failure) as error:
        # Today's models may refuse what was answered before they changed.
        is_final = isinstance(error, Failure) and error.code in _FINAL_CODES
        if is_final or not (recalled := await log.recall(claim)):
            raise
    model = await call.worker.former_models.load(recalled.file, recalled.model_name)
    return await answer(Attempt(call, body, claim, model))


def _claim(call: Call, body: bytearray) -> Claim:
    """Each holder of a key has keys of their own, so that none can read another's reply."""
    request = call.request
    key = sha256(to_json([call.key_name, request.headers[IDEMPOTENCY_KEY]]))
    content = sha256(to_json(request.scope["path"]))
    content.update(body)
    return Claim(key.digest(), content.digest(), 0)
