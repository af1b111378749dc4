"""Tell a listener how far the fit has come."""

from collections.abc import Callable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Progress:
    """A stage that covers `start` to `end` of the whole. The listener gets its name and a share."""

    listener: Callable[[str, float], None] = lambda name, share: None
    name: str = ""
    start: float = 0.0
    end: float = 1.0

    def stage(self, start: float, end: float, name: str = "") -> "Progress":
        return replace(self, name=name or self.name, start=self._at(start), end=self._at(end))

    def report(self, share: float) -> None:
        self.listener(self.name, self._at(share))

    def _at(self, share: float) -> float:
        return self.start + share * (self.end - self.start)
