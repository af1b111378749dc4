"""Plain sentences on which features move a model's predictions, which way and how far."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from clearsum.core.slots import slots_of
from clearsum.display.numerals import amount
from clearsum.display.places import first_slots, places_of, sums_at
from clearsum.display.purpose import counted, listed
from clearsum.display.units import Units
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile

FEATURES_NAMED = 3
# A sentence passes over the ends of a curve, and any level or band, with less of the data.
RARE_END, RARE_LEVEL = 0.05, 0.01


def describe_drivers(file: ModelFile) -> Iterator[str]:
    metadata = file.metadata
    sizes: Counter[str] = Counter()
    for info in metadata.components:
        sizes.update(dict.fromkeys(info.features, info.importance / len(info.features)))
    if not (total := sum(sizes.values())):
        yield "No feature moves the prediction."
        return
    top = sizes.most_common(FEATURES_NAMED)
    joint = sum(len(each.features) > 1 for each in metadata.components)
    shares = listed([f"{name} ({size / total:.0%})" for name, size in top])
    yield (
        f"It adds up {counted(len(metadata.components), 'component')}"
        + f", of which {joint} combine{'s' * (joint == 1)} features" * bool(joint)
        + f". The largest share{'s' * (len(top) > 1)} of their size "
        + f"{'come' if len(top) > 1 else 'comes'} from {shares}."
    )
    mains = {each.features: at for at, each in enumerate(metadata.components)}
    for name, _ in top:
        if (name,) in mains and (text := _describe_main_effect(file, mains[name,])):
            yield text


def _describe_main_effect(file: ModelFile, place: int) -> str:
    metadata, table = file.metadata, file.formula.tables[place]
    feature = file.formula.features[file.formula.components[place][0]]
    places = places_of(feature, slots_of(feature, 1), table, {})
    shares = sums_at(places.own, np.array(metadata.shares[feature.name]))
    shares = shares / (shares.sum() or 1)
    is_common = shares >= min(RARE_LEVEL, 0.5 / max(len(shares), 1))
    if places.kind == "curve":
        is_common = (shares.cumsum() >= RARE_END) & (shares[::-1].cumsum()[::-1] >= RARE_END)
    common = [each for each, is_kept in zip(places.own, is_common, strict=True) if is_kept]
    if not common or not np.ptp(values := table[first_slots(common)], axis=0).any():
        return ""
    output = int(np.ptp(values, axis=0).argmax())
    own = values[:, output]
    first, second = int(own.argmin()), int(own.argmax())
    if places.kind != "levels":
        first, second = sorted((first, second))
    start, end = (f'"{common[each].label}"' for each in (first, second))
    if places.kind == "curve":
        start, end = common[first].label, common[second].label
    effect = _describe_move(metadata, float(own[second] - own[first]), output)
    has_pairs = sum(feature.name in each.features for each in metadata.components) > 1
    return f"Where {feature.name} is {end} and not {start}, {effect}{' on average' * has_pairs}."


def _describe_move(metadata: Metadata, move: float, output: int) -> str:
    size = Units.of(metadata).factor * move
    side = "higher" if size > 0 else "lower"
    if metadata.policy.points:
        return f"the score is {amount(abs(size), 2)} points {side}"
    if metadata.link == "identity":
        return f"the predicted {metadata.target} is {amount(float(f'{abs(size):.3g}'))} {side}"
    if metadata.link == "softmax":
        return f"the score of {metadata.labels[output]} is {amount(abs(size), 2)} {side}"
    what = f"odds of {metadata.labels[1]} are" if metadata.labels else "prediction is"
    return f"the {what} multiplied by {amount(math.exp(min(move, 700)), 3)}"
