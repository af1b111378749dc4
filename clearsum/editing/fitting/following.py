"""Move a model's tables to new rows, only where those rows demand it.

Each table's move has to earn its place, as a component does in a first fit: by its evidence, with
the moves that came before it allowed for. The old tables have errors of their own, which new rows
would show even if nothing had changed, so the evidence is discounted for those.
"""

from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Floats, Ints
from clearsum.core.formula import Component
from clearsum.core.likelihood import Likelihood, z_of
from clearsum.editing.draft import TOKEN_SHARE, Draft
from clearsum.editing.fitting.functions import make_blocks
from clearsum.editing.fitting.losses import LARGEST_EXPONENT, loss_on_outcomes
from clearsum.editing.fitting.solver import Correction
from clearsum.editing.rows import Examples
from clearsum.format.metadata import Metadata

# The first round weighs moves at the old scores, where a large one distorts the others.
ROUNDS = 2
VARIANCE_STEPS = 20
INTERCEPT_BAR, LOWEST_BAR = 2.0, 2.3
# A move is nothing at its bar, and has its full size once its z is this much higher.
FADE = 0.7
FREE, HELD = 1e4, 1e-30


@dataclass(frozen=True)
class Followed:
    """`evidence` has the z of each component that moved."""

    draft: Draft
    evidence: dict[Component, float]


def follow(draft: Draft, rows: Examples, metadata: Metadata) -> Followed:
    draft = _with_new_gaps(draft, rows)
    draft = draft.with_tables(draft.tables, rise_in_level(draft, rows, metadata))
    blocks = make_blocks(draft, list(draft.tables), may_scale=True)
    # With far more rows than the old fit had, its errors are worth correcting too.
    discount = 1 + min(len(rows) / max(metadata.training.rows, 1), 1)
    start = draft.formula.scores(rows.values)
    unit = score_unit(metadata, rows)
    scores, result = start, Followed(draft, {})
    coefficients = None
    for _ in range(ROUNDS):
        loss = loss_on_outcomes(metadata, rows, scores)
        every = Correction(draft, blocks, rows.values, loss)
        coefficients = every.zeros if coefficients is None else coefficients
        descent, curvature = loss.derivatives(scores)
        hessian = every.hessian(curvature)
        pull = every.pull(descent) + np.einsum("kij,kj->ki", hessian, coefficients)
        rows_say = Likelihood(hessian * unit**2 / discount, pull * unit / discount)
        moves = _choose_moves(rows_say, every.spans, [each.terms for each in blocks])
        # Claims must add up to their total, whatever the evidence.
        if not moves and metadata.link != "log" and not _intercept_has_moved(rows_say):
            return Followed(draft, {})

        chosen = Correction(draft, [blocks[each] for each in moves], rows.values, loss)
        variances = np.concatenate([[FREE], *(own for _, own in moves.values())]) * unit**2
        found = chosen.solve(variances)
        evidence = {blocks[each].component: z for each, (z, _) in moves.items()}
        result = Followed(chosen.corrected(found), evidence)
        coefficients = every.zeros.copy()
        coefficients[:, np.r_[0, *(every.spans[each] for each in moves)]] = found
        scores = start + chosen.change(found)
    if metadata.link != "log":
        return result
    rise = rise_in_level(result.draft, rows, metadata)  # Only a Poisson loss sees to that itself.
    return replace(result, draft=result.draft.with_tables(result.draft.tables, rise))


def rise_in_level(draft: Draft, rows: Examples, metadata: Metadata) -> float:
    """Return the move of the intercept that needs no weighing. Left in, it would pass for noise.

    With a log link that is any move, and for an amount one that is larger than the errors.
    """
    scores = draft.formula.scores(rows.values)[:, 0] + rows.offsets
    if metadata.link == "log":
        means = np.exp(scores.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
        return float(np.log(rows.weights @ rows.target) - np.log(rows.weights @ means))
    if metadata.link != "identity":
        return 0
    errors = rows.target - scores
    rise = np.average(errors, weights=rows.weights)
    if metadata.task == "quantile":
        level = metadata.task_parameter or 0.5
        rise = np.quantile(errors, level, weights=rows.weights, method="inverted_cdf")
    return float(rise) if abs(rise) > errors.std() else 0


def _with_new_gaps(draft: Draft, rows: Examples) -> Draft:
    """Give a share to missing values that only the new rows have, so that their effect can move."""
    features, shares = list(draft.features), list(draft.shares)
    for place, missing in enumerate(np.isnan(rows.values).mean(axis=0)):
        if missing and shares[place][-1] <= 2 * TOKEN_SHARE:
            features[place] = replace(features[place], missing_seen=True)
            shares[place] = np.append(shares[place][:-1] * (1 - missing), missing)
    formula = replace(draft.formula, features=tuple(features))
    return replace(draft, formula=formula, shares=tuple(shares))


def score_unit(metadata: Metadata, rows: Examples) -> float:
    """Variances are bounded for a score whose usual size is 1, so an amount needs its own unit."""
    return float(np.std(rows.target - rows.offsets)) or 1.0 if metadata.link == "identity" else 1.0


def _intercept_has_moved(rows_say: Likelihood) -> bool:
    own = Likelihood(rows_say.information[:, :1, :1], rows_say.pull[:, :1])
    return _weigh(own, np.zeros(1, np.int64))[0] > INTERCEPT_BAR


def _choose_moves(
    rows_say: Likelihood, spans: list[slice], terms: list[Ints]
) -> dict[int, tuple[float, Floats]]:
    """Return the z and the variances of each block that moves, the strongest first."""
    bar = max(LOWEST_BAR, float(np.sqrt(2 * np.log(len(spans) + 1))))
    rows_say = _allowing_for(rows_say, slice(0, 1), np.array([FREE]))
    moves: dict[int, tuple[float, Floats]] = {}
    while len(moves) < len(spans):
        weighed = {
            place: _weigh(Likelihood(rows_say.information[:, at, at], rows_say.pull[:, at]), own)
            for place, (at, own) in enumerate(zip(spans, terms, strict=True))
            if place not in moves
        }
        best = max(weighed, key=lambda place: weighed[place][0])
        z, variances = weighed[best]
        if z <= bar:
            break
        moves[best] = z, variances * min((z - bar) / FADE, 1) ** 2 + HELD
        rows_say = _allowing_for(rows_say, spans[best], moves[best][1])
    return moves


def _weigh(rows_say: Likelihood, terms: Ints) -> tuple[float, Floats]:
    owners = np.unique(terms, return_inverse=True)[1]
    start = np.full(owners.max() + 1, 0.01)
    variances = rows_say.best_variances(owners, start, VARIANCE_STEPS, lift=0)[owners]
    return z_of(rows_say.gain(variances)), variances


def _allowing_for(rows_say: Likelihood, span: slice, variances: Floats) -> Likelihood:
    """Integrate some coefficients out, under their prior."""
    information, pull = rows_say.information, rows_say.pull
    shared = information[:, span]
    taken = np.linalg.solve(shared[:, :, span] + np.diag(1 / variances), shared)
    return Likelihood(
        information - shared.transpose(0, 2, 1) @ taken,
        pull - np.einsum("kij,ki->kj", taken, pull[:, span]),
    )
