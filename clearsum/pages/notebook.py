"""What a model and an explanation show in a notebook."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clearsum.explanation import Explanation
from clearsum.model import Model
from clearsum.pages.rendering import make_environment
from clearsum.pages.report import model_facts
from clearsum.pictures.waterfall import draw_waterfall
from clearsum.slots import spell_value

COMPONENTS_SHOWN, ROWS_SHOWN = 6, 3


def show_model(model: Model) -> str:
    template = make_environment().get_template("notebook_model.html")
    return template.render(model_facts(model, COMPONENTS_SHOWN))


def show_explanation(explanation: Explanation) -> str:
    template = make_environment().get_template("notebook_explanation.html")
    return template.render(rows=list(_first_rows(explanation)), count=len(explanation))


def _first_rows(explanation: Explanation) -> Iterator[dict[str, Any]]:
    metadata = explanation._explainer.metadata
    for row in range(min(len(explanation), ROWS_SHOWN)):
        output = int(np.argmax(explanation.score[row]))
        values = {
            feature.name: spell_value(feature, value)
            for feature, value in zip(metadata.features, explanation._values[row], strict=True)
        }
        offset = None if explanation.offset is None else explanation.offset[row]
        intercept, terms = explanation._explainer.intercept, explanation._terms[row]
        probability = explanation.probability
        yield {
            "prediction": explanation.prediction[row].item(),
            "labels": metadata.labels,
            "probability": None if probability is None else np.max(probability[row]),
            "reasons": explanation.reasons[row],
            "flags": explanation.flags[row],
            "waterfall": draw_waterfall(
                metadata, values, intercept[output], offset, terms[:, output].tolist()
            ),
        }
