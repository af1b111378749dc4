"""A banded model's scorecard or tariff, as the report's tables."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from clearsum.display.numerals import amount, percent, whole
from clearsum.exports.card_rows import card_rows
from clearsum.format.model_file import ModelFile
from clearsum.report.document import Table, capital


@dataclass(frozen=True)
class CardTables:
    """`tables` has the base, and then one for each component."""

    title: str
    tables: dict[str, Table]


def card_tables(file: ModelFile) -> CardTables:
    metadata, tables = file.metadata, {}
    writers: dict[str, Callable[[Any], str]] = {"band": str, "rows": whole, "share": percent}
    if metadata.labels:
        writers["outcome_rate"] = percent
    titles = {"outcome_rate": f"share of {metadata.labels[-1]}" if metadata.labels else "rate"}
    for name, own in groupby((row for row, _ in card_rows(file)), lambda row: row.pop("component")):
        rows = list(own)
        columns = {
            capital(titles.get(key, key.replace("mean_", "mean "))): [
                writers.get(key, amount)(row[key]) for row in rows
            ]
            for key in rows[0]
        }
        tables[name] = Table.of(columns)
    title = (
        "Scorecard" if metadata.policy.points else "Tariff" if metadata.link == "log" else "Card"
    )
    return CardTables(title, tables)
