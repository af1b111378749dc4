"""`Model.plot`, and how steps are drawn."""

import io
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

import clearsum
from clearsum.core.features import CategoricalFeature, NumericFeature
from clearsum.core.formula import Formula
from example_models.renew import STORED
from support import ROOT, finished

AGE = NumericFeature(name="age", knots=(20, 30, 60), pair_knots=(20, 60), special=(-1,))
REGION = CategoricalFeature(name="region", levels=("north", r"$\bad$"), pair_levels=2)


def steps_at(*edges):
    return tuple(float(knot) for edge in edges for knot in (np.nextafter(edge, -np.inf), edge))


def model_of(*features, outputs=1):
    """Tables are random, and flat between steps. Each standard error of the first is 0.1."""
    random = np.random.default_rng(0)

    def bands(feature, order):
        axis = feature.axis(order)
        is_new = np.ones(axis.size, bool)
        if isinstance(feature, NumericFeature) and feature is not AGE:
            is_new[1 : axis.ordered] = np.diff(axis.knots) < 1e-9
        return is_new.cumsum()

    components, tables = [(0,), (1,), (0, 1)], []
    for own in components:
        cells = random.normal(size=(*[20] * len(own), outputs))
        tables.append(cells[np.ix_(*(bands(features[each], len(own)) for each in own))])
    formula = Formula(features, tuple(components), tuple(tables), np.zeros(outputs))
    errors = {(0,): np.full(tables[0].shape, 0.1)}
    return clearsum.Model(finished(formula, standard_errors=errors), "model")


def ticks(axis):
    labels = (each.get_text() for each in axis.get_ticklabels())
    return dict(zip(labels, axis.get_ticklocs().tolist(), strict=True))


def captions(figure):
    return [each.get_text().replace("\n", " ") for each in figure.texts]


def test_a_main_effect_is_its_table_with_its_interval():
    model = model_of(AGE, REGION)
    figure, table = model.plot("age"), model.table("age").to_pydict()
    (axes,) = figure.axes
    _, curve, dots = axes.lines
    assert [*curve.get_ydata(), *dots.get_ydata()] == table["contribution"]
    outline = np.unique(axes.collections[0].get_paths()[0].vertices[:, 1])
    assert outline == pytest.approx(sorted(table["lower"][:3] + table["upper"][:3]))
    assert "95% interval" in captions(figure)[0]


def test_no_interval_is_claimed_where_the_file_has_none():
    assert "Shading" not in captions(model_of(AGE, REGION).plot("region"))[0]
    old = clearsum.load(ROOT / "tests/fixtures/format-1/binary.onnx")
    assert "not an interval" in captions(old.plot("income"))[0]


def test_every_class_is_drawn():
    model = model_of(AGE, REGION, outputs=7)
    legends = [each.get_legend().texts for each in model.plot("age").axes]
    assert [text.get_text() for texts in legends for text in texts] == list("0123456")

    figure = model.plot("region & age")
    assert captions(figure) == [f"age & region For {each}." for each in range(7)]
    for output, axes in enumerate(figure.axes):
        cells = model.file.formula.tables[2][..., output].T
        np.testing.assert_array_equal(axes.images[0].get_array(), cells)
    assert len({axes.images[0].get_clim() for axes in figure.axes}) == 1
    boxes = [axes.get_tightbbox() for axes in figure.axes]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_joint_lattice_has_a_map_for_each_two_features():
    model = clearsum.load(STORED / "joint.onnx")
    joint = max(model.metadata.components, key=lambda each: len(each.features))
    notes, count = captions(model.plot(joint.name)), len(joint.features)
    assert len(notes) == count * (count - 1) // 2 * model.metadata.outputs > 1
    assert all("Averaged over" in each for each in notes)


@pytest.mark.parametrize("ends", [((), ()), ((-50,), ()), ((-50,), (9e4,))])
def test_bands_are_steps_with_one_tick_at_each_edge(ends):
    knots = (*ends[0], *steps_at(0, 12.75, 12345), *ends[1])
    model = model_of(NumericFeature(name="debt", knots=knots, pair_knots=knots), AGE)
    (axes,) = model.plot("debt").axes
    marks = ticks(axes.xaxis)
    assert list(marks) == ["0", "12.75", "12,345", "(missing)"]
    x, y = axes.lines[1].get_data()
    is_jump = np.abs(np.diff(y)) > 1e-9
    assert x[1:][is_jump].tolist() == x[:-1][is_jump].tolist() == list(marks.values())[:3]
    rows = {"debt": [-1, 0, 12.75, 12345], "age": [20] * 4}
    middles = [marks["0"] + each for each in (-0.5, 0.5, 1.5, 2.5)]
    assert np.interp(middles, x, y) == pytest.approx(model.explain(rows).contributions[:, 0])
    assert x[0] < middles[0] < middles[-1] < x[-1]

    (axes,) = model.plot("debt & age").axes
    assert ticks(axes.xaxis) == {"0": 0.5, "12.75": 1.5, "12,345": 2.5, "(missing)": 4}
    first_row = axes.images[0].get_array()[0, :4].tolist()
    assert first_row == pytest.approx(model.explain(rows).contributions[:, 2])


def test_a_single_step_and_a_step_in_a_curve():
    single = NumericFeature(name="single", knots=steps_at(30), pair_knots=steps_at(30))
    knots = (0, 10, 20, *steps_at(47), 80, 100)
    model = model_of(single, NumericFeature(name="curve", knots=knots, pair_knots=knots))
    assert list(ticks(model.plot("single").axes[0].xaxis)) == ["30", "(missing)"]
    marks = ticks(model.plot("curve").axes[0].xaxis)
    assert marks["47"] == pytest.approx(0.47) and "50" not in marks
    (axes,) = model.plot("single & curve").axes
    assert ticks(axes.xaxis) == {"30": 0.5, "(missing)": 2}
    assert ticks(axes.yaxis)["47"] == 3.5 and max(map(len, ticks(axes.yaxis))) == len("(missing)")


def test_a_boolean_with_a_step_has_two_values():
    knots = (0, *steps_at(1))
    owner = NumericFeature(name="owner", kind="boolean", knots=knots, pair_knots=knots)
    model = model_of(owner, replace(REGION, levels=("north", "south")))
    rows = {"owner": [False, True, None], "region": ["north"] * 3}
    contributions = model.explain(rows).contributions
    (dots,), (cells,) = model.plot("owner").axes, model.plot("owner & region").axes
    assert ticks(dots.xaxis) == ticks(cells.xaxis) == {"false": 0, "true": 1, "(missing)": 2}
    assert dots.lines[1].get_ydata() == pytest.approx(contributions[:, 0])
    assert cells.images[0].get_array()[0].tolist() == pytest.approx(contributions[:, 2])


def test_a_plot_shows_and_saves_with_users_text_as_it_is():
    figure = model_of(AGE, REGION).plot("region")
    assert r"$\bad$" in "".join(ElementTree.fromstring(figure._repr_svg_()).itertext())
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
model.plot("age")._repr_svg_()
model.explain([{{"age": 30, "area": "city", "years": 1}}])[0]._repr_html_()
assert "matplotlib.pyplot" not in sys.modules and settings() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)
