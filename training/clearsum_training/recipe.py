"""Every tuned constant that shapes a fit, with its reason.

Users' choices are in `options.py`. Limits on input, and sizes that change only speed or memory,
stand beside the code that they govern. To try another value, pass a changed copy:

    quick = replace(RECIPE, gates=replace(RECIPE.gates, warm_up_steps=10))
    train(prepare(frame, options, recipe=quick))

Rates are Adam's. A tolerance is a share of the out-of-bag loss.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class ByDevice:
    """A GPU needs more rows than a CPU to be kept busy."""

    cpu: int
    cuda: int

    def on(self, device_type: str) -> int:
        return self.cpu if device_type == "cpu" else self.cuda


@dataclass(frozen=True)
class Effort:
    """How long detail is fitted. It goes through `batch_sizes` ever larger sizes of batch. Each
    ends after `steps`, or once `patience` steps have gained less than `tolerance`."""

    steps: int
    patience: int
    tolerance: float
    batch_sizes: int = 2


@dataclass(frozen=True)
class SlotRecipe:
    """How many knots and levels a feature gets."""

    # Enough to place a step within half a percent of the rows.
    most_knots: int = 257
    # A small table gets a knot for each few rows, but never so few that a curve looks angular.
    rows_per_knot: int = 8
    fewest_knots: int = 33
    # A pair's cells are the product of its axes, so these keep it to about a thousand.
    most_pair_knots: int = 33
    most_pair_levels: int = 32
    # For the same reason: slots along each axis of a joint lattice of three features, and of four.
    joint_slots: tuple[int, int] = (11, 7)
    # A sample of this size places quantiles well enough.
    rows_for_knots: int = 250_000


@dataclass(frozen=True)
class EngineRecipe:
    """What all stages share."""

    # One row in this many gives the reported metric: enough to judge by, and little to lose.
    hold_out_every: int = 8
    # For steps of Adam, whose smooth shapes show in few rows.
    batch_rows: ByDevice = ByDevice(cpu=4096, cuda=65536)
    # Enough to follow the out-of-bag loss by, where reading all rows would cost more than a step.
    monitored_rows: int = 16384
    # Adam's β₁, as usual. Its β₂ is shorter than usual, since a stage has only hundreds of steps.
    momentum: float = 0.9
    moment_decay: float = 0.99


@dataclass(frozen=True)
class OwnLossRecipe:
    """How the curvature of a user's loss, or of the pinball loss, is estimated."""

    # The gradient's change is taken over this share of the mean error, which spans a kink.
    secant_width: float = 0.25
    # A kink gives most rows no curvature, so each gets this share of the mean.
    shared_curvature: float = 0.3


@dataclass(frozen=True)
class ShapeRecipe:
    """Soft trees and lattices."""

    # Shapes only give detail its start, so they get few steps, at high rates.
    steps: int = 60
    monitor_every: int = 10
    patience: int = 20
    tolerance: float = 1e-3
    routing_rate: float = 0.2
    # Divided by the root of the number of components, which all move the score at once.
    leaf_rate: float = 0.3
    # The root's first split spans its feature's range, so that every leaf starts with a gradient.
    root_slope: float = 4.0
    # Along each monotone axis: enough for an S-shape, and 256 vertices at the most in a joint one.
    lattice_vertices: int = 4
    # Calibration moves the vertices to where the curve bends, to a sixteenth of the rows.
    calibration_pieces: int = 16
    vertex_rate: float = 0.15
    # Slower than the vertices, since each of its moves changes what they mean.
    calibration_rate: float = 0.05
    scale_rate: float = 0.15
    # Before the softplus. A lattice starts nearly flat, as a tree does with leaves of 0.
    first_scale: float = -2.5
    # Detail restores the part of the shapes that the data supports, and leaves out their noise.
    share_kept: float = 0.6


@dataclass(frozen=True)
class ScreeningRecipe:
    """Which pairs get a gate."""

    # The default number of candidates. A gated step costs in proportion to it.
    pairs_per_feature: int = 3
    fewest_pairs: int = 48
    most_pairs: int = 200
    # Test functions for each feature. The work grows with the square of all of them together, so
    # past `many_features` there are fewer.
    functions: int = 5
    functions_if_many: int = 3
    many_features: int = 100
    # A slot outside the order gets a test function of its own if it has this share of the rows.
    least_slot_share: float = 0.02
    # A pair worth keeping shows in this many rows. The second bound holds memory to 128 MB.
    most_rows: int = 100_000
    most_function_values: int = 2**25


