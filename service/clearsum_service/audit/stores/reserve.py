"""Keep a little of the log's disk aside, since erasing needs room before it makes any."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ...deadlines import STATEMENT_SECONDS

MOST_BYTES, SHARE_OF_DISK, BLOCK_BYTES = 2**24, 1 / 8, 2**16


class Reserve:
    """A file that holds nothing but its `size`. Methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "reserve"
        self._lock = FileLock(folder / "reserve.lock", thread_local=False)
        self.size = min(MOST_BYTES, int(shutil.disk_usage(folder).total * SHARE_OF_DISK))

    def restore(self) -> bool:
        """Make the reserve if there is room. Return whether as much again is then free."""
        with suppress(Timeout), self._lock.acquire(timeout=0):
            has_room = self._free_bytes() >= self._missing_bytes() + self.size
            self._fill(keep_free=self.size)
            return has_room
        return False

    def has_room_to_spare(self) -> bool:
        """Whether twice as much is free as a writer needs to resume."""
        return self._free_bytes() >= self._missing_bytes() + 2 * self.size

    @contextmanager
    def lent_if_needed(self) -> Iterator[bool]:
        """Yield whether the disk is short of room. Meanwhile, no writer takes the reserve back."""
        if self._free_bytes() >= self.size:
            yield False
            return
        with self._lock.acquire(timeout=STATEMENT_SECONDS):
            self._path.unlink(missing_ok=True)
            try:
                yield True
            finally:
                self._fill(keep_free=self.size // 8)  # Even readers make small files.

    def _fill(self, keep_free: int) -> None:
        blocks = min(self._missing_bytes(), self._free_bytes() - keep_free) // BLOCK_BYTES
        if blocks > 0:
            block = secrets.token_bytes(BLOCK_BYTES)  # Some file systems keep zeros in no room.
            self._path.touch(0o600)
            with self._path.open("ab") as file:
                file.writelines([block] * blocks)

    def _missing_bytes(self) -> int:
        return self.size - (self._path.stat().st_size if self._path.exists() else 0)

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self._folder).free
