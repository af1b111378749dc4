"""Show how each column of the training file was understood."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clearsum.core.features import Feature, NumericFeature
from clearsum_cli.printing.summary import count, printable

if TYPE_CHECKING:
    from clearsum_training.prepare.dataset import Dataset

MOST_FEATURES_SHOWN = 40
LEVELS_SHOWN = 4
WIDEST_NAME = 32
DIRECTIONS = {1: "increasing", -1: "decreasing"}


def describe_columns(names: Sequence[str], dataset: "Dataset", all_features: bool) -> str:
    """A column that is not a feature is always listed."""
    from clearsum_training.prepare.roles import roles_of

    missing = [int(np.count_nonzero(np.isnan(each))) for each in dataset.training.values.T]
    features = list(zip(dataset.features, missing, strict=True))
    shown = features if all_features else features[:MOST_FEATURES_SHOWN]
    read_as = {feature.name: _describe(feature, gaps) for feature, gaps in shown}
    read_as |= {name: ("left out", reason) for name, reason in dataset.left_out.items()}
    for name, role in roles_of(dataset.options).items():
        read_as[name] = ("left out", "ignored") if role == "ignore" else (role, "")

    rows = [("Column", "Read as", "")]
    rows += [(printable(name), *read_as[name]) for name in names if name in read_as]
    width = min(max(len(row[0]) for row in rows), WIDEST_NAME)
    lines = [f"{name:<{width}}  {kind:<8}  {detail}".rstrip() for name, kind, detail in rows]
    if hidden := len(features) - len(shown):
        lines.append(f"and {count(hidden, 'more feature')}; --dry-run lists all")
    return "\n".join(
        [*lines, "To change this, use --numeric, --categorical, --special or --ignore."]
    )


def _describe(feature: Feature, missing: int) -> tuple[str, str]:
    if isinstance(feature, NumericFeature):
        kind = "boolean" if feature.kind == "boolean" else "number"
        details = [f"{feature.knots[0]:g} to {feature.knots[-1]:g}"]
        codes = [f"{code:g}" for code in feature.special]
    else:
        kind, levels = "category", [*feature.levels, *feature.rare]
        examples = ", ".join(printable(level[:WIDEST_NAME]) for level in levels[:LEVELS_SHOWN])
        more = ", ..." if len(levels) > LEVELS_SHOWN else ""
        details = [f"{count(len(levels), 'level')}: {examples}{more}"]
        details += [f"{len(feature.rare):,} rare"] if feature.rare else []
        codes = list(map(printable, feature.special))
    details += [f"special: {', '.join(codes)}"] if codes else []
    details += [f"{missing:,} missing"] if missing else []
    details += [DIRECTIONS[feature.monotone]] if feature.monotone else []
    return kind, "; ".join(details)
