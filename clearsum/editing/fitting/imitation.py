"""Let a changed model's free components make up for the change, as far as they can.

They are fitted to the parent's predictions, which are the outcomes with the noise taken out. So a
component moves only because of the change, and never because the rows were fitted a second time.
"""

from collections.abc import Collection

import numpy as np

from clearsum.core.formula import Component, Formula
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.functions import make_blocks
from clearsum.editing.fitting.losses import loss_on_predictions
from clearsum.editing.fitting.solver import Correction
from clearsum.editing.rows import Examples
from clearsum.format.metadata import Metadata

# Predictions have no noise, so more rows than this would change nothing.
MOST_ROWS = 100_000
# A part of a table that under one row in this many reads moves less than half as far as it could.
STIFFNESS = 1000
FREE_VARIANCE = 1e6


def imitate(
    draft: Draft, parent: Formula, free: Collection[Component], rows: Examples, metadata: Metadata
) -> Draft:
    rows = rows.sample(MOST_ROWS)
    wanted = parent.scores(rows.values)
    # The solver's tolerance is absolute, so the loss is measured against the scores' own spread.
    spread = float(wanted.var(axis=0).mean()) or 1.0
    loss = loss_on_predictions(metadata, rows, wanted).scaled(STIFFNESS / spread)
    correction = Correction(draft, make_blocks(draft, free, may_scale=True), rows.values, loss)
    variances = np.full(correction.zeros.shape[1], spread)
    variances[0] *= FREE_VARIANCE
    fitted = correction.corrected(correction.solve(variances))
    if metadata.link != "log":
        return fitted
    # The predicted total stays the parent's, which only a Poisson loss sees to itself.
    old, new = (loss.weights * loss.mean(x) for x in (wanted, fitted.formula.scores(rows.values)))
    return fitted.with_tables(fitted.tables, float(np.log(old.sum() / new.sum())))
