"""Every tuned constant that shapes a fit, with its reason.

Users' choices are in `options.py`. Limits on input, and sizes that change only speed or memory,
stand beside the code that they govern. To try another value, pass a changed copy:

    quick = replace(RECIPE, gates=replace(RECIPE.gates, warm_up_steps=10))
    train(prepare(frame, options, recipe=quick))

Rates are Adam's. A z is evidence, in standard deviations.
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
    # Rows × outputs that components are chosen on. Any more only sharpen the final tables.
    search_scores: ByDevice = ByDevice(cpu=700_000, cuda=4_000_000)
    # For steps of Adam, whose smooth shapes show in few rows.
    batch_rows: ByDevice = ByDevice(cpu=4096, cuda=65536)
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
    """The soft trees and lattices of the gated fit."""

    # They get few steps, so their rates are high.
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


@dataclass(frozen=True)
class ScreeningRecipe:
    """Which pairs get a gate."""

    # The default number of candidates. A gated step costs in proportion to it.
    pairs_per_feature: int = 3
    fewest_pairs: int = 120
    most_pairs: int = 200
    # Test functions for each feature. The work grows with the square of all of them together, so
    # past `many_features` there are fewer.
    functions: int = 5
    functions_if_many: int = 3
    many_features: int = 100
    # A slot outside the order gets a test function of its own if it has this share of the rows.
    least_slot_share: float = 0.02
    # A feature whose ranks correlate this well with an earlier one's is its twin.
    twin_correlation: float = 0.995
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
    # A monotone pair can only add slope here, so its main effect starts with some to spare.
    monotone_start: float = 0.5
    # Where λ starts, and where it ends: by then it has closed the gates that fit only noise, and
    # few that could have evidence.
    first_penalty: float = 0.2
    last_penalty: float = 1.0
    # λ's factor in a step: slow enough for gates to close in the order of their worth.
    penalty_growth: float = 1.06
    # Steps at a λ that the user gave, for the gates to come to rest.
    settling_steps: int = 100
    # This only stops a fit whose λ, as the user gave it, is out of all reach.
    most_steps: int = 1000
    # Pruning rebuilds the step, so it is looked at now and then, and waits for this share to close.
    prune_every: int = 5
    pruned_at_once: float = 0.05


@dataclass(frozen=True)
class AxisRecipe:
    """The smooth functions of the final fit."""

    # The weights of distance in knots, in rows and in the feature's own unit. In the last, this
    # share of the rows at each end counts as one value, or an outlier would fill the axis.
    distance_blend: tuple[float, float, float] = (0.35, 0.35, 0.3)
    tail: float = 0.005
    # A logit's change across one leaf. Softer trees cannot bend; sharper ones give stairs.
    split_sharpness: float = 1.5
    # The waves in a main effect's leaves. The k-th has the size k to the minus `wave_decay`, which
    # at 2 makes the penalty a cubic smoothing spline's.
    waves: int = 12
    wave_decay: float = 2.0
    # A variance that was estimated, and then passed a bar, is likely too large. A main effect uses
    # these shares of its bends' and its levels', and a pair this share of all its smooth part's.
    trust_in_bends: float = 0.4
    trust_in_levels: float = 0.6
    trust_in_pairs: float = 0.5
    # A pair has few waves along each axis, so they fall more slowly.
    pair_waves: int = 5
    pair_wave_decay: float = 1.5
    # In a product, an axis's first bend and its levels have these sizes beside its trend.
    bend_size: float = 0.7
    level_size: float = 1.4
    # The products that a pair and a joint lattice get. Time grows with the square of all of them.
    pair_functions: int = 30
    joint_functions: int = 200
    # A category with more levels than this is fitted level by level, outside the Hessian.
    many_levels: int = 128


@dataclass(frozen=True)
class EvidenceRecipe:
    """Which components stay, and how sure their tables are."""

    # The rounds of the search. Each offers the components that are not hopeless, and with "a" all
    # of them; "A" also weighs everything even if nothing new came in. "s" offers sharp detail, and
    # "g" grain, which comes late so that it does not stand in for a step.
    plan_for_mains: str = "ass"
    plan_for_pairs: str = "assgsg"
    # How many false main effects and pairs noise may let in, on average. Each so many components
    # that are found add as much again.
    false_mains: float = 0.4
    false_pairs: float = 0.3
    mains_per_allowance: int = 6
    pairs_per_allowance: int = 4
    # Where found features outnumber the rest by more than this, the allowance grows in proportion.
    usual_odds: float = 0.3
    # However few the candidates, less than this is no evidence.
    lowest_bar: float = 1.8
    lowest_pair_bar: float = 2.0
    # A later twin gets a z of about 2 just by making up for the earlier one's shrinkage.
    twin_bar: float = 3.5
    # With many rows a trifle has evidence. A pair must also gain this share of what the model
    # explains, or of what it leaves, whichever is less.
    least_worth: float = 1e-3
    # A component grows to its full size over this much z past the bar. Leaving out 2% of the rows
    # moves a z by about 0.15, so no component can jump into a model.
    fade_in: float = 0.7
    # A candidate's z is an estimate, so one this far under its bar gets a trial too.
    benefit_of_doubt: float = 0.2
    # A candidate this far under its bar is tried again only in a round that offers all.
    hopeless: float = 1.0
    # A round with nothing new still weighs everything if the noise has fallen to this share.
    quieter: float = 0.7
    # Main effects and pairs let in at once. Many of them stand in for each other, and leave again.
    admitted: tuple[int, int] = (100, 25)
    # In the whole fit of one output. Its matrices then take 40 MB each.
    most_functions: int = 2200
    # Turns through all blocks in a round, and steps on a block's variances in a turn. Both go on
    # from where the last round stopped.
    sweeps: int = 2
    steps: int = 5
    # Among many classes, most functions have a prior variance far below that with which the rows
    # measure them. One with less than this share of it could explain no more than that share of
    # another block's effect, and is left out when others are weighed. A candidate's z only decides
    # whether it gets a trial, so it can be rougher. Both move a z by about 0.03.
    faint_in_turns: float = 0.03
    faint_for_candidates: float = 0.15
    # The prior against a variance of 0, as a share of one degree of freedom.
    lift: float = 0.15
    # Steps on the coefficients in a round, and at the end. A fit far from its minimum takes more.
    newton_steps: int = 6
    final_newton_steps: int = 30
    # Turns that categories with many levels take with the rest, each time.
    level_turns: int = 4
    # A component that its direction shrinks below this share of its size is weighed again.
    flattened: float = 0.5
    # For intervals, the factor on the estimated variances.
    widening: float = 4.0


@dataclass(frozen=True)
class DetailRecipe:
    """Steps, kinks, spikes, corners and grain, and slack for monotone pairs."""

    # How many false steps, kinks and spikes noise may let in, on average, and as many corners.
    false_details: float = 0.05
    # n overlapping shapes count as n to this power of separate tests.
    overlap: float = 0.85
    # Detail on fewer rows than this would describe outliers.
    fewest_rows: float = 4.5
    # Kinks are tried at about this many knots: a few knots to either side is the same kink.
    kink_places: int = 32
    # Proposals for one component in a round. Later ones rest on too many guesses.
    most_in_a_round: int = 6
    # The factor by which a curve's bends are damped, to see a step that they would hide.
    stiffening: float = 100.0
    # The evidence that grain needs, and that a component needs to be offered any.
    grain_z: float = 3.5
    least_z_for_grain: float = 4.0
    # The share of an axis over which grain forgets its value, and its number of functions.
    grain_reach: float = 0.1
    pair_grain_reach: float = 0.5
    grain_functions: int = 80
    pair_grain_functions: int = 200
    # A pair is offered slack if the directions move it by this much log-likelihood. Its variance
    # is `slack` times that move's. It stays if it wins back this share of what the directions cost,
    # which it cannot where the rows defy them.
    least_strain: float = 3.0
    slack: float = 4.0
    least_relief: float = 0.4
    slack_functions: int = 150


@dataclass(frozen=True)
class Recipe:
    slots: SlotRecipe = SlotRecipe()
    engine: EngineRecipe = EngineRecipe()
    own_loss: OwnLossRecipe = OwnLossRecipe()
    shapes: ShapeRecipe = ShapeRecipe()
    screening: ScreeningRecipe = ScreeningRecipe()
    gates: GateRecipe = GateRecipe()
    axes: AxisRecipe = AxisRecipe()
    evidence: EvidenceRecipe = EvidenceRecipe()
    detail: DetailRecipe = DetailRecipe()


RECIPE = Recipe()
