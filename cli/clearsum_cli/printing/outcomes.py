"""What `audit outcomes` says that it did."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from clearsum.errors import PROBLEMS_SHOWN, quote
from clearsum_cli.printing.summary import count

if TYPE_CHECKING:
    from clearsum_service.audit.outcomes.intake import OutcomeReport

CAUSES = {
    "unknown": "no decision matches",
    "purged": "the decision was purged",
    "ambiguous": "several decisions match; pass --several latest or --several all",
}


def outcome_lines(report: "OutcomeReport") -> Iterator[str]:
    new = report.recorded - report.corrected - report.withdrawn
    yield (
        f"Recorded {count(report.recorded, 'outcome')}: {new:,} new, {report.corrected:,} "
        f"corrected, {report.withdrawn:,} withdrawn"
    )
    if report.unchanged:
        yield f"Unchanged: {count(report.unchanged, 'decision')}, for which the log says the same"
    if report.blank:
        yield f"Skipped {count(report.blank, 'row')} with no outcome"
    for why, cause in CAUSES.items():
        if number := getattr(report, why):
            yield f"Skipped {count(number, 'row')} where {cause}"
            shown = [each for each in report.unmatched if each.why == why][:PROBLEMS_SHOWN]
            for each in shown:
                kind = "reference" if each.decision_id is None else "id"
                text = each.decision_id or each.reference or ""
                yield f"  row {each.record + 1}: {kind} {quote(text)}"
            if number > len(shown):
                yield "  ... and more, which --json lists"
    by_id = any(each.decision_id and each.why == "unknown" for each in report.unmatched)
    if by_id and not (report.recorded or report.unchanged or report.blank):
        yield "If these are your own ids, and not the service's, name their column reference"
