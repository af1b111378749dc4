"""Check the options that keep and forbid components, and that keep features smooth."""

from collections.abc import Iterable, Sequence

from clearsum.core.features import Feature
from clearsum.core.formula import JOINER, Component, is_allowed
from clearsum.errors import ClearsumError, quote
from clearsum_training.options import Options
from clearsum_training.specification import Structure


def make_structure(
    options: Options, features: Sequence[Feature], joints: Sequence[Component], notes: list[str]
) -> Structure:
    """Column names in `options` must be spelled as in the frame."""
    places = {feature.name: place for place, feature in enumerate(features)}
    joined = set().union(*joints)

    def component(names: Iterable[str]) -> Component:
        return tuple(sorted(places[name] for name in names))

    for option, sizes in (("keep", (1, 2)), ("forbidden_pairs", (2,))):
        for names in getattr(options, option):
            if len(names) not in sizes or len(set(names)) < len(names):
                wanted = "a feature or a pair" if 1 in sizes else "a pair"
                raise ClearsumError(f"option {option}: {quote(list(names))} is not {wanted}")
    forbidden = {component(each) for each in options.forbidden_pairs if places.keys() >= {*each}}
    unpaired = {places[name] for name in options.unpaired if name in places}
    for joint in joints:
        if unpaired & {*joint} or any({*pair} <= {*joint} for pair in forbidden):
            title = quote(JOINER.join(features[each].name for each in joint))
            raise ClearsumError(f"the joint lattice {title} holds a pair that is forbidden")

    kept: set[Component] = set(joints)
    for names in sorted(options.keep, key=len):
        title = quote(JOINER.join(names))
        if not places.keys() >= {*names}:
            raise ClearsumError("\n".join([f"cannot keep {title}: a column is left out", *notes]))
        if joined & {*(own := component(names))}:
            raise ClearsumError(f"cannot keep {title}: a joint lattice has its feature")
        if own in forbidden or (len(own) == 2 and unpaired & {*own}):
            raise ClearsumError(f"the pair {title} is both kept and forbidden")
        kept.add(own)
        for name in names:
            if not is_allowed(own, {each[0] for each in kept if len(each) == 1}, options.hierarchy):
                kept.add(component([name]))
    if len(kept) > (options.max_components or len(kept)):
        raise ClearsumError(
            f"max_components leaves no room for the {len(kept)} components that must be kept, "
            "with the joint lattices and the main effects that the hierarchy needs"
        )
    smooth = {places[name] for name in options.smooth if name in places}
    return Structure(frozenset(kept), frozenset(forbidden), frozenset(unpaired), frozenset(smooth))
