"""Parsing in pieces agrees with parsing at once and then pruning, and refuses the same bodies."""

import asyncio
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json

from clearsum_service.failures import Failure
from clearsum_service.web.inputs import large_json
from clearsum_service.web.inputs.large_json import SINGLE, Fields, ListOf, parse_in_pieces

NAMES = st.sampled_from(["a", "b", '"', "\\", "é,", "}"])
SINGLES = (
    st.none() | st.integers(-9, 10**20) | st.floats(allow_nan=False) | st.text('"\\{}[],:é \n')
)
VALUES = st.recursive(
    SINGLES,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(NAMES, inner),
    max_leaves=25,
)
WANTED = st.recursive(
    st.just(SINGLE),
    lambda inner: (
        st.builds(ListOf, inner, st.sampled_from([0, 2, 99]))
        | st.dictionaries(NAMES, inner, min_size=3).map(lambda fields: Fields(fields.get))
    ),
    max_leaves=8,
)
BODIES = st.builds(
    json.dumps, VALUES, indent=st.sampled_from([None, 1]), ensure_ascii=st.booleans()
)


def pruned(value, wanted):
    if isinstance(value, list) and isinstance(wanted, ListOf):
        return [pruned(each, wanted.each) if i < wanted.most else 0 for i, each in enumerate(value)]
    if isinstance(value, dict) and isinstance(wanted, Fields):
        return {key: pruned(each, wanted.of(key)) for key, each in value.items() if wanted.of(key)}
    return type(value)() if isinstance(value, list | dict) else value


def parsed(body, wanted, piece_bytes):
    with patch.object(large_json, "PIECE_BYTES", piece_bytes):
        return asyncio.run(parse_in_pieces(bytearray(body), wanted))


@settings(max_examples=300)
@given(BODIES, WANTED, st.integers(1, 60))
def test_any_size_of_piece_gives_the_same_value(text, wanted, piece_bytes):
    assert parsed(text.encode(), wanted, piece_bytes) == pruned(json.loads(text), wanted)


@settings(max_examples=500)
@given(BODIES, WANTED, st.integers(1, 60), st.data())
def test_a_damaged_body_is_refused_exactly_when_the_library_refuses_it(text, wanted, size, data):
    body = bytearray(text.encode())
    place = data.draw(st.integers(0, len(body)))
    damage = data.draw(st.sampled_from([b"", b"\xff", *(bytes([each]) for each in b'"\\{}[],: 1')]))
    body[place : place + data.draw(st.sampled_from([0, 1, 99]))] = damage
    try:
        expected = pruned(from_json(body), wanted)
    except ValueError:
        with pytest.raises(Failure, match="Invalid JSON"):
            parsed(body, wanted, size)
    else:
        assert parsed(body, wanted, size) == expected


@pytest.mark.parametrize("piece_bytes", [1, 12, 1000])
def test_an_error_gives_its_place_in_the_whole_body(piece_bytes):
    body = b'{"a": [1, 2, 3],\n "b": [4, 5,\n   6, seven]}'
    with pytest.raises(Failure) as refusal:
        parsed(body, SINGLE, piece_bytes)
    assert refusal.value.message == "Invalid JSON: expected value at line 3 column 7"


def test_an_object_keeps_only_so_many_fields():
    body = json.dumps([dict.fromkeys("abcdef", 1)]).encode()
    with patch.object(large_json, "MOST_FIELDS", 3):
        for piece_bytes in (4, 1000):
            kept = parsed(body, ListOf(Fields(lambda _: SINGLE)), piece_bytes)
            assert kept == [dict.fromkeys("abc", 1)]


def test_an_error_after_very_many_lines_is_placed_without_a_walk_through_them():
    class Body(bytearray):
        index = None

    with pytest.raises(Failure, match="at line 1000002 column 2"):
        asyncio.run(parse_in_pieces(Body(b"\n{}" + b"\n" * 10**6 + b" x"), SINGLE))
