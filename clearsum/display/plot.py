"""One component's charts as one Plotly figure, for `Model.plot`."""

import json
import re
from collections.abc import Sequence
from typing import Any

from plotly.graph_objects import Figure

from clearsum.display.charts.chart import LINE, Chart, Spec, lines_in, plain
from clearsum.display.effects import Effects
from clearsum.display.model_view import with_charts
from clearsum.display.purpose import describe_legend
from clearsum.format.model_file import ModelFile

CAPTION_COLUMNS = 80
# In pixels: the room under each chart but the last, for its labels.
GAP = 130
# A chart has at most two axes in each direction.
AXES = 2


class Plot(Figure):  # type: ignore[misc]
    """Shows itself in a notebook with the script that draws it, so that nothing is fetched.

    Plotly's own ways need an extension or the network, and offer to upload the chart.
    """

    _ipython_display_ = None

    def _repr_mimebundle_(self, *_: Any, **__: Any) -> dict[str, str]:
        spec = json.loads(self.to_json())
        chart = Chart("", spec["data"], {"height": 450} | spec["layout"])
        return {"text/html": with_charts("notebook_charts.html", charts=[chart])}


def plot_component(file: ModelFile, place: int) -> Figure:
    charts = Effects(file).charts(place)
    spec = _stacked(charts) if len(charts) > 1 else {"data": charts[0].traces}
    layout = spec.setdefault("layout", charts[0].layout)
    is_main = len(file.formula.components[place]) == 1
    legend = [each for each in describe_legend(file.metadata) if is_main != ("heat map" in each)]
    notes = [charts[0].note] * (len(charts) == 1) + legend
    name = plain(file.metadata.components[place].name, CAPTION_COLUMNS)
    caption = f"<b>{name}</b><br>{plain(' '.join(notes).strip(), CAPTION_COLUMNS)}"
    room = (LINE + 1) * lines_in(caption) + 30 * layout["showlegend"]
    layout["title"] = {"text": caption, "font": {"size": 12}, "x": 0.01, "y": 1, "yanchor": "top"}
    layout["title"]["pad"] = {"t": 16}
    layout["margin"]["t"] += room
    layout["height"] += room
    layout["template"] = "none"
    return Plot(spec)


def _stacked(charts: Sequence[Chart]) -> Spec:
    """Put each chart under the one before, on axes of its own."""
    total = sum(each.height + LINE for each in charts) - GAP
    layout = {key: own for key, own in charts[0].layout.items() if "axis" not in key}
    layout |= {"height": total + GAP, "shapes": [], "annotations": []}
    traces, top = [], 1 - LINE / total
    for rank, chart in enumerate(charts):
        bottom = max(top - max(chart.height - GAP, 2 * LINE) / total, 0)
        for trace in chart.traces:
            axes = {key: _moved(trace.get(key, key[0]), rank) for key in ("xaxis", "yaxis")}
            traces.append(trace | axes | ({"showlegend": False} if rank else {}))
            if "colorbar" in trace:
                trace["colorbar"] |= {"y": top, "yanchor": "top", "len": top - bottom}
        for key in (key for key in chart.layout if "axis" in key):
            own = dict(chart.layout[key])
            own["anchor"] = _moved(own.get("anchor", "y" if key[0] == "x" else "x"), rank)
            if key[0] == "y":
                own["domain"] = [bottom + (top - bottom) * at for at in own.get("domain", (0, 1))]
            layout[_moved(key, rank)] = own
        for shape in chart.layout["shapes"]:
            refs = {
                key: shape[key].replace("paper", f"{key[0]} domain") for key in ("xref", "yref")
            }
            layout["shapes"].append(shape | {key: _moved(own, rank) for key, own in refs.items()})
        caption = plain(f"{chart.title}. {chart.note}", CAPTION_COLUMNS)
        where = {"xref": "paper", "yref": "paper", "x": 0, "y": top, "yanchor": "bottom"}
        layout["annotations"].append({"text": caption, "showarrow": False, **where})
        top -= (chart.height + LINE) / total
    return {"data": traces, "layout": layout}


def _moved(name: str, rank: int) -> str:
    """Renumber a name such as "x", "xaxis2" or "y domain" for the chart of this rank."""

    def renumber(found: re.Match[str]) -> str:
        number = int(found[2] or 1) + AXES * rank
        return f"{found[1]}{number if number > 1 else ''}"

    return re.sub(r"^([xy](?:axis)?)(\d*)", renumber, name)
