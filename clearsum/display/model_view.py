"""What a model shows in a notebook: still pictures, which need no script and no network."""

from clearsum.display.effects import Effects
from clearsum.display.overviews import importance_charts, ranked_components
from clearsum.display.plot import plot_charts
from clearsum.display.purpose import describe_legend, describe_purpose
from clearsum.display.rendering import make_environment
from clearsum.display.wording import describe_held_out
from clearsum.format.model_file import ModelFile

COMPONENTS_SHOWN = 6
# A component of many classes or levels has many charts.
CHARTS_FOR_EACH = 2


def show_model(file: ModelFile, name: str) -> str:
    metadata, effects = file.metadata, Effects(file)
    charts = [effects.charts(place) for place, _ in ranked_components(metadata)[:COMPONENTS_SHOWN]]
    shown = [*importance_charts(metadata), *(c for own in charts for c in own[:CHARTS_FOR_EACH])]
    is_whole = len(charts) == len(metadata.components) and max(map(len, charts)) <= CHARTS_FOR_EACH
    template = make_environment().get_template("notebook_model.html")
    return template.render(
        name=name,
        purpose=describe_purpose(file),
        held_out=describe_held_out(metadata.training.model_dump()),
        legend=describe_legend(metadata),
        pictures=[plot_charts([each]).as_svg() for each in shown],
        is_whole=is_whole,
    )
