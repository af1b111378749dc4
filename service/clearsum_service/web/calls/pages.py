"""What the routes for people share: their model, their thread, and what a key is offered."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

from fastapi import Query, Response
from fastapi.responses import RedirectResponse

from clearsum.model import Model

from ...deadlines import PAGE_SECONDS, Deadline
from ...failures import Failure
from .call import Call
from .replies import PAGE_HEADERS, page_response

ModelName = Annotated[str | None, Query(alias="model")]
Outcome = TypeVar("Outcome")

# One thread, since each that computes takes a turn at the GIL ahead of probes and predictions.
_THREAD = ThreadPoolExecutor(1, "pages")


def chosen_model(call: Call, name: str | None) -> Model:
    """A person who names no model, where none is the default, is shown the first."""
    catalogue = call.worker.catalogue
    first = catalogue.default_name or next(iter(catalogue.models), None)
    return catalogue.find(first if name is None else name)


async def in_time(work: Awaitable[Outcome]) -> Outcome:
    try:
        return await Deadline(PAGE_SECONDS).wait(work)
    except TimeoutError:
        message = "the server was too busy to make this page; load it again shortly"
        raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, "page_unavailable", message) from None


async def on_thread(work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    return await in_time(asyncio.wrap_future(_THREAD.submit(work, *arguments)))


async def show_page(
    call: Call, template: str, status: int = HTTPStatus.OK, **facts: Any
) -> Response:
    """Every template of the desk is told what the caller may do."""
    keeps_log = call.worker.log is not None
    facts |= {
        "key_name": call.key_name,
        "keeps_log": keeps_log,
        "may_decide": call.may("predict"),
        "may_search": keeps_log and call.may("decisions"),
    }
    return await on_thread(partial(page_response, template, status, **facts))


def see_other(address: str) -> Response:
    """`address` is relative, like every link, so that a proxy may serve us under any path."""
    return RedirectResponse(address, HTTPStatus.SEE_OTHER, PAGE_HEADERS)
