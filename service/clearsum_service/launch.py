"""Start the service from any folder."""

import contextlib
import gc
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, cast

from clearsum.errors import ClearsumError

from .settings import Settings
from .start_up import may_listen_on, prepare, server_folder


def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until interrupted."""
    address = _bindable_address(host, port, settings)
    with server_folder() as folder, _restoring_environment():
        prepare(settings, folder)
        # Servers that share a BentoML home reset each other's counters. An empty working folder
        # also keeps the user's own modules off the workers' import path.
        (home := folder / "bentoml").mkdir()
        os.environ["BENTOML_HOME"] = str(home)
        with contextlib.chdir(home):
            with _checking_meanwhile(), _pausing_collections():
                from bentoml._internal.configuration.containers import BentoMLContainer

                from .app import Clearsum  # BentoML reads its environment on import.

            BentoMLContainer.bentoml_home.set(str(home))  # Finding a stored model imported it.
            cast(Any, Clearsum).serve_http(host=address, port=port)


@contextlib.contextmanager
def _restoring_environment() -> Iterator[None]:
    before = os.environ.copy()
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def _pausing_collections() -> Iterator[None]:
    """They slow a large import, and find little to collect in it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextlib.contextmanager
def _checking_meanwhile() -> Iterator[None]:
    command = [sys.executable, "-P", "-m", f"{__package__}.first_checks"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as checker:
        try:
            yield
            fault = checker.communicate()[0].decode()
        finally:
            checker.kill()
    if checker.returncode:
        raise ClearsumError(
            fault or f"the checks at start-up ended with status {checker.returncode}"
        )


def _bindable_address(host: str, port: int, settings: Settings) -> str:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = str(socket.getaddrinfo(host, None, family)[0][4][0])
        if not may_listen_on(address, settings):
            raise ClearsumError(
                f"other machines could reach {host}, so pass --keys FILE, or --allow-no-keys if "
                "something else guards the port"
            )
        with socket.create_server((address, port), family=family):
            return address
    except (OSError, OverflowError, UnicodeError) as error:
        raise ClearsumError(f"cannot listen on {host}:{port}: {error}") from error
