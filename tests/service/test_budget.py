"""The budget's rules, with no server."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearsum_service import budget as budgets
from clearsum_service.budget import FREE_BYTES, Budget, Place
from clearsum_service.deadlines import LAG_SECONDS, SLOWEST_BYTES_A_SECOND, Pace
from clearsum_service.failures import Failure

MOST = 100


def entered(budget, count):
    places = [Place(budget, Pace()) for _ in range(count)]
    for place in places:
        budget.enter(place)
    return places


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 150)), min_size=20))
def test_all_but_one_request_fit_the_budget_and_one_can_always_go_on(steps):
    budget = Budget(5, MOST)
    places, held = entered(budget, 5), [0] * 5
    for who, size in steps:
        if budget.grant(places[who], FREE_BYTES + size):
            held[who] = size
        else:
            assert size > held[who], "giving back never waits"
        assert sum(held) - max(held) <= MOST
    assert any(budget.grant(place, 10**9) for place in places)


def test_a_request_waits_for_its_turn_and_a_small_one_does_not():
    async def scene():
        budget = Budget(5, MOST)
        first, second, small = entered(budget, 3)
        await first.hold(10**9)
        waiting = asyncio.create_task(second.hold(10**9))
        await small.hold(FREE_BYTES)
        await asyncio.sleep(0.01)
        assert not waiting.done()
        budget.leave(first)
        await waiting

    asyncio.run(scene())


def test_a_turn_that_does_not_come_is_a_429(monkeypatch):
    monkeypatch.setattr(budgets, "TURN_SECONDS", 0.01)
    first, second = entered(Budget(5, MOST), 2)
    first.hold_at_once(10**9)
    with pytest.raises(Failure, match="too_many_requests"):
        second.hold_at_once(10**9)
    with pytest.raises(Failure, match="too_many_requests"):
        asyncio.run(second.hold(10**9))
    assert not first.pace.is_dropped


def test_only_a_caller_who_is_behind_gives_way():
    budget = Budget(2, MOST)
    slow, quick = entered(budget, 2)
    quick.pace.advance(LAG_SECONDS, SLOWEST_BYTES_A_SECOND * LAG_SECONDS)
    with pytest.raises(Failure, match="too_many_requests"):
        entered(budget, 1)
    slow.pace.advance(LAG_SECONDS, 0)
    entered(budget, 1)
    assert slow.pace.is_dropped and not quick.pace.is_dropped


def test_going_fast_saves_up_no_time():
    pace = Pace()
    pace.advance(1, 10**9)
    pace.advance(3, SLOWEST_BYTES_A_SECOND)
    assert pace.lag == 2
