"""Start the service from any folder."""

import contextlib
import os
import socket
import tempfile
from pathlib import Path
from typing import Any, cast

from clearsum.errors import ClearsumError

from .audit.store import is_url
from .catalogue import Catalogue
from .decisions import check_log
from .settings import Settings


def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until interrupted."""
    Catalogue(settings.models, settings.device)
    address = _bindable_address(host, port)
    settings = settings.model_copy(update={"models": settings.models.absolute()})
    if settings.keeps_log:
        check_log(settings.audit)
        if not is_url(settings.audit):
            settings = settings.model_copy(update={"audit": str(Path(settings.audit).absolute())})
    # Servers that share a BentoML home reset each other's counters. An empty working folder also
    # keeps the user's own modules off the workers' import path.
    with tempfile.TemporaryDirectory(prefix="clearsum-") as home, contextlib.chdir(home):
        os.environ.update(settings.to_environment(), BENTOML_HOME=home)
        from .app import Clearsum  # BentoML reads its environment on import.

        cast(Any, Clearsum).serve_http(host=address, port=port)


def _bindable_address(host: str, port: int) -> str:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as trial:
            return str(trial.getsockname()[0])
    except (OSError, OverflowError) as error:
        raise ClearsumError(f"cannot listen on {host}:{port}: {error}") from error
