"""`Model.plot`, and so the charts of components that the report shares."""

import html
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import clearsum
from charts import ends_of, trace
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from clearsum.display.numerals import number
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


def plotted(model, name):
    return model.plot(name).to_dict()


def caption(model, name):
    return html.unescape(model.plot(name).layout.title.text.replace("<br>", " "))


def test_a_main_effect_is_its_table_with_its_interval():
    model = model_of(AGE, REGION)
    table, chart = model.table("age").to_pydict(), plotted(model, "age")
    shading, curve, _, dots, _ = chart["data"]
    assert curve["x"] == [20, 30, 60]
    assert curve["y"] + dots["y"] == table["contribution"]
    assert shading["y"] == table["lower"][:3] + table["upper"][2::-1]
    assert ends_of(dots) == pytest.approx(np.array([table["lower"][3:], table["upper"][3:]]))
    assert chart["layout"]["xaxis2"]["ticktext"] == ["−1", "(missing)"]
    assert "95% interval" in caption(model, "age")


def test_no_interval_is_claimed_where_the_file_has_none():
    assert "error_x" not in trace(plotted(model_of(AGE, REGION), "region"), EFFECT)
    old = clearsum.load(ROOT / "tests/fixtures/format-1/binary.onnx")
    assert "not an interval" in caption(old, "income")
    assert "95% interval" not in html.unescape(str(plotted(old, "income")))


def test_every_class_is_drawn():
    model = model_of(AGE, REGION, outputs=9)
    curves = [each for each in model.plot("age").data if each.showlegend is None]
    assert [each.name for each in curves] == list("012345678")
    assert len({(each.line.color, each.line.dash) for each in curves}) == 9

    figure = model.plot("region & age")
    assert len(figure.data) == len(figure.layout.annotations) == 9
    for output, own in enumerate(figure.data):
        np.testing.assert_array_equal(own.z, model.file.formula.tables[2][..., output].T)
    assert len({(each.zmin, each.zmax) for each in figure.data}) == 1
    domains = [figure.layout[each.yaxis.replace("y", "yaxis")].domain for each in figure.data]
    assert (np.diff(np.ravel(domains[::-1])) > 0).all()


def test_a_joint_lattice_has_a_map_for_each_two_features():
    model = clearsum.load(STORED / "joint.onnx")
    joint = max(model.metadata.components, key=lambda each: len(each.features))
    notes = [each.text for each in model.plot(joint.name).layout.annotations]
    assert len(notes) == 3 and all("Averaged over" in each for each in notes)


@pytest.mark.parametrize("ends", [((), ()), ((-50,), ()), ((-50,), (9e4,))])
def test_bands_are_steps_that_name_their_edges(ends):
    knots = (*ends[0], *steps_at(0, 12.75, 12345), *ends[1])
    model = model_of(NumericFeature(name="debt", knots=knots, pair_knots=knots), AGE)
    contributions = model.explain({"debt": [-1, 0, 12.75, 12345], "age": [20] * 4}).contributions
    chart, (cells,) = plotted(model, "debt"), model.plot("debt & age").data
    steps, bottom = trace(chart, EFFECT), chart["layout"]["xaxis"]
    assert (bottom["tickvals"], bottom["ticktext"]) == ([0.5, 1.5, 2.5], ["0", "12.75", "12,345"])
    names = ["under 0", "from 0 to under 12.75", "from 12.75 to under 12,345", "from 12,345"]
    assert [each.replace("<br>", " ") for each in cells.x[:4]] == names
    assert all(
        f"debt: {name}<" in text for name, text in zip(names, steps["hovertext"], strict=True)
    )
    assert steps["y"] == pytest.approx(contributions[:, 0])
    assert cells.z[0][:4] == pytest.approx(contributions[:, 2])


def test_a_step_in_a_curve_names_both_of_its_sides():
    knots = (0, 10, 20, *steps_at(47), 80, 100)
    model = model_of(replace(AGE, knots=knots, pair_knots=(0, 100)), REGION)
    curve = trace(plotted(model, "age"), EFFECT)
    assert curve["x"] == list(knots)
    assert "under 47" in curve["hovertext"][3] and "from 47" in curve["hovertext"][4]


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
    assert model.plot("grade").layout.yaxis.ticktext[:6] == tuple("ABCDEF")
    labels = [text for axis in model.plot("shop").select_yaxes() for text in axis.ticktext or ()]
    assert labels[:60] == list(shops[::-1])


def test_long_names_are_wrapped_and_never_cut():
    levels = tuple(f"Self-employed, {each} than 2 years in business" for each in ("less", "more"))
    labels = model_of(replace(REGION, levels=levels), AGE).plot("region").layout.yaxis.ticktext
    assert tuple(each.replace("<br>", " ") for each in labels[:2]) == levels


@pytest.mark.parametrize(
    ("value", "text"),
    [(2015, "2015"), (1925.0, "1925"), (-0.0, "0"), (41234567.8, "41,234,568"), (-0.5, "−0.5")],
)
def test_a_number_keeps_every_digit_before_its_point(value, text):
    assert number(value) == text


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(clearsum.ClearsumError, match=r"no component 'regoin'.*'region'"):
        model_of(AGE, REGION).plot("regoin")


def test_a_plot_needs_no_pandas():
    program = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import clearsum
model = clearsum.load({str(STORED / "claims.onnx")!r})
assert "relativity" in model.plot("age")._repr_mimebundle_()["text/html"]
model.explain([{{"age": 30, "area": "city", "years": 1}}])[0]._repr_html_()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
