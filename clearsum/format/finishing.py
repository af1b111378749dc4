"""The one path from tables to a model file: centre, describe, serialise and prove.

Whatever makes a model goes through `finish`. So every figure in a file that follows from its
tables was worked out from those very tables, and no file is made that breaks a promise.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.baseline import UNKNOWN, Baseline, Bins, make_baseline
from clearsum.core.centring import centre
from clearsum.core.formula import JOINER, Component, Formula, Hierarchy, coarse_shares, read_table
from clearsum.core.policy import Policy
from clearsum.core.tasks import LINKS, Label, Task
from clearsum.format.card import Card
from clearsum.format.figures import digest_tables
from clearsum.format.history import Hold, Step
from clearsum.format.metadata import ComponentInfo, Evidence, Metadata, StandIn, TrainingSummary
from clearsum.format.model_file import ModelFile, parse, serialize
from clearsum.format.proof import prove
from clearsum.format.stand_ins import find_stand_ins
from clearsum.scoring.encoding import UnseenPolicy
from clearsum.scoring.offset import Offset

# Rows beyond this add nothing to the importances, the stand-ins or the baseline for drift.
DESCRIBED_ROWS = 50_000
# A standard error is itself an estimate, so more digits would only lengthen the file.
STANDARD_ERROR_DIGITS = 4


class BrokenPromiseError(RuntimeError):
    """The tables fail the proof. The message gives a counter-example."""


@dataclass(frozen=True)
class Population:
    """The rows that a model is centred on and described by.

    shares: for each feature, the share of all rows' weight on each of its slots
    values: [rows, features], encoded
    weights, offsets: [rows], with offsets on the score's scale
    """

    shares: Sequence[Floats]
    values: Floats
    weights: Floats
    offsets: Floats

    def sample(self) -> "Population":
        rows = np.random.default_rng(0).permutation(len(self.values))[:DESCRIBED_ROWS]
        return Population(self.shares, self.values[rows], self.weights[rows], self.offsets[rows])


@dataclass(frozen=True)
class Recollection:
    """What an earlier file says of the population, for a model that is made with no rows at hand.

    shares, bins: for each feature, as in `Population`, and its baseline for drift
    importances: of the components that are as they were in that file
    """

    shares: Sequence[Floats]
    bins: Sequence[Bins]
    importances: Mapping[Component, float]


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What a model's maker says of it: all of `Metadata` that its tables cannot tell.

    The mappings are keyed by the draft's components, and may be empty.

    standard_errors: for each main effect, [slots, outputs]: those of its table once it is centred,
        on the score's scale
    evidence: why each component is in the model
    stand_ins: if None, they are looked for among the population's features
    """

    task: Task
    task_parameter: float | None
    hierarchy: Hierarchy
    target: str
    labels: tuple[Label, ...]
    offsets: tuple[Offset, ...]
    unseen: UnseenPolicy
    policy: Policy
    standard_errors: Mapping[Component, Floats]
    evidence: Mapping[Component, Evidence]
    training: TrainingSummary
    stand_ins: Mapping[Component, tuple[StandIn, ...] | None] | None = None
    history: tuple[Step, ...] = ()
    holds: tuple[Hold, ...] = ()
    card: Card | None = None


def finish(
    draft: Formula, population: Population | Recollection, declaration: Declaration
) -> ModelFile:
    """`draft` need not be centred, and may have features that no component uses."""
    centred = centre(draft, population.shares)
    return seal(_without_unused_features(centred), _describe(centred, population, declaration))


def seal(formula: Formula, metadata: Metadata) -> ModelFile:
    """Tie the figures to the tables that they describe, and prove the file."""
    digest = {"tables_sha256": digest_tables(formula)}
    file = parse(serialize(formula, metadata.model_copy(update=digest)))
    # With the maker's own tables, the proof also shows that ONNX Runtime reproduces them.
    for check in prove(replace(file, formula=formula)):
        if check.failure:
            raise BrokenPromiseError(
                f"the model was not written; {check.claim} fails: {check.failure}"
            )
    return file


def describe_components(centred: Formula, population: Population) -> tuple[ComponentInfo, ...]:
    described = []
    for component, table in zip(centred.components, centred.tables, strict=True):
        contributions = read_table(table, centred.axes(component), population.values[:, component])
        importance = np.average(np.abs(contributions).mean(axis=1), weights=population.weights)
        names = tuple(centred.features[feature].name for feature in component)
        described.append(
            ComponentInfo(name=JOINER.join(names), features=names, importance=importance)
        )
    return tuple(described)


def _recall_components(centred: Formula, known: Recollection) -> Iterator[ComponentInfo]:
    """A changed table's importance comes from the shares, as if features were independent."""
    for component, table in zip(centred.components, centred.tables, strict=True):
        sizes = np.abs(table).mean(axis=-1)
        for each in component:
            shares = coarse_shares(centred.features[each], len(component), known.shares[each])
            sizes = np.tensordot(shares, sizes, 1)
        names = tuple(centred.features[feature].name for feature in component)
        importance = known.importances.get(component, float(sizes))
        yield ComponentInfo(name=JOINER.join(names), features=names, importance=importance)


def _describe(
    centred: Formula, population: Population | Recollection, declaration: Declaration
) -> Metadata:
    used = centred.used_features
    features = tuple(centred.features[each] for each in used)
    declared = vars(declaration).copy()
    standard_errors, evidence = declared.pop("standard_errors"), declared.pop("evidence")
    stand_ins = declared.pop("stand_ins")
    if isinstance(population, Population):
        rows = population.sample()
        scores = centred.scores(rows.values) + rows.offsets[:, None]
        described = describe_components(centred, rows)
        baseline = make_baseline(features, rows.values[:, used], scores)
        stand_ins = find_stand_ins(centred, rows.values) if stand_ins is None else stand_ins
    else:
        described = tuple(_recall_components(centred, population))
        bins = tuple(population.bins[each] for each in used)
        baseline = Baseline(features=bins, scores=(UNKNOWN,) * len(centred.intercept))
    components = [
        info.model_copy(
            update={"evidence": evidence.get(component), "stand_ins": stand_ins.get(component)}
        )
        for component, info in zip(centred.components, described, strict=True)
    ]
    return Metadata(
        **declared,
        link=LINKS[declaration.task],
        features=features,
        shares={centred.features[each].name: tuple(population.shares[each]) for each in used},
        standard_errors={
            centred.features[feature].name: _rounded(errors)
            for (feature,), errors in sorted(standard_errors.items())
        },
        components=tuple(components),
        baseline=baseline,
    )


def _rounded(errors: Floats) -> tuple[float, ...]:
    return tuple(float(f"{each:.{STANDARD_ERROR_DIGITS}g}") for each in errors.ravel())


def _without_unused_features(formula: Formula) -> Formula:
    used = formula.used_features
    return replace(
        formula,
        features=tuple(formula.features[feature] for feature in used),
        components=tuple(tuple(map(used.index, component)) for component in formula.components),
    )
