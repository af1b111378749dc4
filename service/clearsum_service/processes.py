"""Do long work in another process, at the lowest priority, so that predictions keep their pace.

The parent keeps the child's standard input open. The system closes it when the parent ends, however
it ends, and the child then ends too.
"""

import asyncio
import logging
import os
import sys
import threading
from contextlib import suppress
from subprocess import PIPE
from typing import cast

import psutil

from .deadlines import CHILD_EXIT_SECONDS, IDLE_CHILD_SECONDS, Deadline

LOWEST_PRIORITY = 19
# How many times a child's use of the processor is looked at, in the time that it may be idle.
IDLE_CHECKS = 10

logger = logging.getLogger("bentoml.clearsum")


async def run_module(module: str, *arguments: str, feed: bytes = b"") -> tuple[int | None, bytes]:
    """Return the exit status and the output. The module must start by calling `follow_parent`.

    The process is killed if this is cancelled, or if it hangs. Then the status is None.
    """
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *arguments),
        stdin=PIPE,
        stdout=PIPE,
        # A bento holds the packages as source, which only this process's path can find.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    to_child = cast(asyncio.StreamWriter, process.stdin)
    ending = asyncio.create_task(_read_to_end(process))
    try:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, process.pid, LOWEST_PRIORITY)
        if not to_child.is_closing():
            to_child.write(b"%d\n%b" % (len(feed), feed))
        await _wait_while_busy(process.pid, ending)
        if ending.done():
            return process.returncode, ending.result()
        logger.error("%s did nothing for %g s, and is killed", module, IDLE_CHILD_SECONDS)
        return None, b""
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
        # Even SIGKILL may have to wait for a drive that hangs.
        with suppress(TimeoutError):
            await Deadline(CHILD_EXIT_SECONDS).wait(ending)
        to_child.close()


async def _read_to_end(process: asyncio.subprocess.Process) -> bytes:
    output = await cast(asyncio.StreamReader, process.stdout).read()
    await process.wait()
    return output


async def _wait_while_busy(pid: int, ending: asyncio.Task[bytes]) -> None:
    """A job may rightly take hours, so the deadline moves for as long as the process works."""
    deadline, used_seconds = Deadline(IDLE_CHILD_SECONDS), 0.0
    while deadline.seconds_left and not ending.done():
        await asyncio.wait([ending], timeout=IDLE_CHILD_SECONDS / IDLE_CHECKS)
        with suppress(psutil.Error):
            times = psutil.Process(pid).cpu_times()
            if times.user + times.system > used_seconds:
                deadline, used_seconds = Deadline(IDLE_CHILD_SECONDS), times.user + times.system


def follow_parent() -> bytes:
    """For the child: return what it was fed, and from now on end as soon as the parent does."""
    size = int(sys.stdin.buffer.readline() or 0)
    feed = sys.stdin.buffer.read(size)
    if len(feed) < size:
        sys.exit(1)

    def watch() -> None:
        # Not through sys.stdin, whose lock Python needs in order to exit.
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return feed
