"""Start the service from any folder."""

import contextlib
import os
import socket
from typing import Any, cast

from clearsum.errors import ClearsumError

from .settings import Settings
from .start_up import may_listen_on, prepare, server_folder


def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until interrupted."""
    address = _bindable_address(host, port, settings)
    with server_folder() as folder:
        prepare(settings, folder)
        # Servers that share a BentoML home reset each other's counters. An empty working folder
        # also keeps the user's own modules off the workers' import path.
        (home := folder / "bentoml").mkdir()
        os.environ["BENTOML_HOME"] = str(home)
        with contextlib.chdir(home):
            from bentoml._internal.configuration.containers import BentoMLContainer

            from .app import Clearsum  # BentoML reads its environment on import.

            BentoMLContainer.bentoml_home.set(str(home))  # Finding a stored model imported it.
            cast(Any, Clearsum).serve_http(host=address, port=port)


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
