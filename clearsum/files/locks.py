"""Locks on files, which the system releases when their holder dies, however it dies.

Unlike the `filelock` package, these never create a folder, so they cannot bring back a deleted one.
"""

import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO) -> None:
        file.seek(0)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def try_lock(path: Path, mode: str = "ab") -> BinaryIO | None:
    """Return a file that holds the lock until it is closed, or None if another holds it."""
    file: BinaryIO = path.open(mode)  # type: ignore[assignment]
    try:
        _lock(file)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError | PermissionError):
            return None
        raise
    return file


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Keep a new file at `path`, by which `is_abandoned` can tell that this process is alive."""
    try:
        with path.open("xb") as file:
            with suppress(OSError):  # Where there are no locks, it stays unsigned, and so is safe.
                _lock(file)
                file.write(_signature())
                file.flush()
            yield
    finally:
        path.unlink(missing_ok=True)


def is_abandoned(path: Path, foreign_seconds: float) -> bool:
    """Say whether the process that made a claim has died. When in doubt, it has not.

    Not every shared drive shows another machine's locks, so its claim must also be old enough.
    """
    try:
        # An unsigned claim is still being made, and a lock taken now would spoil it.
        if not (signature := path.read_bytes()):
            return False
        if signature != _signature() and path.stat().st_mtime > time.time() - foreign_seconds:
            return False
        if lock := try_lock(path, "rb+"):
            lock.close()
    except OSError:
        return False
    return lock is not None


def _signature() -> bytes:
    return f"{socket.gethostname()}\n".encode()
