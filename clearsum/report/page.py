"""The report on a model, for a validator."""

from pathlib import Path

from clearsum.display import evidence, history
from clearsum.display.overviews import draw_path
from clearsum.display.rendering import make_environment
from clearsum.display.summary import model_facts
from clearsum.display.wording import TITLES
from clearsum.format.figures import check_figures
from clearsum.format.proof import prove
from clearsum.model import Model
from clearsum.report.comparisons import draw_comparison
from clearsum.review.drift import FEWEST_ROWS, LARGE, MODERATE
from clearsum.review.evaluation import Evaluation
from clearsum.version import VERSION


def make_report(model: Model, evaluation: Evaluation | None = None, data_name: str = "") -> str:
    return (
        make_environment(Path(__file__).parent / "templates")
        .get_template("report.html")
        .render(
            **model_facts(model.file, model.name),
            path=draw_path(model.metadata) if model.metadata.training.path else None,
            history=history,
            format_version=model.file.format_version,
            evidence=evidence,
            checks=[*prove(model.file), check_figures(model.file)],
            evaluation=evaluation,
            data_name=data_name,
            draw_comparison=draw_comparison,
            metric_titles=TITLES,
            drift_limits=(FEWEST_ROWS, MODERATE, LARGE),
            version=VERSION,
        )
    )
