"""The one path from tables to a model file: centre, describe, serialise and prove.

Whatever makes a model goes through `finish`. So every figure in a file that follows from its
tables was worked out from those very tables, and no file is made that breaks a promise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clearsum.arrays import Floats
from clearsum.core.baseline import make_baseline
from clearsum.core.centring import centre
from clearsum.core.formula import JOINER, Component, Formula, Hierarchy, read_table
from clearsum.core.policy import Policy
from clearsum.core.tasks import LINKS, Label, Task
from clearsum.format.metadata import ComponentInfo, Evidence, Metadata, TrainingSummary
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


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What a model's maker says of it: all of `Metadata` that its tables cannot tell.

    Both mappings are keyed by the draft's components, and may be empty.

    standard_errors: for each main effect, [slots, outputs]: those of its table once it is centred,
        on the score's scale
    evidence: why each component is in the model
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


def finish(draft: Formula, population: Population, declaration: Declaration) -> ModelFile:
    """`draft` need not be centred, and may have features that no component uses."""
    centred = centre(draft, population.shares)
    metadata = _describe(centred, population.sample(), declaration)
    formula = _without_unused_features(centred)
    file = parse(serialize(formula, metadata))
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


def _describe(centred: Formula, population: Population, declaration: Declaration) -> Metadata:
    used = centred.used_features
    features = tuple(centred.features[each] for each in used)
    scores = centred.scores(population.values) + population.offsets[:, None]
    declared = vars(declaration).copy()
    standard_errors, evidence = declared.pop("standard_errors"), declared.pop("evidence")
    stand_ins = find_stand_ins(centred, population.values)
    components = [
        info.model_copy(
            update={"evidence": evidence.get(component), "stand_ins": stand_ins.get(component)}
        )
        for component, info in zip(
            centred.components, describe_components(centred, population), strict=True
        )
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
        baseline=make_baseline(features, population.values[:, used], scores),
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
