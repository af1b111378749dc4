"""Keep the workers running for as long as the server does, and no longer.

BentoML's supervisor is Circus. As BentoML sets it up, it looks for dead workers every ten seconds,
replaces none in a container, and waits a day for one to stop. None of that is an option.
"""

import asyncio
import faulthandler
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import psutil
from bentoml._internal.utils import circus
from circus.exc import ConflictError

from .deadlines import EXIT_SECONDS, KILL_SECONDS

LOOK_SECONDS, RETRY_SECONDS = 0.5, 0.05

logger = logging.getLogger("bentoml.clearsum")


def supervise_workers(check_host: Callable[[str], None] | None) -> None:
    """For the parent, before Circus starts. `check_host` may refuse the address to be bound."""

    class Arbiter(circus.Arbiter):
        def __init__(self, watchers: list[Any], **options: Any) -> None:
            if check_host is not None:
                check_host(options["sockets"][-1].host)
            for watcher in watchers:
                watcher.respawn, watcher.graceful_timeout = True, KILL_SECONDS
            super().__init__(watchers, **options | {"check_delay": LOOK_SECONDS})

        def stop(self) -> Any:
            try:
                stopping: Any = super().stop()
            except ConflictError:  # Circus drops a SIGTERM that comes while it starts a worker.
                return self.loop.call_later(RETRY_SECONDS, self.stop)
            # Otherwise new callers wait, unanswered, for as long as the workers take to finish.
            self.sockets.close_all()
            return stopping

    circus.Arbiter = Arbiter  # type: ignore[misc]


def end_with_parent(parent_id: int) -> None:
    """For a worker, as early as it can. If the parent dies, stop as SIGTERM would have it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(LOOK_SECONDS)
        logger.error("the server's main process has died, so this worker stops")
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def limit_shutdown(on_stopping: Callable[[], None]) -> None:
    """For a worker, once uvicorn has set its signal handlers, which alone would wait for ever."""
    loop, is_stopping = asyncio.get_running_loop(), False
    uvicorns: dict[int, Any] = {
        each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGINT)
    }

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal is_stopping
        if not is_stopping:
            is_stopping = True
            # This timer needs neither the event loop nor the GIL, and logs what was stuck.
            faulthandler.dump_traceback_later(EXIT_SECONDS, exit=True)
            loop.call_soon_threadsafe(on_stopping)
        uvicorns[number](number, frame)

    for number in uvicorns:
        signal.signal(number, handle)
