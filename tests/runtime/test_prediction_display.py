"""The words and the breakdown of one prediction."""

import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import clearsum
from clearsum.core.slots import decode_value, encode_value
from clearsum.display.numerals import amount, as_given, as_typed, chance, fixed
from clearsum.display.prediction import cutoff_points
from clearsum.display.waterfall import breakdown, what_moved
from example_models.renew import STORED
from support import ROOT, as_records

LOANS = clearsum.load(ROOT / "exported_models" / "loans.onnx")
APPLICANT = {
    "income": 90000,
    "debt_ratio": 0.1,
    "utilisation": 0.6,
    "months_since_late": -9,
    "purpose": "car",
    "has_savings": True,
}


def stored(name):
    return clearsum.load(ROOT / "tests" / "fixtures" / f"{name}.onnx")


def shown(model, record):
    return model.explain([record]).for_display()


def numbers(waterfall, heading):
    column = waterfall.headings.index(heading)
    texts = (row.figures[column] for row in waterfall.rows)
    return [float(text.replace("−", "-").replace(",", "").lstrip("×")) for text in texts]


def test_numbers_are_written_in_full():
    assert [amount(each) for each in (18412.6, -2e10, 0.000012345678, 0.5, 0, 100)] == [
        *("18,413", "−20,000,000,000", "0.00001235", "0.5", "0", "100")
    ]
    assert [as_given(each) for each in (2020.0, -31000.5, 1e-7)] == [
        "2020",
        "-31,000.5",
        "0.0000001",
    ]
    assert [fixed(each, 2, signed=True) for each in (0.5, -0.001)] == ["+0.50", "0.00"]


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_an_input_is_written_so_that_it_reads_back_exactly(number):
    assert float(as_typed(number)) == number == float(as_given(number).replace(",", ""))


def test_a_probability_never_reads_as_its_cutoff_or_as_a_certainty():
    assert chance(0.20003, apart_from=0.2) == "20.003%"
    assert [chance(each) for each in (0.99996, 1, 0.00004)] == [
        *("99.9960%", "over 99.9999%", "0.0040%")
    ]


def test_a_binary_prediction_names_its_cutoff_and_what_reasons_mean():
    approved = shown(LOANS, APPLICANT)
    assert approved.answer == "repaid" and approved.reasons
    assert "that outcome is default" in approved.sentences[0]
    assert approved.sentences[0].endswith("not above the cut-off of 50%.")
    assert "not grounds for a refusal" in approved.meaning_of_reasons
    declined = shown(LOANS, APPLICANT | {"income": 9000, "debt_ratio": 0.8, "utilisation": 0.99})
    assert "is above the cut-off" in declined.sentences[0]
    assert declined.meaning_of_reasons.startswith("These counted most towards outcome = default")


def test_the_value_said_to_be_used_gives_the_same_score():
    record = APPLICANT | {"months_since_late": -8}
    reading = shown(LOANS, record).readings["months_since_late"]
    assert reading.note == f"is -8, below the training range, so the model used {reading.used}"
    both = LOANS.explain([record, record | {"months_since_late": float(reading.used)}])
    assert both.score[0] == both.score[1] and both.flags[1] == []
    assert shown(LOANS, APPLICANT).readings["months_since_late"].note.endswith("No bureau record")


def test_a_count_has_its_rate_and_its_factors_multiply_to_it(claims_path):
    model, record = clearsum.load(claims_path), {"age": 30, "area": "city", "years": 0.5}
    prediction, rate = shown(model, record), model.predict([record | {"years": 1}])[0]
    assert f"exposure of 0.5 (years), at a rate of {rate:.5g} for" in prediction.sentences[0]
    *factors, total = numbers(breakdown(prediction), "Factor")
    assert math.prod(factors) == pytest.approx(total, rel=0.01)
    assert total == float(prediction.answer)


def test_a_multiclass_prediction_names_the_runner_up(frame):
    model, record = stored("format-1/multiclass"), as_records(frame[:1])[0]
    result, prediction = model.explain([record]), shown(model, record)
    _, second, first = result.score[0].argsort()
    assert f"The runner-up is {model.labels[second]}," in prediction.sentences[1]
    for place in (first, second):
        total = numbers(breakdown(prediction), f"Score of {model.labels[place]}")[-1]
        assert total == pytest.approx(result.score[0, place], abs=0.01)


@pytest.mark.parametrize("name", ["banded", "binary"])
def test_points_add_up_exactly_and_lie_on_the_predicted_side_of_the_cutoff(name, frame):
    model = stored(f"format-2/{name}")
    rows = [each.for_display() for each in model.explain(frame[:20])]
    for row in rows:
        for steps in (breakdown(row), breakdown(row, most_steps=2), what_moved(rows[0], row)):
            *terms, total = numbers(steps, "Points")
            assert sum(terms) == total == row.points.total
            is_adverse = row.predicted == model.labels[model.metadata.policy.adverse == "higher"]
            assert (steps.rows[-1].left < steps.cutoff) == is_adverse


@pytest.mark.parametrize(("step", "side"), [(-0.01, "below"), (0.01, "above")])
def test_points_that_round_to_the_cutoff_say_which_side_they_are_on(step, side, frame):
    row = stored("format-2/binary").explain(frame[:1]).for_display()
    policy = row.metadata.policy
    exact = cutoff_points(policy) + step
    near = replace(
        row,
        score=row.score * 0 + policy.score_at(exact),
        points=row.points._replace(total=round(exact)),
    )
    assert near.sentences[-1].endswith(f"rounding, {amount(exact, 5)}, which are just {side} it.")
    assert "rounding" not in row.sentences[-1]


def test_points_that_move_only_by_rounding_are_no_components(frame):
    model = stored("format-2/binary")
    record, others = as_records(frame[:1])[0], set()
    for income in frame.income[:20]:
        moved = what_moved(shown(model, record), shown(model, record | {"income": income}))
        *terms, total = numbers(moved, "Points")
        assert sum(terms) == total
        others |= {row.step.names[0] for row in moved.rows if "income" not in row.step.names}
    assert others == {"Decision", "Rounding of points", "What-if"}


def test_only_the_components_of_a_changed_feature_move():
    moved = what_moved(shown(LOANS, APPLICANT), shown(LOANS, APPLICANT | {"debt_ratio": 0.7}))
    own = {each.features for each in LOANS.metadata.components if "debt_ratio" in each.features}
    assert {row.step.names for row in moved.rows[1:-1]} == own
    *terms, total = numbers(moved, "Log-odds of default")
    assert sum(terms) == pytest.approx(total, abs=0.005)


def test_every_slots_value_can_be_decoded_and_encoded_again():
    for feature in clearsum.load(STORED / "joint.onnx").metadata.features:
        values = feature.axis().slot_values().tolist()
        again = [encode_value(feature, decode_value(feature, each)) for each in values]
        assert again == pytest.approx(values, nan_ok=True)
