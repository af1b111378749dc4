"""Generated loan applications with planted effects. They describe no real person.

Default depends on six features and on the pair debt_ratio & utilisation. `channel` and
`months_at_bank` are noise. No protected attribute, or stand-in for one, is generated.
"""

import numpy as np
import pyarrow as pa

TARGET = "outcome"
NO_BUREAU_RECORD = -9
NEVER_LATE = -7
SPECIAL_CODES = {"months_since_late": [NO_BUREAU_RECORD, NEVER_LATE]}
DIRECTIONS = {"decreasing": ["income", "months_since_late"]}
REASONS = {
    "wording": {
        "income": "Income is low",
        "debt_ratio": "Debt relative to income",
        "utilisation": "Use of available credit",
        "months_since_late": "A recent late payment",
        "purpose": "Purpose of the loan",
        "has_savings": "No savings",
    },
    "code_wording": {NO_BUREAU_RECORD: "No bureau record"},
}
ACTIONS = {
    "income": {"move": "up", "at_most": 10_000},
    "debt_ratio": {"move": "down"},
    "utilisation": {"move": "down"},
    "months_since_late": {"move": "up", "at_most": 12},
    "has_savings": {"move": "up"},
}
PURPOSE_EFFECTS = {"car": -0.3, "home improvement": -0.2, "consolidation": 0.2, "business": 0.7}

EXAMPLE = {
    "income": 31000,
    "debt_ratio": 0.52,
    "utilisation": 0.88,
    "months_since_late": NO_BUREAU_RECORD,
    "purpose": "consolidation",
    "has_savings": None,
    "channel": "online",
    "months_at_bank": 40,
}


def generate_applications(rows: int = 12_000, seed: int = 0) -> pa.Table:
    random = np.random.default_rng(seed)
    income = random.lognormal(np.log(48_000), 0.5, rows).round(-2)
    debt_ratio = random.beta(2.5, 5, rows).round(3)
    utilisation = random.beta(1.3, 1.6, rows).round(3)
    history = random.choice([NO_BUREAU_RECORD, NEVER_LATE, 0], rows, p=[0.06, 0.44, 0.5])
    months_since_late = np.where(history == 0, random.integers(1, 85, rows), history)
    purpose = random.integers(len(PURPOSE_EFFECTS), size=rows)
    has_savings = random.random(rows) < 0.55
    income_withheld, savings_unknown = random.random((2, rows)) < 0.05

    history_effect = np.select(
        [history == NO_BUREAU_RECORD, history == NEVER_LATE],
        [0.8, -0.5],
        1.6 * np.exp(-np.abs(months_since_late) / 18),
    )
    log_odds = (
        -2.0
        + np.where(income_withheld, 0.5, -1.1 * np.log(income / 48_000))
        + 2.0 * (debt_ratio - 0.33)
        + 2.4 * np.maximum(utilisation - 0.5, 0)
        + 9.0 * (debt_ratio - 0.33) * (utilisation - 0.45)
        + history_effect
        + np.array(list(PURPOSE_EFFECTS.values()))[purpose]
        - 0.6 * has_savings
    )
    defaults = random.random(rows) < 1 / (1 + np.exp(-log_odds))
    return pa.table(
        {
            "income": pa.array(income, mask=income_withheld),
            "debt_ratio": debt_ratio,
            "utilisation": utilisation,
            "months_since_late": months_since_late,
            "purpose": np.array(list(PURPOSE_EFFECTS))[purpose],
            "has_savings": pa.array(has_savings, mask=savings_unknown),
            "channel": random.choice(["branch", "broker", "online"], rows),
            "months_at_bank": random.integers(0, 240, rows),
            TARGET: np.where(defaults, "default", "repaid"),
        }
    )
