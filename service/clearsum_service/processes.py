"""Do long work in another process, at the lowest priority, so that predictions keep their pace.

The parent keeps the child's standard input open. The system closes it when the parent ends, however
it ends, and the child then ends too.
"""

import asyncio
import logging
import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import IO, cast

import psutil

from .deadlines import CHILD_EXIT_SECONDS, IDLE_CHILD_SECONDS, Deadline

if sys.platform == "win32":
    LOWEST_PRIORITY = psutil.IDLE_PRIORITY_CLASS
else:
    LOWEST_PRIORITY = 19
# How many times a child's use of the processor is looked at, in the time that it may be idle.
IDLE_CHECKS = 10

logger = logging.getLogger("bentoml.clearsum")


async def run_module(module: str, *arguments: str, feed: bytes = b"") -> tuple[int | None, bytes]:
    """Return the exit status and the output. The module must start by calling `follow_parent`.

    The process is killed if this is cancelled, or if it hangs. Then the status is None.
    """
    # Not asyncio's own, since the event loop that BentoML picks on Windows cannot start a process.
    process = Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=PIPE,
        stdout=PIPE,
        # A bento holds the packages as source, which only this process's path can find.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    output: Future[bytes] = Future()
    output.set_running_or_notify_cancel()
    threading.Thread(target=_attend, args=(process, feed, output), daemon=True).start()
    ending = asyncio.wrap_future(output)
    try:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(process.pid).nice(LOWEST_PRIORITY)
        await _wait_while_busy(process.pid, ending)
        if ending.done():
            return process.returncode, ending.result()
        logger.error("%s did nothing for %g s, and is killed", module, IDLE_CHILD_SECONDS)
        return None, b""
    finally:
        process.kill()
        # Even SIGKILL may have to wait for a drive that hangs.
        with suppress(TimeoutError):
            await Deadline(CHILD_EXIT_SECONDS).wait(ending)


def _attend(process: Popen[bytes], feed: bytes, output: Future[bytes]) -> None:
    """Unlike `communicate`, this leaves the child's input open until the child has ended."""
    to_child, from_child = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
    with suppress(OSError):  # It has ended already, and its status will say why.
        to_child.write(b"%d\n%b" % (len(feed), feed))
        to_child.flush()
    with from_child:
        said = from_child.read()
    process.wait()
    with suppress(OSError):
        to_child.close()
    output.set_result(said)


async def _wait_while_busy(pid: int, ending: asyncio.Future[bytes]) -> None:
    """A job may rightly take hours, so the deadline moves for as long as the process works."""
    deadline, used_seconds = Deadline(IDLE_CHILD_SECONDS), 0.0
    while deadline.seconds_left and not ending.done():
        await asyncio.wait([ending], timeout=IDLE_CHILD_SECONDS / IDLE_CHECKS)
        with suppress(psutil.Error):
            # On Windows, a virtual environment's Python only starts the real one, and waits.
            child = psutil.Process(pid)
            times = [each.cpu_times() for each in (child, *child.children())]
            if (seconds := sum(each.user + each.system for each in times)) > used_seconds:
                deadline, used_seconds = Deadline(IDLE_CHILD_SECONDS), seconds


def follow_parent() -> bytes:
    """For the child: return what it was fed, and from now on end as soon as the parent does."""
    size = int(sys.stdin.buffer.readline() or 0)
    feed = sys.stdin.buffer.read(size)
    if len(feed) < size:
        sys.exit(1)

    # On Windows, a library that looks at standard input as it loads would wait behind the read.
    from_parent = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def watch() -> None:
        os.read(from_parent, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return feed
