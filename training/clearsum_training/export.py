"""Write a trained model to its file, but only once ONNX Runtime reproduces the trainer."""

from pathlib import Path

import numpy as np

from clearsum.additive import AdditiveModel
from clearsum.arrays import Floats
from clearsum.data.writing import replacing
from clearsum.features import Feature, NumericFeature
from clearsum.format.model_file import parse, serialize
from clearsum.session import Session
from clearsum_training.training import TrainedModel

TOLERANCE = 1e-12
PROBE_ROWS = 2048


class ExportError(RuntimeError):
    """The exported graph disagrees with the trainer. This is a fault in Clearsum or its runtime."""


def export(trained: TrainedModel, path: Path) -> None:
    file = parse(serialize(trained.model, trained.metadata))
    _check(trained.model, Session(file.content), [each.name for each in file.metadata.components])
    with replacing(path) as temporary:
        temporary.write_bytes(file.content)


def probe_rows(features: tuple[Feature, ...]) -> Floats:
    """Return rows in which every feature takes each of its awkward values, in random company."""
    random = np.random.default_rng(0)
    columns = [np.resize(_awkward_values(feature), PROBE_ROWS) for feature in features]
    return random.permuted(np.column_stack(columns), axis=0)


def _awkward_values(feature: Feature) -> Floats:
    values = feature.axis().slot_values()
    if not isinstance(feature, NumericFeature):
        return values
    knots = np.array(feature.knots)
    exact = values[:-1][values[:-1] != 0]  # The neighbours of 0 are subnormal.
    neighbours = [np.nextafter(exact, side) for side in (-np.inf, np.inf)]
    beyond = [knots[0] - np.ptp(knots) - 1, knots[-1] + np.ptp(knots) + 1]
    outside_order = np.repeat(values[len(knots) :], len(knots) // 8 + 1)
    return np.concatenate(
        [values, *neighbours, knots[:-1] + np.diff(knots) / 3, beyond, outside_order]
    )


def _check(model: AdditiveModel, session: Session, names: list[str]) -> None:
    rows = probe_rows(model.features)
    expected = model.contributions(rows)
    contributions, score = np.empty_like(expected), np.empty_like(expected[:, 0])
    session.run(rows, {"contributions": contributions, "score": score})

    allowed = TOLERANCE * max(np.abs(expected).max(), np.abs(model.intercept).max())
    errors = dict(zip(names, np.abs(contributions - expected).max(axis=(0, 2)), strict=True))
    errors["the score"] = np.abs(score - model.intercept - expected.sum(axis=1)).max()
    for name, error in errors.items():
        if not error <= allowed:
            raise ExportError(f"ONNX Runtime differs from the trainer by {error:g} in {name}")
