"""Take some rows back out of a fit, so that they can judge a change to it.

A model flatters itself on its own training rows, and any edit would seem to cost more there than
it does. One Newton step, away from those rows' pull, gives nearly the tables that a fit without
them would have had. Only the choice of components and detail still knows of them.
"""

import numpy as np

from clearsum.arrays import Bools, Floats
from clearsum.core.likelihood import Likelihood
from clearsum.editing.draft import Draft
from clearsum.editing.fitting.following import FREE, HELD, VARIANCE_STEPS, score_unit
from clearsum.editing.fitting.functions import Block, make_blocks
from clearsum.editing.fitting.losses import loss_on_outcomes
from clearsum.editing.fitting.solver import Correction
from clearsum.editing.rows import Examples
from clearsum.format.metadata import Metadata


def forget(draft: Draft, rows: Examples, forgotten: Bools, metadata: Metadata) -> Draft:
    loss = loss_on_outcomes(metadata, rows, draft.formula.scores(rows.values))
    blocks = make_blocks(draft, list(draft.tables), may_scale=False)
    correction, unit = Correction(draft, blocks, rows.values, loss), score_unit(metadata, rows)
    descent, curvature = loss.derivatives(correction.start)
    hessian = correction.hessian(curvature * ~forgotten[:, None]) * unit**2
    priors = [
        _variances_of(draft, block, hessian[:, span, span], unit)
        for block, span in zip(blocks, correction.spans, strict=True)
    ]
    precision = hessian + np.diag(1 / np.concatenate([[FREE], *priors]))
    # What pulls on all rows alike, as an earlier edit does, was never learned from these.
    pull = correction.pull(descent * (forgotten - forgotten.mean())[:, None]) * unit
    step = -unit * np.linalg.solve(precision, pull[..., None])[..., 0]
    if correction.has_promises:
        step[0] = correction.project(step[0], np.linalg.cholesky(precision[0]) / unit)
    return correction.corrected(step)


def _variances_of(draft: Draft, block: Block, information: Floats, unit: float) -> Floats:
    """Return the prior under which rows would give this table: as flexible as its fit was."""
    component, table = block.component, draft.tables[block.component]
    shares = np.ones(1)
    for place in component:
        shares = np.outer(shares, draft.shares_on(place, len(component))).ravel()
    centred = (table - draft.mean_of(component, table)).reshape(len(shares), -1) / unit
    roots = np.sqrt(shares)[:, None]
    nearest = np.linalg.lstsq(block.functions * roots, centred * roots, rcond=1e-6)[0].astype(float)
    owners = np.unique(block.terms, return_inverse=True)[1]
    sizes, rows_say = (
        np.bincount(owners, (nearest**2).sum(axis=1)),
        Likelihood(information, nearest.T),
    )
    variances = sizes / np.bincount(owners) + HELD
    for _ in range(VARIANCE_STEPS):  # MacKay's fixed point, as in a first fit.
        unused = np.einsum("kii->ki", rows_say.posterior(variances[owners]).covariance)
        variances = sizes / np.bincount(owners, (1 - unused).sum(axis=0)).clip(1e-9) + HELD
    return variances[owners]
