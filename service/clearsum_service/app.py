"""The service that `clearsum serve`, `bentoml serve` and a bento all run."""

from functools import cache
from typing import Any

import bentoml
from bentoml._internal.utils.analytics.usage_stats import do_not_track
from starlette.types import ASGIApp

from . import predictions
from .catalogue import Catalogue
from .routes import Api
from .schemas import PredictReply, PredictRequest
from .settings import Settings

# `bentoml serve` reads the opt-out, and remembers it, before it imports this package.
do_not_track.cache_clear()


@cache
def _catalogue() -> Catalogue:
    settings = Settings.from_environment()
    return Catalogue(settings.models, settings.device)


class _ServiceWithRoutes(bentoml.Service[Any]):
    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        return Api(_catalogue(), super().to_asgi(is_main))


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
    def check_models() -> None:
        """A worker that cannot load its models would leave the port open and never answer."""
        _catalogue()

    @bentoml.api(input_spec=PredictRequest, output_spec=PredictReply)
    def predict(self, **fields: Any) -> dict[str, Any]:
        """Score records, and break each score down by component."""
        return predictions.predict(_catalogue(), PredictRequest(**fields))
