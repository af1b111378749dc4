"""The service that `clearsum serve`, `bentoml serve` and a bento all run.

BentoML starts, supervises and stops the worker processes. It handles no request: those go to
`web/api.py`, and `/predict` is answered in `web/routes/predict.py`.
"""

import atexit
import gc
import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from bentoml.serving import running_inside_container
from starlette.types import ASGIApp, Receive, Scope, Send

from . import start_up, supervision
from .settings import Settings

# The supervising process imports this module too, and starts sooner without what only workers use.
if TYPE_CHECKING:
    from .worker import Worker

# `bentoml serve` reads the opt-out from usage reports, and remembers it, before it imports this
# package and the opt-out is set. BentoML has no public way to make it look again.
do_not_track.cache_clear()

# By default it is 700, which one batch of replies passes, though it leaves no cycles to collect.
OBJECTS_BETWEEN_COLLECTIONS = 10_000


@cache
def _worker() -> "Worker":
    from .worker import Worker

    supervision.end_with_parent(int(os.environ[start_up.PARENT_ID]))
    return Worker(Settings.from_environment(), Path(os.environ[start_up.SERVER_FOLDER]))


def _settings_for(bento: bentoml.Bento | None) -> Settings:
    """A bento that was built with stored models serves those, unless it is told otherwise."""
    settings = Settings.from_environment()
    tags = [str(model.tag) for model in bento.info.all_models] if bento else []
    if not tags or "models" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"models": Path(",".join(tags))})


class _ServiceWithOwnApi(bentoml.Service[Any]):
    """Keeps requests out of BentoML's middleware, which costs more than a prediction does."""

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        # Until `start`. Imports leave little garbage, and each full collection walks all of them.
        gc.disable()
        from .web.api import Api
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
    # Nothing outside a container can reach its loopback address.
    http={"host": "0.0.0.0" if running_inside_container() else "127.0.0.1"},
    # BentoML labels its own metrics by raw path, so that they grow without bound.
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
class Clearsum:
    """Predictions with their exact breakdown by component."""

    @bentoml.on_deployment
    @staticmethod
    def prepare() -> None:
        if not start_up.is_prepared():  # `clearsum serve` has done it already.
            from .first_checks import check_everything

            atexit.register((until_exit := ExitStack()).close)
            folder = until_exit.enter_context(start_up.server_folder())
            start_up.prepare(_settings_for(cast(Any, Clearsum).bento), folder)
            check_everything()
        check_host = start_up.check_container_host if running_inside_container() else None
        supervision.supervise_workers(check_host)

    @bentoml.on_startup
    async def start(self) -> None:
        _worker().start()
        supervision.limit_shutdown(_worker().begin_stopping)
        # Otherwise each full collection walks every imported object, and requests wait for it.
        gc.freeze()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()

    @bentoml.on_shutdown
    async def stop(self) -> None:
        await _worker().stop()
