"""Do long work in another process, at the lowest priority, so that predictions keep their pace."""

import asyncio
import os
import sys
from contextlib import suppress
from subprocess import PIPE

LOWEST_PRIORITY = 19


async def run_module(module: str, *arguments: str, feed: bytes = b"") -> tuple[int | None, bytes]:
    """Return the exit status and the output. Cancelling this ends the process."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", module, *arguments),
        stdin=PIPE,
        stdout=PIPE,
        # A bento holds the packages as source, which only this process's path can find.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    try:
        if sys.platform != "win32":
            with suppress(ProcessLookupError):
                os.setpriority(os.PRIO_PROCESS, process.pid, LOWEST_PRIORITY)
        output, _ = await process.communicate(feed)
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise
    return process.returncode, output
