"""Charts of the whole model: importance, and loss against size."""

from dataclasses import replace

import numpy as np

from clearsum.core.tasks import LOSS_OF
from clearsum.display.charts.chart import COLOURS, Chart, axis, rule
from clearsum.display.charts.columns import line_chart
from clearsum.display.charts.readings import Readings, Series
from clearsum.display.charts.rows import row_charts
from clearsum.display.units import Units
from clearsum.display.wording import TITLES
from clearsum.format.metadata import ComponentInfo, Metadata
from clearsum.format.model_file import ModelFile

MOST_BARS = 15


def ranked_components(metadata: Metadata) -> list[tuple[int, ComponentInfo]]:
    """Return each with its place in the model, from the most important."""
    return sorted(enumerate(metadata.components), key=lambda each: -each[1].importance)


def importance_name(metadata: Metadata) -> str:
    return f"mean size, in {Units.of(metadata).score_name}"


def importance_charts(metadata: Metadata) -> list[Chart]:
    ranked = [info for _, info in ranked_components(metadata)]
    names = [each.name for each in ranked[:MOST_BARS]]
    sizes = abs(Units.of(metadata).factor) * np.array([each.importance for each in ranked])
    quantity = importance_name(metadata)
    readings = Readings(names, names, [Series(quantity, sizes[:MOST_BARS], mark="bars")], quantity)
    note = f"The largest {MOST_BARS} of {len(ranked)}." * (len(ranked) > MOST_BARS)
    charts = row_charts("Components by importance", readings, note)
    return [replace(each, keywords=()) for each in charts]


def path_chart(file: ModelFile) -> Chart:
    metadata, path = file.metadata, file.metadata.training.path
    sizes = np.array([each.components for each in path], np.float64)
    losses = np.array([each.loss for each in path])
    name = f"held-out {metadata.training.loss or TITLES[LOSS_OF[metadata.task]]}"
    note = "As the components add up, largest first."
    is_relative = False
    if file.format_version == 1:
        note = "From the quick fits that chose the size."
        # Those fits measured a deviance for each unit of exposure, which no other figure is.
        if is_relative := metadata.link == "log" and not metadata.training.loss:
            name, losses = "loss, against the lowest", losses / (losses.min() or 1)
    names = [f"components: {each.components}" for each in path]
    series = [Series(name, losses, COLOURS[0], "joined")]
    readings = Readings(names, names, series, name, is_share=is_relative)
    bottom = axis("components") | ({"dtick": 1} if sizes.max() <= 8 else {})
    note += f" The line marks this model's {len(metadata.components)}."
    chart = line_chart("Loss against size", sizes, readings, bottom, note)
    chart.layout["shapes"] += rule("x", len(metadata.components))
    return chart
