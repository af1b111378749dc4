"""The service that `clearsum serve`, `bentoml serve` and a bento all run."""

from functools import cache
from typing import Any

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp

from .catalogue import Catalogue
from .decisions import DecisionLog, check_log
from .predictions import Predictor
from .routes import Api
from .schemas import PredictReply, PredictRequest
from .settings import Settings

# `bentoml serve` reads the opt-out, and remembers it, before it imports this package.
do_not_track.cache_clear()


@cache
def _catalogue() -> Catalogue:
    settings = Settings.from_environment()
    return Catalogue(settings.models, settings.device)


@cache
def _predictor() -> Predictor:
    settings = Settings.from_environment()
    log = DecisionLog(settings.audit, _catalogue()) if settings.keeps_log else None
    return Predictor(_catalogue(), log)


class _ServiceWithRoutes(bentoml.Service[Any]):
    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        return Api(_predictor(), super().to_asgi(is_main))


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
        """A worker that cannot start would leave the port open and never answer."""
        _catalogue()
        if (settings := Settings.from_environment()).keeps_log:
            check_log(settings.audit)

    @bentoml.api(input_spec=PredictRequest, output_spec=PredictReply)
    async def predict(self, **fields: Any) -> dict[str, Any]:
        """Score records, with each score's breakdown and reasons."""
        predictor = _predictor()
        return await predictor.deliver(predictor.decide(PredictRequest(**fields), caller=None))
