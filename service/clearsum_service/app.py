"""The service that `clearsum serve`, `bentoml serve` and a bento all run.

BentoML starts, supervises and stops the worker processes. It handles no request: those go to
`web/api.py`, and `/predict` is answered in `web/routes/predict.py`.
"""

import gc
import os
from functools import cache
from typing import Any

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp, Receive, Scope, Send

from .settings import Settings
from .worker import Worker, check_start_up

# `bentoml serve` reads the opt-out from usage reports, and remembers it, before it imports this
# package and the opt-out is set. BentoML has no public way to make it look again.
do_not_track.cache_clear()


@cache
def _worker() -> Worker:
    return Worker(Settings.from_environment())


class _ServiceWithOwnApi(bentoml.Service[Any]):
    """Keeps requests out of BentoML's middleware, which costs more than a prediction does."""

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        from .web.api import Api  # The supervising process starts sooner without the routes.
        from .web.connection import guard_connections

        guard_connections(_worker().settings.max_pause_seconds)
        api, hooks = Api(_worker()), super().to_asgi(is_main)

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            await (hooks if scope["type"] == "lifespan" else api)(scope, receive, send)

        return app


@bentoml.service(
    name="clearsum",
    service_class=_ServiceWithOwnApi,
    workers=Settings.from_environment().workers,
    http={"host": "127.0.0.1"},
    # BentoML labels its own metrics by raw path, so that they grow without bound.
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Clearsum:
    """Predictions with their exact breakdown by component."""

    @bentoml.on_deployment
    @staticmethod
    def check_settings() -> None:
        settings = Settings.from_environment().with_absolute_paths()
        os.environ.update(settings.to_environment())
        check_start_up(settings)

    @bentoml.on_startup
    async def start(self) -> None:
        _worker().start()
        # Otherwise each full collection walks every imported object, and requests wait for it.
        gc.collect()
        gc.freeze()

    @bentoml.on_shutdown
    async def stop(self) -> None:
        await _worker().stop()
