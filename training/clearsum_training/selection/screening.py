"""Choose the candidate pairs from what the main effects leave unexplained.

Each feature gets a few orthonormal basis functions. The products of two features' functions are
tested against the residual, for all pairs at once, by matrix products. Every bag screens on its
own training rows.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from clearsum.arrays import Floats
from clearsum.core.features import Feature
from clearsum.core.formula import Component
from clearsum_training.engine.sample import Sample
from clearsum_training.recipe import ScreeningRecipe
from clearsum_training.selection.start import Start
from clearsum_training.shapes.soft_trees import slot_coordinates
from clearsum_training.specification import FitContext, Structure

PRODUCTS_AT_ONCE = 2**20


def screen_pairs(
    mains: Start, sample: Sample, structure: Structure, context: FitContext
) -> tuple[list[Component], Tensor]:
    """Return the pairs that any bag has among its candidates, and [pairs, bags] saying which."""
    features = [each[0] for each in mains.layout.components if len(each) == 1]
    recipe, count = context.recipe.screening, context.options.candidate_pairs
    if count is None:
        count = recipe.pairs_per_feature * len(features)
        count = min(max(count, recipe.fewest_pairs), recipe.most_pairs)
    places = {feature: place for place, feature in enumerate(features)}

    def marked(components: Iterable[Component]) -> Tensor:
        marks = torch.zeros(len(features), len(features), dtype=torch.bool)
        for each in components:
            if len(each) == 2 and places.keys() >= {*each}:
                marks[places[each[0]], places[each[1]]] = True
        return marks

    pairable = torch.tensor([each not in structure.unpaired for each in features], dtype=torch.bool)
    allowed = (pairable[:, None] & pairable & ~marked(structure.forbidden)).triu(1)
    first, second = allowed.nonzero().T.to(sample.device)
    chosen = torch.ones(len(first), sample.bags, dtype=torch.bool, device=sample.device)
    if len(first) > count:
        evidence = _pair_evidence(mains, features, sample, recipe)[first, second]
        chosen.fill_(False).scatter_(0, evidence.topk(count, dim=0).indices, True)
    chosen |= marked(structure.kept).to(sample.device)[first, second, None]
    wanted = chosen.any(1)
    pairs = zip(first[wanted].tolist(), second[wanted].tolist(), strict=True)
    return [(features[a], features[b]) for a, b in pairs], chosen[wanted]


def _pair_evidence(
    mains: Start, features: list[int], sample: Sample, recipe: ScreeningRecipe
) -> Tensor:
    """Return [features, features, bags]: standard deviations by which a pair's test beats noise."""
    size = recipe.functions if len(features) <= recipe.many_features else recipe.functions_if_many
    rows = slice(0, min(recipe.most_rows, recipe.most_function_values // (len(features) * size)))
    effects = mains.layout.split(mains.tables.cpu())
    columns = [
        _basis(
            mains.layout.features[feature],
            sample.positions[feature, rows],
            effect.numpy(),
            size,
            recipe.least_slot_share,
        )
        for feature, effect in zip(features, effects, strict=False)
    ]
    basis = torch.cat(columns, dim=1)
    gradient, _ = sample.derivatives(mains.scores[rows, :, None])
    residual = gradient[:, :, 0] * sample.weights[rows, None]
    in_fold = [sample.folds[rows] == fold for fold in range(sample.bags)]
    folds = [(basis[each], residual[each]) for each in in_fold]

    evidence = basis.new_zeros(len(features), len(features), sample.bags)
    block = max(1, PRODUCTS_AT_ONCE // (len(features) * size**2))
    for start in range(0, len(features), block):
        left, right = slice(start * size, (start + block) * size), slice(start * size, None)
        statistic = freedom = basis.new_zeros(())
        for output in range(residual.shape[1]):
            sums, variances = [], []
            for functions, residuals in folds:
                weighted = functions[:, left] * residuals[:, output, None]
                sums.append(weighted.T @ functions[:, right])
                variances.append(weighted.square().T @ functions[:, right].square())
            of_bag, variance = (each.sum(0) - each for each in map(torch.stack, (sums, variances)))
            statistic = statistic + of_bag.square() / (variance + 1e-12)
            freedom = freedom + (variance > 1e-12).float()
        shape = (sample.bags, -1, size, len(features) - start, size)
        excess, freedom = (statistic - freedom).view(shape), freedom.view(shape)
        # A simple interaction shows best in the first functions alone, an intricate one in all.
        tests = [
            excess[:, :, :upto, :, :upto].sum((2, 4))
            / (2 * freedom[:, :, :upto, :, :upto].sum((2, 4)) + 1e-6).sqrt()
            for upto in (1, size)
        ]
        evidence[start : start + block, start:] = torch.maximum(*tests).permute(1, 2, 0)
    return evidence


def _basis(
    feature: Feature, positions: Tensor, effect: Floats, size: int, least_share: float
) -> Tensor:
    """Return [rows, size]: centred orthonormal functions of one feature, simplest first."""
    axis = feature.axis()
    slots = positions.long()
    shares = torch.bincount(slots, minlength=axis.size).cpu().numpy() / len(slots)
    coordinates = np.pad(slot_coordinates(feature, 1), (0, axis.size - axis.ordered))
    by_share = axis.ordered + np.argsort(-shares[axis.ordered :], kind="stable")
    indicators = [
        np.arange(axis.size) == slot for slot in by_share[:size] if shares[slot] > least_share
    ]
    leading_effect = effect[:, np.argmax(shares @ effect**2)]
    candidates = [coordinates, coordinates**2, leading_effect, *indicators]
    candidates += [coordinates**power for power in range(3, size + 1)]

    found = np.zeros((size + 1, axis.size))
    found[0], count = 1.0, 1
    for candidate in candidates:
        remainder = candidate - (found @ (shares * candidate)) @ found
        if count <= size and (norm := np.sqrt(shares @ remainder**2)) > 1e-4:
            found[count], count = remainder / norm, count + 1
    return torch.from_numpy(found[1:].T).to(positions)[slots]
