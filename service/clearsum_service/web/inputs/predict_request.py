"""Read the body of POST /predict."""

from collections.abc import Callable, Iterable
from functools import lru_cache

from clearsum.cells.text import loose_name
from clearsum.model import Model

from ...failures import invalid_request
from ...schemas import PredictRequest
from .large_json import PIECE_BYTES, SINGLE, Fields, ListOf, Wanted, parse_in_pieces


def could_be_input_of(models: Iterable[Model]) -> Callable[[str], bool]:
    """Return a test of whether any of the models might take a field of some name as an input."""
    names = {loose_name(name) for model in models for name in model.encoder.names}
    return lru_cache(maxsize=4096)(lambda field: loose_name(field) in names)


async def read_predict_request(
    body: bytearray, models: Iterable[Model], most_records: int
) -> PredictRequest:
    """A large body's records keep only the fields that one of the `models` could use."""
    if len(body) <= PIECE_BYTES:
        return PredictRequest.model_validate_json(body)
    is_input = could_be_input_of(models)
    lists: dict[str, Wanted] = {
        "records": ListOf(Fields(lambda field: SINGLE if is_input(field) else None)),
        "references": ListOf(SINGLE, most_records),
    }
    wanted = Fields(lambda field: lists.get(field, SINGLE))
    request = await parse_in_pieces(body, wanted)
    references = request.get("references") if isinstance(request, dict) else None
    # Validating millions of them would hold up the worker for seconds.
    if isinstance(references, list) and len(references) > most_records:
        problem = f"there are {len(references)} references for at most {most_records} records"
        raise invalid_request("references", problem)
    return PredictRequest.model_validate(request)
