"""What a model and its plots show in a notebook."""

from typing import Any

from clearsum.display.effects import Effects
from clearsum.display.overviews import importance_charts, ranked_components
from clearsum.display.purpose import describe_legend, describe_purpose
from clearsum.display.rendering import make_environment
from clearsum.display.scripts import drawing_script, packed_plotly
from clearsum.display.wording import describe_held_out
from clearsum.format.model_file import ModelFile

COMPONENTS_SHOWN = 6


def show_model(file: ModelFile, name: str) -> str:
    metadata, effects = file.metadata, Effects(file)
    ranked = ranked_components(metadata)
    return with_charts(
        "notebook_model.html",
        name=name,
        purpose=describe_purpose(file),
        held_out=describe_held_out(metadata.training.model_dump()),
        legend=describe_legend(metadata),
        importance=importance_charts(metadata),
        components=[effects.charts(place) for place, _ in ranked[:COMPONENTS_SHOWN]],
        count=len(ranked),
    )


def with_charts(template: str, **facts: Any) -> str:
    """Fill notebook_charts.html, or a template that extends it."""
    scripts = {"drawing_script": drawing_script(), "packed_plotly": packed_plotly()}
    return make_environment().get_template(template).render(facts | scripts)
