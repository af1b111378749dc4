"""Apply the user's monotone directions and joint lattices to the features."""

from dataclasses import replace
from math import prod

from clearsum.core.features import Feature, NumericFeature
from clearsum.core.formula import Component
from clearsum.errors import ClearsumError, quote
from clearsum_training.options import Options
from clearsum_training.recipe import SlotRecipe

MOST_JOINT_CELLS = 20_000


def check_constraints(options: Options, task: str) -> None:
    """Column names in `options` must be spelled as in the frame."""
    monotone = [*options.increasing, *options.decreasing]
    if monotone and task == "multiclass":
        raise ClearsumError(
            "a multiclass model cannot be monotone: its probabilities add up to 1, so they cannot "
            "all rise with a feature. For ordered classes, pass --task regression"
        )
    if both := set(options.increasing) & set(options.decreasing):
        raise ClearsumError(f"{quote(min(both))} is given as both increasing and decreasing")
    if undirected := set(options.order) - set(monotone):
        raise ClearsumError(
            f"{quote(min(undirected))} has an order, but is neither increasing nor decreasing"
        )
    joined = [name for group in options.joint for name in group]
    if any(len(group) not in (3, 4) for group in options.joint):
        raise ClearsumError("a joint lattice takes three or four features")
    if len(set(joined)) < len(joined):
        raise ClearsumError(f"{quote(max(joined, key=joined.count))} is in joint lattices twice")


def join_features(
    features: list[Feature], options: Options, recipe: SlotRecipe, notes: list[str]
) -> tuple[list[Feature], list[Component]]:
    """Return the features, with fewer slots for those in joint lattices, and those components."""
    features = list(features)
    places = {feature.name: place for place, feature in enumerate(features)}
    joints = []
    for group in options.joint:
        if absent := [name for name in group if name not in places]:
            raise ClearsumError("\n".join([f"a joint lattice needs {quote(absent[0])}", *notes]))
        joint = tuple(sorted(places[name] for name in group))
        for place in joint:
            features[place] = _thin(features[place], recipe.joint_slots[len(joint) - 3])
        cells = prod(features[place].axis(len(joint)).size for place in joint)
        if cells > MOST_JOINT_CELLS:
            raise ClearsumError(
                f"the joint lattice of {', '.join(map(quote, group))} has {cells:,} cells; the "
                f"limit is {MOST_JOINT_CELLS:,}. Use fewer features, levels or special codes"
            )
        joints.append(joint)
    return features, joints


def _thin(feature: Feature, slots: int) -> Feature:
    if isinstance(feature, NumericFeature):
        return feature.with_pair_knots(slots)
    if feature.monotone:
        return feature
    return replace(feature, pair_levels=min(feature.pair_levels, max(slots, len(feature.special))))
