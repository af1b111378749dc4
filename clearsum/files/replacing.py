"""Put a file in place so that it is whole or absent, even after a crash.

It is written beside its destination as `.clearsum-ID.partial`, while `.clearsum-ID.claim` shows
that its writer lives. What a killed writer leaves is removed by the next one in that folder.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum.files.locks import claim, is_abandoned

# How old the claim of another machine must be before its lock is believed to be free.
FOREIGN_SECONDS = 24 * 3600


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` only if the block succeeds."""
    try:
        with partial_beside(path) as temporary:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise ClearsumError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def partial_beside(path: Path) -> Iterator[Path]:
    """Yield an unused hidden path for a file or a folder, which is removed if it is left there."""
    _remove_abandoned(path.parent)
    partial = path.with_name(f".clearsum-{secrets.token_hex(6)}.partial")
    with claim(partial.with_suffix(".claim")):
        try:
            yield partial
        finally:
            _remove(partial)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    with suppress(OSError):  # Windows and some network drives have no way to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    for each in folder.glob(".clearsum-*.claim"):
        with suppress(OSError):  # It may be another user's.
            if each.is_file() and is_abandoned(each, FOREIGN_SECONDS):
                _remove(each.with_suffix(".partial"))
                each.unlink()


def _remove(partial: Path) -> None:
    if partial.is_dir():
        shutil.rmtree(partial)
    else:
        partial.unlink(missing_ok=True)
