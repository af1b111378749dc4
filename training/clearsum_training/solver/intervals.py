"""Standard errors of the main effects, as they stand in the model's file once it is centred.

They come from the posterior covariance, which counts both the rows' noise and the bias that
smoothing may cause. Such intervals cover the truth on average along a curve, though not at each
point (Nychka, Bayesian Confidence Intervals for Smoothing Splines, 1988).
"""

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.formula import Component, read_table
from clearsum_training.shapes.axes import Axes
from clearsum_training.solver.blocks import Block
from clearsum_training.solver.matrices import covariance_of, precision_root
from clearsum_training.solver.penalised_fit import INTERCEPT_VARIANCE, PenalisedFit


def standard_errors(fit: PenalisedFit, axes: Axes, widening: float) -> dict[Component, Floats]:
    """Return [slots, outputs] for each main effect.

    The prior variances were themselves estimated, so they count here as `widening` times larger.
    """
    fit.measure_noise_ratios()
    priors = [np.array([INTERCEPT_VARIANCE]), *(widening * block.variances for block in fit.blocks)]
    root = precision_root(fit.hessian, np.concatenate(priors))
    covariance = covariance_of(root).cpu().numpy()
    variances: dict[Component, Floats] = {
        each.component: each.variances() for each in fit.many_levels
    }
    for main in (block for block in fit.blocks if len(block.component) == 1):
        (feature,) = main.component
        own = [
            (_share_of_main_effect(block, feature, axes), np.arange(span.start, span.stop))
            for block, span in zip(fit.blocks, fit.spans, strict=True)
            if feature in block.component
        ]
        functions, columns = (np.concatenate(each, axis=-1) for each in zip(*own, strict=True))
        spread = functions @ covariance[:, columns[:, None], columns]
        variances[main.component] = main.noise_ratio * (spread * functions).sum(axis=2).T
    return {component: np.sqrt(_across_classes(each)) for component, each in variances.items()}


def _share_of_main_effect(block: Block, feature: int, axes: Axes) -> Floats:
    """Return what each of a block's functions adds to a feature's centred main effect."""
    functions, own = block.functions, axes.features[feature]
    if len(block.component) == 2:
        other = 1 - block.component.index(feature)
        shape = [axes.features[each].axis(2).size for each in block.component]
        shares = axes(block.component[other], 2).shares
        average = np.tensordot(shares, functions.reshape(*shape, -1), (0, other))
        functions = read_table(average, [own.axis(2)], own.axis().slot_values()[:, None])
    return np.asarray(functions - axes.shares[feature] @ functions)


def _across_classes(variances: Floats) -> Floats:
    """Centring also subtracts the classes' mean from each."""
    variances, classes = variances.clip(0), variances.shape[1]
    if classes == 1:
        return variances
    return np.asarray(variances * (1 - 2 / classes) + variances.mean(1, keepdims=True) / classes)
