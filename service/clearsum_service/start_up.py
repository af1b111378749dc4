"""What the parent process does before the port opens, and what it hands to its workers."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

from clearsum.errors import ClearsumError
from clearsum.files.replacing import partial_beside

from .model_store import copy_stored_models, tags_in
from .settings import Settings

# Variables that the parent sets for its workers. They are no settings.
PARENT_ID, SERVER_FOLDER = "_CLEARSUM_PARENT_ID", "_CLEARSUM_SERVER_FOLDER"


@contextmanager
def server_folder() -> Iterator[Path]:
    """A private folder for what workers share. If the server is killed, the next one removes it."""
    with partial_beside(Path(tempfile.gettempdir(), "server")) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def prepare(settings: Settings, folder: Path) -> None:
    if settings.shadow and not settings.keeps_log:
        raise ClearsumError("a shadow's results go beside the decision log, so that cannot be off")
    if tags := tags_in(settings.models):
        settings = settings.model_copy(update={"models": folder / "stored"})
        copy_stored_models(tags, settings.models)
    settings = settings.with_absolute_paths()
    os.environ.update(settings.to_environment())
    os.environ.update({PARENT_ID: str(os.getpid()), SERVER_FOLDER: str(folder)})


def is_prepared() -> bool:
    return os.environ.get(PARENT_ID) == str(os.getpid())


def may_listen_on(address: str, settings: Settings) -> bool:
    return bool(settings.keys or settings.allow_no_keys or ip_address(address).is_loopback)


def check_container_host(address: str) -> None:
    if not may_listen_on(address, Settings.from_environment()):
        raise ClearsumError(
            f"other machines could reach {address}, so set CLEARSUM_KEYS, or "
            "CLEARSUM_ALLOW_NO_KEYS=1 if something else guards the port"
        )
