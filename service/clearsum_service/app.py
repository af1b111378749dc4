"""The service that `clearsum serve`, `bentoml serve` and a bento all run."""

import os
from functools import cache
from typing import Any

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp

from .schemas import PredictReply, PredictRequest
from .settings import Settings
from .web.api import Api
from .web.routes.predict import answer
from .worker import Worker, check_start_up

# `bentoml serve` reads the opt-out, and remembers it, before it imports this package.
do_not_track.cache_clear()


@cache
def _worker() -> Worker:
    return Worker(Settings.from_environment())


class _ServiceWithRoutes(bentoml.Service[Any]):
    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        return Api(_worker(), super().to_asgi(is_main))


@bentoml.service(
    name="clearsum",
    service_class=_ServiceWithRoutes,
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

    @bentoml.on_shutdown
    async def stop(self) -> None:
        await _worker().stop()

    # BentoML's clients learn the route from this method. Over HTTP, `Api` answers it first.
    @bentoml.api(input_spec=PredictRequest, output_spec=PredictReply)
    async def predict(self, **fields: Any) -> PredictReply:
        """Score records, with each score's breakdown and reasons."""
        body = await answer(_worker(), PredictRequest(**fields), caller=None)
        return PredictReply.model_validate_json(body)
