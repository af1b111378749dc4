"""Check that the figures stored in a model's file belong to its tables.

This catches tables that were patched by hand, which would otherwise keep the old model's AUC. It
is no signature: whoever can rewrite the metadata as well can make it pass.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from clearsum.core.centring import centre
from clearsum.core.formula import Formula
from clearsum.errors import quote
from clearsum.format.model_file import ModelFile
from clearsum.format.printed import printed_formula
from clearsum.format.probes import probe_rows
from clearsum.format.proof import Check

# As a share of the score's scale.
TOLERANCE = 1e-9
# An importance comes from a sample of the rows, and from between the knots. So one that is worked
# out from the shares agrees only roughly, and only a table that matters is judged by it.
IMPORTANCE_FACTOR, LEAST_JUDGED_SHARE = 1.4, 0.05
ADVICE = (
    "its metrics and other figures are those of other tables; use clearsum edit on the original"
)


def digest_tables(formula: Formula) -> str:
    digest = hashlib.sha256(repr(formula.components).encode())
    slots = (each.axis(order).slot_values()[:-1] for each in formula.features for order in (1, 2))
    for numbers in (*slots, *formula.tables, formula.intercept):
        digest.update(np.ascontiguousarray(numbers, "<f8").tobytes())
    return digest.hexdigest()


def check_figures(file: ModelFile) -> Check:
    fault = next(_faults(file), "")
    return Check("figures: those stored belong to these tables", fault and f"{fault}, so {ADVICE}")


def _faults(file: ModelFile) -> Iterator[str]:
    formula, metadata = file.formula, file.metadata
    shares = [np.array(metadata.shares[each.name]) for each in formula.features]
    allowed = TOLERANCE * sum(np.abs(each).max() for each in (*formula.tables, formula.intercept))
    # A moved mean shows in the table that was changed, before it shows in any main effect.
    tables = zip(metadata.components, formula.tables, centre(formula, shares).tables, strict=True)
    for info, table, centred in reversed(list(tables)):
        if np.abs(table - centred).max() > allowed:
            yield f"the table of {quote(info.name)} is not centred on the stored shares"
    if metadata.tables_sha256 is None:
        yield from _importance_faults(file)
    elif metadata.tables_sha256 != digest_tables(formula):
        yield "the tables or the intercept were changed after the file was made"
    if metadata.whole_points():
        rows = probe_rows(formula.features)
        if np.abs(printed_formula(file).scores(rows) - formula.scores(rows)).max() > allowed:
            yield "the card's points do not add up to the score"


def _importance_faults(file: ModelFile) -> Iterator[str]:
    """Format 1 holds no digest. Its shares are by exposure, if it has one, and so say nothing."""
    metadata = file.metadata
    largest = max(each.importance for each in metadata.components)
    for info, table in zip(metadata.components, file.formula.tables, strict=True):
        if len(info.features) == 1 and not metadata.offsets:
            now = np.array(metadata.shares[info.features[0]]) @ np.abs(table).mean(axis=1)
            low, high = sorted((now, info.importance))
            if high > max(IMPORTANCE_FACTOR * low, LEAST_JUDGED_SHARE * largest):
                yield (
                    f"{quote(info.name)} has an importance of about {now:.3g}, and the file says "
                    f"{info.importance:.3g}"
                )
