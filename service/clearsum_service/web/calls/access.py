"""Decide who is calling, and whether they may."""

import base64
from functools import lru_cache
from http import HTTPStatus
from ipaddress import ip_address
from typing import Literal

from fastapi import Request

from ...failures import Failure
from ...keys import Right
from ...worker import Worker

# Where keys are set, a route needs a key with some right, or any key at all.
Need = Right | Literal["key"]

READING_METHODS = ("GET", "HEAD")
OTHER_SITES = ("cross-site", "same-site")


def header(request: Request, name: str) -> str | None:
    """Starlette raises and catches an error for each absent header, which is slow."""
    wanted = name.encode()
    for key, value in request.scope["headers"]:
        if key == wanted:
            return str(value, "latin-1")
    return None


def check_access(worker: Worker, request: Request, need: Need) -> str | None:
    """Return the name of the caller's key, if keys are set."""
    # A browser sends saved credentials, and reaches loopback, on behalf of any site.
    if request.method not in READING_METHODS and header(request, "sec-fetch-site") in OTHER_SITES:
        raise Failure(HTTPStatus.FORBIDDEN, "cross_site", "pages of other sites may not call this")
    if worker.keys is None:
        # `bentoml serve --host` binds without asking us, so each connection is checked too.
        if not (worker.settings.allow_no_keys or _is_loopback(request.scope["server"][0])):
            message = "this server has no keys; set CLEARSUM_KEYS or CLEARSUM_ALLOW_NO_KEYS"
            raise Failure(HTTPStatus.FORBIDDEN, "no_keys_set", message)
        return None
    name = worker.keys.holder(_offered_key(request.headers.get("authorization", "")))
    if name is None:
        message = "send a valid key, as the header Authorization: Bearer KEY"
        raise Failure(HTTPStatus.UNAUTHORIZED, "invalid_key", message)
    if need != "key" and need not in worker.keys.rights[name]:
        raise Failure(HTTPStatus.FORBIDDEN, "missing_right", f"the key lacks the right {need!r}")
    return name


@lru_cache(maxsize=16)
def _is_loopback(host: str) -> bool:
    return ip_address(host.removeprefix("::ffff:")).is_loopback


def _offered_key(header: str) -> bytes:
    """Browsers send the key as the password of Basic authentication."""
    scheme, _, credentials = header.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode("latin-1")
    try:
        return (
            base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
        )
    except ValueError:
        return b""
