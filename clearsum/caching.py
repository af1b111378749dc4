"""A cached property that is safe across a fork.

In Python 3.11, `functools.cached_property` has one lock for all instances of a class. Threads take
turns at it, and a process that is forked while another thread holds it waits for ever.
"""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """It has no lock, so two threads may both work the value out. Both get the first one stored."""

    def __init__(self, work_out: Callable[[Any], Value]) -> None:
        self._work_out, self.__doc__ = work_out, work_out.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        # Python looks in the instance first, so it will not come here again.
        return vars(instance).setdefault(self._work_out.__name__, self._work_out(instance))
