"""What one worker may hold for its requests: so many of them, and so many bytes.

A request asks for its bytes before it uses them, and waits its turn if they are not there. Two
rules keep that from stopping the worker:

- The first `FREE_BYTES` of each request are never counted, so a small one never waits.
- One request at a time may go beyond the budget. So the largest that the limits allow still gets
  through, and requests that each hold a part cannot wait for each other for ever.
"""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from .deadlines import LAG_SECONDS, TURN_SECONDS, Deadline, Pace
from .failures import Failure

FREE_BYTES = 2**18
# Callers fall behind with no event to say so, so a request that waits looks again this often.
LOOK_AGAIN_SECONDS = 0.5


class Budget:
    """For the event loop's thread only."""

    def __init__(self, most_places: int, most_bytes: int) -> None:
        self._most_places, self._most_bytes = most_places, most_bytes
        self.places: set[Place] = set()
        self._counted: dict[Place, int] = {}
        self._beyond: Place | None = None
        self._freed = asyncio.Event()

    def enter(self, place: "Place") -> None:
        if len(self.places) >= self._most_places:
            if not (slowest := _drop_slowest(self.places)):
                raise _busy()
            self.places.remove(slowest)
        self.places.add(place)

    def leave(self, place: "Place") -> None:
        self.places.discard(place)
        self.grant(place, 0)

    def held_by(self, place: "Place") -> int:
        return self._counted[place] + FREE_BYTES if place in self._counted else 0

    def grant(self, place: "Place", size: int) -> bool:
        """Let the place hold this many bytes in all, if there is room for them now."""
        wanted, before = max(size - FREE_BYTES, 0), self._counted.get(place, 0)
        if wanted == before:
            return True
        others = sum(self._counted.values()) - before
        beyond = None if self._beyond is place else self._beyond
        if others - (self._counted[beyond] if beyond else 0) + wanted <= self._most_bytes:
            self._beyond = beyond
        elif others <= self._most_bytes:
            self._beyond = place
        else:
            return False
        self._counted[place] = wanted
        if not wanted:
            del self._counted[place]
        if wanted < before:
            self._freed.set()
            self._freed.clear()
        return True

    async def wait_for(self, place: "Place", size: int) -> None:
        deadline = Deadline(TURN_SECONDS)
        while not self.grant(place, size):
            if not deadline.seconds_left:
                raise _busy()
            _drop_slowest(self._counted.keys() - {place})
            with suppress(TimeoutError):
                await Deadline(LOOK_AGAIN_SECONDS).wait(self._freed.wait())


class Place:
    """One request's share of the budget, from its admission to the last byte of its reply."""

    def __init__(self, budget: Budget, pace: Pace) -> None:
        self._budget, self.pace = budget, pace

    @property
    def held(self) -> int:
        """The bytes that it holds, or 0 if they are all among its free ones."""
        return self._budget.held_by(self)

    async def hold(self, size: int) -> None:
        """Hold this many bytes from now on, whether more than before or fewer. May raise a 429."""
        if not self._budget.grant(self, size):
            await self._budget.wait_for(self, size)

    def hold_at_once(self, size: int) -> None:
        """For bytes that are in memory already, and so cannot wait. A probe is never refused."""
        if self in self._budget.places and not self._budget.grant(self, size):
            raise _busy()


def _drop_slowest(places: set[Place]) -> Place | None:
    """A caller who has fallen behind keeps what they hold only while nobody else needs it."""
    slowest = max(places, key=lambda place: place.pace.lag, default=None)
    if slowest is None or slowest.pace.lag < LAG_SECONDS:
        return None
    slowest.pace.is_dropped = True
    return slowest


def _busy() -> Failure:
    message = "the server is handling all the requests that it may; try again shortly"
    return Failure(HTTPStatus.TOO_MANY_REQUESTS, "too_many_requests", message)
