"""The sentences that open a report, for readers who will go no further."""

from collections.abc import Iterator, Mapping, Sequence

from clearsum.display.history import ACTIONS
from clearsum.display.numerals import amount, percent, span
from clearsum.display.overviews import ranked_components
from clearsum.display.purpose import counted, describe_purpose, listed
from clearsum.display.wording import HELD_OUT_ROWS, TITLES
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.format.proof import Check
from clearsum.report.agreement import is_outside, misses_beyond_chance
from clearsum.report.document import Alarm, capital, sentence
from clearsum.report.drivers import describe_drivers
from clearsum.review.estimates import Interval
from clearsum.review.evaluation import Evaluation

CHANGES_NAMED, NOTES_NAMED, COMPONENTS_WATCHED = 6, 3, 5
CLOSE_STAND_IN = 0.9


def summarise(
    file: ModelFile, checks: Sequence[Check], evaluation: Evaluation | None, data_name: str
) -> dict[str, list[str]]:
    metadata = file.metadata
    on_data = evaluation and _cautions_on_data(evaluation, data_name)
    return {
        "What it predicts": describe_purpose(file),
        "What drives it": list(describe_drivers(file)),
        "How well it does": list(_accuracy(metadata, evaluation, data_name)),
        "What is proved": list(_proof(metadata, checks)),
        "What was edited": list(_edits(metadata)) or ["Nothing: it is as it was fitted."],
        "Be wary": [*(on_data or ()), *_cautions(metadata)],
    }


def _accuracy(metadata: Metadata, evaluation: Evaluation | None, data_name: str) -> Iterator[str]:
    training = metadata.training
    if training.held_out:
        rows = HELD_OUT_ROWS[training.validation].format(**vars(training))
        meaning = _meaning(training.held_out, metadata)
        yield f"On {rows}: {_figures(training.held_out, {})}.{meaning}"
    if not (evaluation and evaluation.outcomes):
        return
    yield (
        f"On {counted(evaluation.outcomes, 'outcome')} in {data_name}, with 95% intervals: "
        f"{_figures(evaluation.metrics, evaluation.intervals)}."
        + ("" if training.held_out else _meaning(evaluation.metrics, metadata))
    )
    tenths = evaluation.calibration
    yield (
        f"The actual {evaluation.quantity} is within the model's range in "
        f"{len(tenths) - sum(map(is_outside, tenths))} of {counted(len(tenths), 'group')}, by "
        "prediction."
    )
    for now in (each for each in evaluation.cutoffs if each.is_current):
        bad = "" if now.bad_rate is None else f", of whom {percent(now.bad_rate)} turn out badly"
        yield f"At its cut-off it favours {percent(now.approval_rate)} of those rows{bad}."


def _figures(metrics: Mapping[str, float], intervals: Mapping[str, Interval | None]) -> str:
    return ", ".join(
        f"{TITLES[name]} {amount(value, 3)}"
        + (f" ({span(intervals[name], 3)})" if intervals.get(name) else "")
        for name, value in metrics.items()
    )


def _meaning(metrics: Mapping[str, float], metadata: Metadata) -> str:
    if "auc" in metrics:
        pair = "two rows of different classes" if metadata.outputs > 1 else "a good and a bad row"
        return (
            f" So it puts {pair} in the right order {metrics['auc']:.0%} of the time; guessing "
            "gives 50%."
        )
    if "r2" in metrics:
        return (
            f" So it accounts for {max(metrics['r2'], 0):.0%} of the variance of {metadata.target}."
        )
    if "actual_over_expected" in metrics:
        ratio = metrics["actual_over_expected"]
        return f" So the actual total was {ratio:.1%} of the predicted one."
    if "coverage" in metrics:
        return f" So {metrics['coverage']:.1%} of the outcomes were at or below the prediction."
    return ""


def _proof(metadata: Metadata, checks: Sequence[Check]) -> Iterator[str]:
    if failed := [each for each in checks if each.failure]:
        yield from (Alarm(f"It fails the check of {each.claim}. Do not use it.") for each in failed)
        return
    yield "For every possible input, the score is exactly the sum of the components shown here."
    for direction, verb in ((1, "falls"), (-1, "rises")):
        if names := [each.name for each in metadata.features if each.monotone == direction]:
            what = f"chance of {metadata.labels[1]}" if metadata.task == "binary" else "prediction"
            yield f"The {what} never {verb} with a rise in {listed(names)}, special codes aside."
    if not any(each.monotone for each in metadata.features):
        yield "No feature is promised to act in one direction only."


def _edits(metadata: Metadata) -> Iterator[str]:
    lines = []
    for step in metadata.history:
        if step.action == "edit":
            lines += [f"{capital(each.text)}. Why: {each.why}." for each in step.changes]
        else:
            rows = f", with {counted(step.data.rows, 'row')}" if step.data else ""
            lines.append(f"{ACTIONS[step.action]}{rows}.")
    if len(lines) > CHANGES_NAMED + 1:
        yield f"There were {len(lines) - CHANGES_NAMED} earlier changes, which History lists."
        lines = lines[-CHANGES_NAMED:]
    yield from lines


def _cautions(metadata: Metadata) -> Iterator[str]:
    training = metadata.training
    if not training.held_out:
        yield Alarm(
            "It has no held-out figures, since it was changed with no data to measure it on."
        )
    yield from (f"From training: {note}." for note in training.notes[-NOTES_NAMED:])
    if len(training.notes) > NOTES_NAMED:
        yield f"Training lists {counted(len(training.notes) - NOTES_NAMED, 'more note')}."
    for _, info in ranked_components(metadata)[:COMPONENTS_WATCHED]:
        if close := [s.feature for s in info.stand_ins or () if s.correlation >= CLOSE_STAND_IN]:
            yield f"{listed(close)} can stand in for {info.name}, so a refit may move that effect."
    if not metadata.standard_errors:
        yield "Its curves have no intervals, so they do not show how sure each value is."
    unseen = "counts as average" if metadata.unseen == "average" else "is refused"
    yield (
        "It describes rows like those that it was fitted to, and shows no causes. A number beyond "
        f"their range counts as its nearest end, and a level that they lacked {unseen}."
    )


def _cautions_on_data(evaluation: Evaluation, data_name: str) -> Iterator[str]:
    if misses_beyond_chance(evaluation.calibration):
        yield Alarm(
            f"On {data_name}, it misses its range more often or further than a right model would."
        )
    by_feature = evaluation.by_feature
    if missed := [n for n, own in by_feature.items() if misses_beyond_chance(own, len(by_feature))]:
        yield Alarm(f"Actual and expected differ beyond chance by {listed(missed)}.")
    for verdict in ("large", "moderate"):
        if drifted := [each.title for each in evaluation.drift if each.verdict == verdict]:
            yield Alarm(f"Drift from the training rows is {verdict} in {listed(drifted)}.")
    for column, groups in evaluation.groups.items():
        gaps = {
            name: each.impact_ratio or 0
            for name, each in groups.items()
            if each.verdict in ("gap", "large gap")
        }
        if gaps:
            lowest = min(gaps, key=gaps.__getitem__)
            yield (Alarm if groups[lowest].verdict == "large gap" else str)(
                f'By {column}, the group "{lowest}" gets the favourable prediction '
                f"{gaps[lowest]:.2f} times as often as the highest group."
            )
    yield from map(sentence, evaluation.notes)
