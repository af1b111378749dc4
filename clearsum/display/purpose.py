"""Plain sentences on what a model predicts, and on how to read its charts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from clearsum.display.numerals import amount, percent
from clearsum.display.units import training_volumes
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile
from clearsum.format.printed import printed_formula

MOST_LISTED = 8


def listed(names: Sequence[object], most: int = MOST_LISTED) -> str:
    texts = [str(each) for each in names]
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    comma = "; " if any(", " in each for each in texts) else ", "
    return " and ".join(filter(None, [comma.join(texts[:-1]), *texts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def exposure_of(metadata: Metadata) -> str | None:
    return next((each.name for each in metadata.offsets if each.kind == "exposure"), None)


def describe_purpose(file: ModelFile) -> list[str]:
    metadata = file.metadata
    return [_prediction(metadata), *_scale(file), _population(metadata)]


def _prediction(metadata: Metadata) -> str:
    target, labels, parameter = metadata.target, metadata.labels, metadata.task_parameter
    if metadata.task == "binary":
        what = f"the chance that {target} is {labels[1]} and not {labels[0]}"
    elif labels:
        what = f"which of {len(labels)} classes {target} is: {listed(labels)}"
    elif metadata.task == "quantile":
        share = amount(100 * (parameter or 0))
        what = f"the value that {target} stays at or below in {share}% of cases"
    else:
        kinds = {
            "poisson": "Poisson",
            "gamma": "gamma",
            "tweedie": f"Tweedie, of power {parameter}",
        }
        what = f"the mean of {target}" + (f" ({kinds[metadata.task]})" if parameter else "")
    known = "".join(f"; the {each.kind} is {each.name}" for each in metadata.offsets)
    return f"The model predicts {what}, from {counted(len(metadata.features), 'feature')}{known}."


def _scale(file: ModelFile) -> Iterator[str]:
    metadata, policy = file.metadata, file.metadata.policy
    intercept = printed_formula(file).intercept
    if metadata.task == "binary":
        side = "Above" if policy.adverse == "higher" else "At or below"
        adverse = metadata.labels[policy.adverse == "higher"]
        points = policy.points and policy.running_points(np.array([policy.cutoff_score]))[0]
        yield (
            f"{side} a chance of {amount(100 * policy.cutoff, 10)}%"
            + (f", which is about {points} points," if policy.points else "")
            + f" it predicts {adverse}, the adverse outcome."
        )
    if scale := policy.points:
        yield (
            f"A score is {policy.running_points(intercept)[0]} base points, plus the points of "
            f"each component. {amount(scale.base_score, 10)} points mean favourable odds of "
            f"{amount(scale.base_odds, 10)} to 1, and every {amount(scale.points_to_double, 10)} "
            "more double them."
        )
    elif metadata.link == "log":
        exposure = exposure_of(metadata)
        yield (
            f"The base rate is {amount(math.exp(intercept[0]))}"
            + (f" for each unit of {exposure}" if exposure else "")
            + ", and a prediction is that times a relativity for each component."
        )
    elif metadata.link == "identity":
        yield f"A prediction starts from {amount(intercept[0], 5)}, and each component adds to it."


def _population(metadata: Metadata) -> str:
    training, exposure = metadata.training, exposure_of(metadata)
    total, facts = training.total_target, ""
    if total is not None and metadata.labels:
        facts = f", of which {percent(total / training.rows)} were {metadata.labels[1]}"
    elif total is not None and training.total_exposure:
        facts = (
            f", with a total {exposure} of {amount(training.total_exposure)} and a total "
            f"{metadata.target} of {amount(total)}: a rate of "
            f"{amount(total / training.total_exposure)}"
        )
    elif total is not None:
        facts = f", whose mean {metadata.target} was {amount(total / training.rows, 5)}"
    weight = training.options.get("weight")
    weighted = f" The fit weighted them by {weight}." if weight else ""
    return f"It was fitted to {counted(training.rows, 'row')}{facts}.{weighted}"


def describe_legend(metadata: Metadata) -> str:
    sentences = [describe_values(metadata), describe_main_effects(metadata)]
    if any(len(each.features) > 1 for each in metadata.components):
        sentences.append(describe_heat_maps(metadata))
    return " ".join(sentences)


def describe_values(metadata: Metadata) -> str:
    if metadata.policy.points:
        return "Each value is in points, which add to the base points. More is better."
    if metadata.link == "log":
        base = "its feature's band with the most exposure" if metadata.card else "the average"
        return f"Each value is a relativity, which multiplies the prediction; 1 is {base}."
    return "Each value is added to the score, and 0 is the average."


def describe_main_effects(metadata: Metadata) -> str:
    shading = ""
    if metadata.standard_errors and not metadata.card:
        shading = (
            "Shading shows the 95% interval of each value, one value at a time. It does not allow "
            "for the choice of components. "
        )
    elif metadata.spreads:
        shading = (
            "Shading shows one standard deviation across the "
            f"{metadata.training.options.get('bags', '')} bags, which are fits to overlapping "
            "parts of the training rows. It shows how stable the shape is, and is not an interval. "
        )
    volume = training_volumes(metadata, np.ones(1)).name
    weight = "exposure" if exposure_of(metadata) else "weight"
    bars = f"share of the training {weight}" if volume == "share" else f"training {volume}"
    return f"{shading}Grey bars show the {bars}."


def describe_heat_maps(metadata: Metadata) -> str:
    red = "raises the class's score" if metadata.outputs > 1 else "is the adverse side"
    return (
        f"A heat map comes on top of its features' own curves, and red {red}. Its axes are "
        "stretched where the rows lie."
    )
