"""Find the columns that the options name, and refuse a column that is given two jobs."""

from collections.abc import Iterable
from itertools import combinations, product
from typing import Any

from clearsum.cells.frame import Frame
from clearsum.errors import ClearsumError, quote
from clearsum_training.options import Options

# Options that name one column, which is then not a feature.
ROLES = ("target", "weight", "exposure", "offset", "group", "time")
LISTS = ("categorical", "numeric", "increasing", "decreasing", "unpaired", "smooth")
LISTS_OF_LISTS = ("joint", "keep", "forbidden_pairs")
# In the option `special`, this stands for every numeric column.
EVERY_COLUMN = "*"


def roles_of(options: Options) -> dict[str, str]:
    """Map each column that is not a feature to the option that took it."""
    taken = {name: role for role in ROLES if (name := getattr(options, role)) is not None}
    return dict.fromkeys(options.ignore, "ignore") | taken


def resolve_names(frame: Frame, options: Options) -> Options:
    """Return the options with column names spelled as in the frame."""

    def find(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(frame.find(list(names)))

    update: dict[str, Any] = {option: find(getattr(options, option)) for option in LISTS}
    special = dict(options.special)
    shared_codes = special.pop(EVERY_COLUMN, ())
    for option, by_column in (("special", special), ("order", options.order)):
        update[option] = dict(zip(find(by_column), by_column.values(), strict=True))
        if len(update[option]) < len(by_column):
            raise ClearsumError(f"the option {option} names one column twice")
    if shared_codes:
        update["special"][EVERY_COLUMN] = shared_codes
    update["ignore"] = tuple(frame.find(options.ignore, unique=False))
    named = {option: set(names) for option, names in update.items()}
    for option in LISTS_OF_LISTS:
        update[option] = tuple(map(find, getattr(options, option)))
        named[option] = set().union(*update[option])
    for option in ROLES:
        name = getattr(options, option)
        update[option] = name if name is None else find([name])[0]
        named[option] = {update[option]} - {None}

    clashes = [
        *combinations(ROLES, 2),
        *product(ROLES, ["categorical", "numeric", "special", "order", "smooth"]),
        *product([*ROLES, "ignore"], ["increasing", "decreasing", "joint", "keep"]),
        *product(["numeric"], ["categorical", "order"]),
    ]
    for first, second in clashes:
        if shared := named[first] & named[second]:
            raise ClearsumError(f"{quote(min(shared))} is given as both {first} and {second}")
    return options.model_copy(update=update)
