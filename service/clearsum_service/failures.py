"""The one place where an error gets its HTTP status, its code and its message."""

import logging
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError

from clearsum.errors import InputError
from clearsum.model import Model
from clearsum.recourse.finder import why_no_recourse

MOST_DETAILS, MOST_NAME_CHARACTERS = 100, 1000

logger = logging.getLogger("bentoml.clearsum")


@dataclass
class Failure(Exception):
    status: HTTPStatus
    code: str
    message: str
    details: list[dict[str, Any]] = field(default_factory=list)

    def body(self) -> dict[str, Any]:
        details = self.details[:MOST_DETAILS]
        return {"error": {"code": self.code, "message": self.message, "details": details}}


def invalid_request(name: str | None, problem: str) -> Failure:
    return _invalid("invalid_request", [_detail(None, name, problem)])


def invalid_fields(problems: Iterable[tuple[tuple[int | str, ...], str]]) -> Failure:
    """Each problem comes after the path to its field, as pydantic gives it."""
    return _invalid("invalid_request", [_locate(path, problem) for path, problem in problems])


def check_record_count(count: int, most: int) -> None:
    if count > most:
        message = f"a request may hold {most:,} records; send fewer at a time, or use /jobs"
        raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "too_many_records", message)


def check_recourse(model: Model) -> None:
    if cause := why_no_recourse(model.metadata):
        raise Failure(HTTPStatus.UNPROCESSABLE_ENTITY, "recourse_not_offered", cause)


def as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, InputError):
        details = [_detail(each.row, each.column, each.cause) for each in error.problems]
        return _invalid("invalid_record", details)
    if isinstance(error, ValidationError):
        if error.error_count() > MOST_DETAILS:  # Describing each one could take seconds.
            return invalid_request(
                None, f"{error.error_count():,} of its fields are unknown or wrong"
            )
        problems = error.errors(include_input=False)
        if problems[0]["type"] == "json_invalid":
            return Failure(HTTPStatus.BAD_REQUEST, "invalid_json", problems[0]["msg"])
        return invalid_fields((each["loc"], each["msg"]) for each in problems)
    # An exception's message could quote an input, so only its type and its frames are logged.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("a request failed with %s\n%s", type(error).__name__, frames)
    return Failure(HTTPStatus.INTERNAL_SERVER_ERROR, "internal_error", "see the server's log")


def _detail(record: int | None, name: str | None, problem: str) -> dict[str, Any]:
    return {"record": record, "field": name and name[:MOST_NAME_CHARACTERS], "problem": problem}


def _locate(path: tuple[int | str, ...], problem: str) -> dict[str, Any]:
    record = next((step for step in path if isinstance(step, int)), None)
    if path[:1] in (("records",), ("references",)):
        return _detail(record, str(path[0]), problem)
    return _detail(None, ".".join(map(str, path)) or None, problem)


def _invalid(code: str, details: list[dict[str, Any]]) -> Failure:
    first = details[0]
    where = [f"{key} {first[key]!r}" for key in ("record", "field") if first[key] is not None]
    more = f" (and {len(details) - 1} more)" if len(details) > 1 else ""
    message = f"{', '.join(where) or 'body'}: {first['problem']}{more}"
    return Failure(HTTPStatus.UNPROCESSABLE_ENTITY, code, message, details)
