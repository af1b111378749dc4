"""The report on a model, for a validator."""

from typing import Any

from clearsum.drift import FEWEST_ROWS, LARGE, MODERATE
from clearsum.evaluation import Evaluation
from clearsum.metrics import TITLES, describe_held_out
from clearsum.model import Model
from clearsum.pages.rendering import make_environment
from clearsum.pictures.effects import draw_component
from clearsum.pictures.overviews import draw_comparison, draw_importance, draw_path
from clearsum.proof import prove
from clearsum.version import VERSION


def model_facts(model: Model, most_drawn: int | None = None) -> dict[str, Any]:
    """Return what the macros in parts.html take. Components are drawn in order of importance."""
    metadata = model._file.metadata
    ranked = sorted(enumerate(metadata.components), key=lambda each: -each[1].importance)
    return {
        "model": model,
        "metadata": metadata,
        "held_out": describe_held_out(metadata.training.model_dump()),
        "importance": draw_importance(metadata),
        "components": [
            (info, list(draw_component(model._file, place))) for place, info in ranked[:most_drawn]
        ],
    }


def make_report(model: Model, evaluation: Evaluation | None = None, data_name: str = "") -> str:
    return (
        make_environment()
        .get_template("report.html")
        .render(
            **model_facts(model),
            path=draw_path(model._file.metadata),
            checks=prove(model._file),
            evaluation=evaluation,
            data_name=data_name,
            draw_comparison=draw_comparison,
            metric_titles=TITLES,
            drift_limits=(FEWEST_ROWS, MODERATE, LARGE),
            version=VERSION,
        )
    )
