"""The charts of components: as data for the report, and as `Model.plot` draws them."""

import html
import io
import json
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import clearsum
from charts import ends_of, trace
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.display.effects import Effects
from example_models.renew import STORED
from support import ROOT, finished

AGE = NumericFeature(name="age", knots=(20, 30, 60), pair_knots=(20, 60), special=(-1,))
REGION = CategoricalFeature(name="region", levels=("north", "south"), pair_levels=2)
EFFECT = "effect on y"


def steps_at(*edges):
    return tuple(float(knot) for edge in edges for knot in (np.nextafter(edge, -np.inf), edge))


def model_of(*features, outputs=1):
    """Tables are random, and flat between steps. Each standard error of the first is 0.1."""
    random = np.random.default_rng(0)

    def bands(feature, order):
        axis = feature.axis(order)
        is_new = np.ones(axis.size, bool)
        if isinstance(feature, NumericFeature) and feature.name != "age":
            is_new[1 : axis.ordered] = np.diff(axis.knots) < 1e-9
        return is_new.cumsum()

    components, tables = [(0,), (1,), (0, 1)], []
    for own in components:
        cells = random.normal(size=(*[70] * len(own), outputs))
        tables.append(cells[np.ix_(*(bands(features[each], len(own)) for each in own))])
    formula = Formula(features, tuple(components), tuple(tables), np.zeros(outputs))
    errors = {(0,): np.full(tables[0].shape, 0.1)}
    return clearsum.Model(finished(formula, standard_errors=errors), "model")


def charts_of(model, name):
    place = [each.name for each in model.metadata.components].index(name)
    return Effects(model.file).charts(place)


def plotted(model, name):
    (chart,) = charts_of(model, name)
    return json.loads(chart.as_json())


def caption(model, name):
    return model.plot(name).get_supxlabel().replace("\n", " ")


def ticks(axis):
    return [each.get_text() for each in axis.get_ticklabels()]


def test_a_main_effect_is_its_table_with_its_interval():
    model = model_of(AGE, REGION)
    table, chart = model.table("age").to_pydict(), plotted(model, "age")
    shading, curve, _, dots, _ = chart["data"]
    assert curve["x"] == [20, 30, 60]
    assert curve["y"] + dots["y"] == table["contribution"]
    assert shading["y"] == table["lower"][:3] + table["upper"][2::-1]
    assert ends_of(dots) == pytest.approx(np.array([table["lower"][3:], table["upper"][3:]]))
    assert chart["layout"]["xaxis2"]["ticktext"] == ["−1", "(missing)"]


def test_a_plot_shows_the_same_table():
    model = model_of(AGE, REGION)
    figure, table = model.plot("age"), model.table("age").to_pydict()
    curve, dots, bars, _ = figure.axes
    assert [*curve.lines[0].get_ydata(), *dots.lines[0].get_ydata()] == table["contribution"]
    outline = np.unique(curve.patches[0].get_xy()[:, 1])
    assert outline == pytest.approx(sorted(table["lower"][:3] + table["upper"][:3]))
    ends = np.array(dots.collections[0].get_segments())[..., 1].T
    assert ends == pytest.approx(np.array([table["lower"][3:], table["upper"][3:]]))
    assert [each.get_center()[0] for each in bars.patches] == pytest.approx([20, 30, 60])
    assert "95% interval" in caption(model, "age")


def test_no_interval_is_claimed_where_the_file_has_none():
    assert "error_x" not in trace(plotted(model_of(AGE, REGION), "region"), EFFECT)
    old = clearsum.load(ROOT / "tests/fixtures/format-1/binary.onnx")
    assert "not an interval" in caption(old, "income")
    assert "95% interval" not in html.unescape(str(plotted(old, "income")))


def test_every_class_is_drawn():
    model = model_of(AGE, REGION, outputs=9)
    (cell,) = model.plot("age").subfigs
    assert [each.get_text().strip() for each in cell.legends[0].texts] == list("012345678")
    assert len({(each.get_color(), each.get_ls()) for each in cell.axes[0].lines[:9]}) == 9

    images = [cell.axes[0].images[0] for cell in model.plot("region & age").subfigs]
    assert len(images) == 9 and len({each.get_clim() for each in images}) == 1
    for output, own in enumerate(images):
        np.testing.assert_array_equal(own.get_array(), model.file.formula.tables[2][..., output].T)
    assert ticks(images[0].axes.yaxis)[:2] == ["north", "south"] and own.axes.yaxis_inverted()


def test_a_joint_lattice_has_a_map_for_each_two_features():
    model = clearsum.load(STORED / "joint.onnx")
    joint = max(model.metadata.components, key=lambda each: len(each.features))
    notes = [each.note for each in charts_of(model, joint.name)]
    assert len(notes) == 3 and all("Averaged over" in each for each in notes)