@dataclass(frozen=True)
class GateRecipe:
    """GRAND-SLAMIN's gated fit. Penalties are in units of log-likelihood."""

    # Selection needs to know that a pair matters, not its exact shape.
    pair_knots: int = 11
    # Pairs start from zero, so they first get some steps in which no gate moves.
    warm_up_steps: int = 30
    # A gate crosses its whole width in about 20 steps, and forgets quickly, as λ keeps changing.
    rate: float = 0.05
    moment_decay: float = 0.9
    # The intercept starts at its best value, and only has to follow the components.
    intercept_rate: float = 0.01
    # Without a price on a component's size, its gate could shrink at no cost while its leaves grew.
    # The start is exempt, or main effects would save by spreading themselves over their pairs.
    leaf_decay: float = 3.0
    output_decay: float = 0.03
    # A monotone pair can only add slope, so its main effect starts with some to spare.
    monotone_start: float = 0.5
    # Where λ starts, from where it has begun to close the gates that only fit noise, and by when
    # it has closed them.
    first_penalty: float = 0.2
    monitored_penalty: float = 3
    noise_penalty: float = 15
    # λ's factor in a step: slow enough for gates to close in the order of their worth.
    penalty_growth: float = 1.04
    # Once the loss is this much past its best, λ rises faster, just to rank the remaining gates.
    final_loss: float = 1.03
    final_growth: float = 1.08
    # Steps at a λ that the user gave, for the gates to come to rest.
    settling_steps: int = 100
    # By then λ has grown 1e17 times, so this only stops a fit whose gates cannot close.
    most_steps: int = 1000
    # Pruning rebuilds the step, so it is looked at now and then, and waits for this share to close.
    prune_every: int = 5
    pruned_at_once: float = 0.05


@dataclass(frozen=True)
class SizingRecipe:
    """How many components are kept."""

    # From one size tried to the next. Closer sizes differ only by chance.
    growth: float = 1.5
    # Each size goes on from the one before. The first in the running gets longer, or the larger
    # ones would win just by having had more steps.
    quick_effort: Effort = Effort(steps=30, patience=6, tolerance=5e-4)
    thorough_effort: Effort = Effort(steps=100, patience=10, tolerance=1e-3)
    # Shrinking what is carried over leaves the new components something to explain.
    carried_share: float = 0.9
    # One size that gains nothing may be chance, so the search ends after this many.
    fruitless_sizes: int = 2
    # A model of twice the size must gain this share of the loss that remains, or of the loss that
    # the model explains if that is less.
    price_of_doubling: float = 0.013
    # On a small table losses differ by chance, so it must also gain this share over the rows.
    noise_of_doubling: float = 2.5


@dataclass(frozen=True)
class PriorRecipe:
    """Factors on a basis function's evidence. Where there are more to pick from, each needs more:
    hats at finer scales, single levels, and everything in pairs."""

    hat_decay: float = 0.85
    pair_hat_decay: float = 0.75
    slot: float = 0.8
    pair: float = 0.8
    # Pairs have ramps at this many coarse scales, and steps; more would cost time and add nothing.
    pair_ramp_scales: int = 4


@dataclass(frozen=True)
class DetailRecipe:
    """Boosting along hats, ramps and single slots."""

    priors: PriorRecipe = PriorRecipe()
    # The main effects are first fitted only to give screening its residuals.
    first_effort: Effort = Effort(steps=60, patience=10, tolerance=1e-3)
    final_effort: Effort = Effort(steps=400, patience=15, tolerance=2e-4, batch_sizes=3)
    # Added to every curvature, so that a region with one class only gets a finite value.
    ridge: float = 2.0
    # The share of the line search's step that is taken, as in any boosting.
    shrinkage: float = 0.25
    # Across batches, momentum also averages out their noise.
    momentum_on_all_rows: float = 0.5
    momentum_across_batches: float = 0.85
    # Curvature changes slowly, and across batches the loss needs a read of its own.
    curvature_every: int = 10
    monitor_every: int = 5
    # Rows × outputs. Where outcomes are rare, detail gains too little to show in fewer.
    monitored_scores: int = 65536
    # Coarse effects show in few rows, so batches start small and grow when they stop yielding.
    first_batch_rows: ByDevice = ByDevice(cpu=12_000, cuda=100_000)
    batch_growth: int = 3
    # Batches before the last stop at this many times the tolerance: a larger one will do better.
    early_tolerance_factor: float = 5


@dataclass(frozen=True)
class Recipe:
    slots: SlotRecipe = SlotRecipe()
    engine: EngineRecipe = EngineRecipe()
    own_loss: OwnLossRecipe = OwnLossRecipe()
    shapes: ShapeRecipe = ShapeRecipe()
    screening: ScreeningRecipe = ScreeningRecipe()
    gates: GateRecipe = GateRecipe()
    sizing: SizingRecipe = SizingRecipe()
    detail: DetailRecipe = DetailRecipe()


RECIPE = Recipe()
