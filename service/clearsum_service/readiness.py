"""Whether this worker should be sent requests, for probes, metrics and the server's log."""

import logging
from http import HTTPStatus

from .audit.live_log import DecisionLog
from .deciding.catalogue import Catalogue
from .failures import Failure

# A probe needs no key, so it is told no more than this. The server's log has the cause.
MESSAGES = {
    "stopping": "the server is stopping",
    "no_models": "no model file can be loaded",
    "model_unavailable": "a model cannot be loaded; the server's log says why",
    "log_unavailable": "the decision log cannot be written, so no decision is given; "
    "try again shortly",
}

logger = logging.getLogger("bentoml.clearsum")


class Readiness:
    """For the event loop's thread only. It reads what others have found, and never waits."""

    def __init__(self, catalogue: Catalogue, log: DecisionLog | None) -> None:
        self._catalogue, self._log = catalogue, log
        self._logged: set[str] | None = None
        self.is_stopping = False

    def problems(self) -> dict[str, str]:
        """Return each cause of not being ready, by its error's code. Log any change."""
        causes = {
            "stopping": "it is stopping" if self.is_stopping else None,
            "model_unavailable" if self._catalogue.models else "no_models": self._catalogue.problem,
            "log_unavailable": self._log.problem if self._log else None,
        }
        found = {code: cause for code, cause in causes.items() if cause}
        if found.keys() != self._logged:
            self._logged = set(found)
            if found:
                level = logging.INFO if self.is_stopping else logging.ERROR
                logger.log(level, "this worker is not ready: %s", "; ".join(found.values()))
            else:
                logger.info("this worker is ready: it has its models, and nothing is failing")
        return found

    def check(self, model: str | None = None) -> None:
        """Raise a 503 unless the worker is ready: for everything, or else for that one model."""
        codes = list(self.problems())
        if model in self._catalogue.models:
            codes = [code for code in codes if code != "model_unavailable"]
        elif model in self._catalogue.refused:
            codes.append("model_unavailable")
        if codes:
            raise Failure(HTTPStatus.SERVICE_UNAVAILABLE, codes[0], MESSAGES[codes[0]])
