"""What the user has fixed about the components."""

from dataclasses import dataclass

from clearsum.additive import Component


@dataclass(frozen=True)
class Structure:
    """`kept` holds the joint lattices too, and the main effects that the hierarchy asks for."""

    kept: frozenset[Component] = frozenset()
    forbidden: frozenset[Component] = frozenset()
    unpaired: frozenset[int] = frozenset()

    @property
    def joints(self) -> list[Component]:
        return sorted(each for each in self.kept if len(each) > 2)
