"""Decide which way the score is bad for the applicant, which is what reasons are reasons for."""

import re
from typing import Literal

from clearsum.cells.levels import read_level
from clearsum.cells.text import NameMatcher
from clearsum.core.tasks import Label
from clearsum.errors import ClearsumError, quote
from clearsum_training.prepare.target import Target

Adverse = Literal["higher", "lower"]

BAD, GOOD = -1, 1
# Whole words, in text that is in lower case with single spaces. Words that are good in one trade
# and bad in another, such as "positive" and "high", are in neither list.
BAD_WORDS = re.compile(
    r"\b(bad|poor|default(s|ed|er|ing)?|delinquen(t|cy)|arrears|late|overdue|past due|unpaid"
    r"|(charged?|written|write) ?off|bankrupt(cy)?|insolvent|fraud(ulent|ster)?|risky|high risk"
    r"|declined?|den(y|ied)|reject(ed)?|refused?|ineligible|unsafe|fail(ed|ure)?|loss|lost"
    r"|churn(ed|er)?|lapsed?|attrit(ed|ion)|spam|malignant|died|dead|deceased)\b"
)
GOOD_WORDS = re.compile(
    r"\b(good|(re)?paid|performing|creditworthy|solvent|legit(imate)?|genuine|safe|low risk"
    r"|approved?|accept(ed)?|granted|eligible|pass(ed)?|success(ful)?|retained|renewed|stayed"
    r"|benign|healthy|survived|alive)\b"
)
# At the end of what comes before such a word, as in "not fully paid".
NEGATION = re.compile(r"(\b(no|not|non|never|without|low|unlikely)|n t) (\w+ )?$")
# All that comes after one, as in "fraud-free" and "Approved: No".
LATE_NEGATIONS = (" free", " no", " false")
# The labels that mean "yes" to the question in a target's name.
AFFIRMATIVE = NameMatcher(["1", "yes", "y", "t"])


def choose_adverse(stated: str | None, name: str, target: Target, notes: list[str]) -> Adverse:
    """`stated` is a direction or a label, and `name` is the target's."""
    if target.task == "multiclass" and stated not in (None, "higher"):
        raise ClearsumError(
            "a multiclass model has no adverse direction; it explains its prediction"
        )
    if stated is not None:
        return _as_direction(stated, target)
    if target.task != "binary":
        return "higher"

    negative, positive = map(_verdict, target.labels)
    if negative == positive and _verdict(name) == GOOD and _is_yes(target.labels[1]):
        notes.append(
            f"reasons will be for {quote(name)} being {quote(target.labels[1])}; if that is the "
            f"good outcome, set the option adverse to {quote(target.labels[0])}"
        )
    return "lower" if positive > negative else "higher"


def _as_direction(stated: str, target: Target) -> Adverse:
    # A label that is spelled as a direction gives way to it.
    directions: dict[str, Adverse] = {"higher": "higher", "lower": "lower"}
    spellings = (read_level(each) or "" for each in target.labels)
    meanings = dict(zip(spellings, reversed(directions.values()), strict=False)) | directions
    if found := NameMatcher(list(meanings)).candidates(stated):
        return meanings[found[0]]
    choices = ", ".join(map(quote, meanings))
    raise ClearsumError(f"option adverse: {quote(stated)} is not one of {choices}")


def _verdict(label: Label) -> int:
    """Return BAD or GOOD if the words plainly name such an outcome, and otherwise 0."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=\bnon))", " ", str(label))
    words = " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))
    verdicts = {
        -verdict if _is_negated(words[: found.start()], words[found.end() :]) else verdict
        for verdict, pattern in ((BAD, BAD_WORDS), (GOOD, GOOD_WORDS))
        for found in pattern.finditer(words)
    }
    return sum(verdicts)


def _is_negated(before: str, after: str) -> bool:
    return bool(NEGATION.search(before)) or after in LATE_NEGATIONS


def _is_yes(label: Label) -> bool:
    return bool(AFFIRMATIVE.candidates(read_level(label) or ""))
