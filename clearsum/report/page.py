"""The report on a model, for a validator."""

from clearsum.display import evidence
from clearsum.display.effects import Effects
from clearsum.display.numerals import aligned
from clearsum.display.overviews import (
    importance_charts,
    importance_name,
    path_chart,
    ranked_components,
)
from clearsum.display.purpose import describe_legend
from clearsum.display.wording import describe_held_out
from clearsum.format.figures import check_figures
from clearsum.format.proof import prove
from clearsum.model import Model
from clearsum.report.accuracy import accuracy_parts
from clearsum.report.card import card_tables
from clearsum.report.document import capital, render
from clearsum.report.groups import group_parts
from clearsum.report.summary import summarise
from clearsum.review.evaluation import Evaluation


def make_report(
    model: Model,
    evaluation: Evaluation | None = None,
    data_name: str = "",
    script_address: str | None = None,
) -> str:
    file, metadata = model.file, model.metadata
    effects, ranked = Effects(file), ranked_components(metadata)
    checks = [*prove(file), check_figures(file)]
    path = [path_chart(file)] if metadata.training.path else []
    return render(
        "report.html",
        script_address,
        model=model,
        metadata=metadata,
        summary=summarise(file, checks, evaluation, data_name),
        checks=checks,
        steps=[each.model_dump() for each in metadata.history],
        overviews=[*importance_charts(metadata), *path],
        ranked=[info.model_dump() for _, info in ranked],
        importance_title=capital(importance_name(metadata)),
        importances=aligned(abs(effects.units.factor) * info.importance for _, info in ranked),
        evidence=evidence,
        legend=describe_legend(metadata),
        components=[effects.charts(place) for place, _ in ranked],
        card=card_tables(file) if metadata.card else None,
        evaluation=evaluation,
        data_name=data_name,
        on_data=list(accuracy_parts(evaluation, metadata)) if evaluation else [],
        on_groups=list(group_parts(evaluation, metadata)) if evaluation else [],
        held_out=describe_held_out(metadata.training.model_dump()),
    )