@pytest.mark.parametrize("ends", [((), ()), ((-50,), ()), ((-50,), (9e4,))])
def test_bands_are_steps_that_name_their_edges(ends):
    knots = (*ends[0], *steps_at(0, 12.75, 12345), *ends[1])
    model = model_of(NumericFeature(name="debt", knots=knots, pair_knots=knots), AGE)
    contributions = model.explain({"debt": [-1, 0, 12.75, 12345], "age": [20] * 4}).contributions
    chart, (cells,) = plotted(model, "debt"), plotted(model, "debt & age")["data"]
    steps, bottom = trace(chart, EFFECT), chart["layout"]["xaxis"]
    assert (bottom["tickvals"], bottom["ticktext"]) == ([0.5, 1.5, 2.5], ["0", "12.75", "12,345"])
    names = ["under 0", "from 0 to under 12.75", "from 12.75 to under 12,345", "from 12,345"]
    assert [each.replace("<br>", " ") for each in cells["x"][:4]] == names
    assert all(
        f"debt: {name}<" in text for name, text in zip(names, steps["hovertext"], strict=True)
    )
    assert steps["y"] == pytest.approx(contributions[:, 0])
    assert cells["z"][0][:4] == pytest.approx(contributions[:, 2])


def test_a_step_in_a_curve_names_both_of_its_sides():
    knots = (0, 10, 20, *steps_at(47), 80, 100)
    model = model_of(replace(AGE, knots=knots, pair_knots=(0, 100)), REGION)
    curve = trace(plotted(model, "age"), EFFECT)
    assert curve["x"] == [0, 10, 20, 47, 47, 80, 100]
    assert "under 47" in curve["hovertext"][3] and "from 47" in curve["hovertext"][4]


def test_a_skewed_number_is_stretched_and_its_steps_and_spikes_stay_upright():
    knots = (*range(20), *steps_at(20), *steps_at(30), np.nextafter(30, 31), *range(31, 50), 1e6)
    model = model_of(replace(AGE, knots=knots, pair_knots=(0, 1e6)), REGION)
    chart = plotted(model, "age")
    curve = trace(chart, EFFECT)
    assert chart["layout"]["xaxis"]["type"] == "category"
    assert curve["x"][19:26] == ["19", "20", "20", "30", "30", "30", "31"]
    names = [each.partition("</b>")[0].removeprefix("<b>age: ") for each in curve["hovertext"]]
    assert names[20:25] == ["under 20", "from 20", "under 30", "30", "over 30"]


def test_a_wide_interval_in_a_tail_does_not_flatten_the_curve():
    knots = tuple(range(40))
    formula = model_of(replace(AGE, knots=knots, pair_knots=(0, 39)), REGION).file.formula
    errors = np.full(formula.tables[0].shape, 0.1)
    errors[39] = 100
    model = clearsum.Model(finished(formula, standard_errors={(0,): errors}), "model")
    (chart,), values = charts_of(model, "age"), model.table("age")["contribution"].to_numpy()
    low, high = chart.layout["yaxis"]["range"]
    assert low < values.min() and values.max() < high and high - low < 2.5 * np.ptp(values)
    assert "run off the chart" in chart.note


def test_a_boolean_with_a_step_has_two_values():
    knots = (0, *steps_at(1))
    owner = NumericFeature(name="owner", kind="boolean", knots=knots, pair_knots=knots)
    model = model_of(owner, REGION)
    contributions = model.explain({"owner": [False, True, None], "region": ["north"] * 3})
    chart = plotted(model, "owner")
    assert chart["layout"]["yaxis"]["ticktext"] == ["false", "true", "(missing)"]
    assert trace(chart, EFFECT)["x"] == pytest.approx(contributions.contributions[:, 0])


def test_all_of_sixty_levels_are_drawn_and_grades_keep_their_order():
    shops = tuple(f"shop {each}" for each in range(60, 0, -1))
    grade = CategoricalFeature(name="grade", levels=tuple("CDEABF"), pair_levels=2)
    model = model_of(CategoricalFeature(name="shop", levels=shops, pair_levels=2), grade)
    assert ticks(model.plot("grade").axes[0].yaxis)[:6] == list("ABCDEF")
    labels = [text for cell in model.plot("shop").subfigs for text in ticks(cell.axes[0].yaxis)]
    assert labels[:60] == list(shops[::-1])


def test_long_names_are_wrapped_and_never_cut():
    levels = tuple(f"Self-employed, {each} than 2 years in business" for each in ("less", "more"))
    labels = ticks(model_of(replace(REGION, levels=levels), AGE).plot("region").axes[0].yaxis)
    assert tuple(each.replace("\n", " ") for each in labels[:2]) == levels


def test_a_plot_shows_and_saves_with_users_text_as_it_is():
    levels = (r"$\bad$", r"\$5 <br> &amp;")
    figure = model_of(AGE, replace(REGION, levels=levels)).plot("region")
    assert set(levels) <= set(ElementTree.fromstring(figure._repr_svg_()).itertext())
    figure.savefig(file := io.BytesIO(), format="png")
    assert file.getvalue().startswith(b"\x89PNG")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(clearsum.ClearsumError, match=r"no component 'regoin'.*'region'"):
        model_of(AGE, REGION).plot("regoin")


def test_a_plot_leaves_no_global_state_and_needs_no_pandas():
    program = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import matplotlib, clearsum
matplotlib.rcParams["font.size"] = 30
settings = lambda: list(dict.items(matplotlib.rcParams))  # Reading the backend would load pyplot.
before = settings()
model = clearsum.load({str(STORED / "claims.onnx")!r})
assert "relativity" in model.plot("age")._repr_svg_()
model.explain([{{"age": 30, "area": "city", "years": 1}}])[0]._repr_html_()
assert "matplotlib.pyplot" not in sys.modules and settings() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
