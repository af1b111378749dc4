"""Share work on large arrays among threads. NumPy and Arrow let others run while they work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds an item's work in memory, and more would mostly wait for the rest of the job.
MOST_THREADS = 8


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Do as `map` does, with results and errors in order, and only a few items taken ahead."""
    if (threads := min(threads, MOST_THREADS)) == 1:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for future in _started(pool, work, items):
            running.append(future)
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def _started(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Future[Result]]:
    try:
        for item in items:
            yield pool.submit(work, item)
    except Exception as error:  # It must wait its turn, behind any error in the earlier items.
        failed: Future[Result] = Future()
        failed.set_exception(error)
        yield failed
