"""A model's summary and charts, which notebooks and the report share."""

from typing import Any

from clearsum.display.effects import draw_component
from clearsum.display.overviews import draw_importance
from clearsum.display.wording import describe_held_out
from clearsum.format.model_file import ModelFile


def model_facts(file: ModelFile, name: str, most_drawn: int | None = None) -> dict[str, Any]:
    """Return what macros.html takes. Components are drawn in order of importance."""
    metadata = file.metadata
    ranked = sorted(enumerate(metadata.components), key=lambda each: -each[1].importance)
    return {
        "model": {"name": name, "id": file.id},
        "metadata": metadata,
        "held_out": describe_held_out(metadata.training.model_dump()),
        "importance": draw_importance(metadata),
        "components": [
            (info, list(draw_component(file, place))) for place, info in ranked[:most_drawn]
        ],
    }
