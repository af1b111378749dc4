"""The columns that a flat export of the decision log has beside the inputs and the outcome.

The service writes them, and training and evaluation must know them: they describe the decision,
so a model that learned from them would learn from its parent's answer.
"""

from collections.abc import Collection

DECISION_ID = "decision:id"
DECISION_TIME = "decision:time"
DECISION_PREDICTION = "decision:prediction"
DECISION_SCORE = "decision:score"
# A JSON list of the inputs that no model read for this row, whose empty cells mean "not known".
DECISION_UNREAD = "decision:unread"
PREFIXES = ("decision:", "outcome:", "shadow:")
DECLINED_NOTE = (
    "declined applicants have no outcome, so the rows of the decision log that have one may not "
    "stand for everyone who applies"
)


def log_columns(names: Collection[str]) -> list[str]:
    """Return those of `names` that an export added, or none if they are not an export's."""
    if DECISION_ID not in names:
        return []
    return [name for name in names if name.startswith(PREFIXES)]
