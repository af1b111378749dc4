"""Start the service from any folder."""

import contextlib
import os
import socket
import tempfile
from ipaddress import ip_address
from typing import Any, cast

from clearsum.errors import ClearsumError

from .settings import Settings
from .worker import check_start_up


def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until interrupted."""
    address = _bindable_address(host, port, bool(settings.keys or settings.allow_no_keys))
    settings = settings.with_absolute_paths()
    check_start_up(settings)
    # Servers that share a BentoML home reset each other's counters. An empty working folder also
    # keeps the user's own modules off the workers' import path.
    with tempfile.TemporaryDirectory(prefix="clearsum-") as home, contextlib.chdir(home):
        os.environ.update(settings.to_environment(), BENTOML_HOME=home)
        from .app import Clearsum  # BentoML reads its environment on import.

        cast(Any, Clearsum).serve_http(host=address, port=port)


def _bindable_address(host: str, port: int, may_be_wide: bool) -> str:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = str(socket.getaddrinfo(host, None, family)[0][4][0])
        if not (may_be_wide or ip_address(address).is_loopback):
            raise ClearsumError(
                f"other machines could reach {host}, so pass --keys FILE, or --allow-no-keys if "
                "something else guards the port"
            )
        with socket.create_server((address, port), family=family):
            return address
    except (OSError, OverflowError, UnicodeError) as error:
        raise ClearsumError(f"cannot listen on {host}:{port}: {error}") from error
