"""The choices that the fit takes. docs/training.md describes them for users."""

from dataclasses import dataclass

from clearsum.additive import Hierarchy


@dataclass(frozen=True, kw_only=True)
class Settings:
    hierarchy: Hierarchy = "strong"
    max_components: int | None = None
    penalty: float | None = None  # λ
    pair_penalty: float = 1.5  # α
    entropy_penalty: float = 0.1
    candidate_pairs: int | None = None
    depth: int = 4
    bags: int = 8
    seed: int = 0
