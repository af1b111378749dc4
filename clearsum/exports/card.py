"""Write a banded model as one CSV file and one workbook."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from clearsum.core.features import CategoricalFeature
from clearsum.core.policy import code_name
from clearsum.display.history import ACTIONS
from clearsum.exports.card_rows import BASE, bands_of, card_rows
from clearsum.files.writing import write_rows
from clearsum.format.metadata import Metadata
from clearsum.format.model_file import ModelFile

ORDER = ("component", "band", "rows", "exposure", "share", "outcome_rate", "mean_outcome")
NUMBER_FORMATS = {
    "rows": "#,##0",
    "exposure": "#,##0.0",
    "share": "0.0%",
    "points": "0",
}
WIDEST_COLUMN, MOST_DECIMALS = 70, 9


def write_card(file: ModelFile, folder: Path) -> None:
    metadata, rows = file.metadata, list(card_rows(file))
    name = "scorecard" if metadata.policy.points else "tariff" if metadata.link == "log" else "card"
    found = dict.fromkeys(key for read, _ in rows for key in read)
    titles = list({**{each: None for each in ORDER if each in found}, **found})
    every = [*titles, *dict.fromkeys(key for _, rules in rows for key in rules)]
    columns = {key: [(read | rules).get(key) for read, rules in rows] for key in every}
    write_rows(pa.table(columns), folder / f"{name}.csv")

    book = Workbook()
    book.remove(book.worksheets[0])
    sheet = _add_sheet(book, name.capitalize(), titles, zip(*map(columns.get, titles), strict=True))
    _format_card(sheet, titles, is_share=bool(metadata.labels))
    _add_sheet(book, "About", ["item", "value"], describe_card(file))
    if levels := list(_levels(metadata)):
        _add_sheet(book, "Levels", ["feature", "level", "band", "band in pairs"], levels)
    book.save(folder / f"{name}.xlsx")

    lines = [f"{item}: {value}" for item, value in describe_card(file)]
    (folder / "README.txt").write_text("\n\n".join([*lines, RULES]) + "\n", "utf-8")


RULES = """For programs: the CSV file's last columns say which rows a band holds, for each of its
features. A missing value (null), a special code or a level is in the band whose `values` list it.
A level may be in another letter case, or have spaces around it. Any other level is in the band
marked `unseen`. Any other number x is in the band for which `from` <= x < `below`; true is 1 and
false is 0. Text that a spreadsheet would run as a formula has an apostrophe put before it."""


def describe_card(file: ModelFile) -> Iterator[tuple[str, str]]:
    metadata, policy = file.metadata, file.metadata.policy
    yield "Model id", file.id
    start = f"Take the row {BASE}, and one row of each component."
    yield "How to use it", f"{start} {_sum_in_words(metadata)}"
    if metadata.task == "binary":
        yield "Outcome", f"{metadata.target} = {metadata.labels[1]}"
        yield "Cut-off", _cutoff_in_words(metadata)
    else:
        yield "Outcome", metadata.target
    if scale := policy.points:
        good = metadata.labels[policy.adverse == "lower"]
        odds = f"odds of {scale.base_odds:g} to 1 on {good}"
        doubling = f"{scale.points_to_double:g} more double them"
        yield "Scale", f"{scale.base_score:g} points are {odds}, and {doubling}"
    if metadata.unseen == "refuse":
        gapless = [each.name for each in metadata.features if not each.missing_seen]
        gaps = f", or with a missing value of {', '.join(gapless)}" * bool(gapless)
        yield "Not scored", f"The model refuses a row with an unseen level{gaps}"
    for step in metadata.history:
        for change in step.changes:
            yield ACTIONS[step.action], change.text + (f". Why: {change.why}" if change.why else "")


def _sum_in_words(metadata: Metadata) -> str:
    offsets = {each.kind: each.name for each in metadata.offsets}
    if metadata.policy.points:
        return "Add up their points."
    if metadata.link == "log":
        factors = [
            f", and by {name if kind == 'exposure' else f'exp({name})'}"
            for kind, name in offsets.items()
        ]
        return f"Multiply the base rate by the others' relativities{''.join(factors)}."
    total = f"Add up their contributions{''.join(f' and {each}' for each in offsets.values())}"
    meanings = {"logit": "log-odds of the outcome", "softmax": "score of each class"}
    return f"{total}, to get the {meanings.get(metadata.link, 'prediction')}."


def _cutoff_in_words(metadata: Metadata) -> str:
    policy = metadata.policy
    words = f"The outcome is predicted if its probability is over {code_name(policy.cutoff)}"
    if not policy.points:
        return words
    at = (policy.cutoff_score - policy.score_at(0)) * policy.points_for_each_unit
    if policy.adverse == "higher":
        return f"{words}: at {math.ceil(round(at, 9)) - 1} points or fewer"
    return f"{words}: at {math.floor(round(at, 9)) + 1} points or more"


def _levels(metadata: Metadata) -> Iterator[list[str]]:
    for feature in (each for each in metadata.features if isinstance(each, CategoricalFeature)):
        orders = {
            min(len(each.features), 2)
            for each in metadata.components
            if feature.name in each.features
        }
        main, pair = (
            {
                level: band.words
                for band in bands_of(metadata, feature, order)
                for level in band.values
            }
            if order in orders
            else {}
            for order in (1, 2)
        )
        for level in feature.codes:
            yield [feature.name, level, main.get(level, ""), pair.get(level, "")]


def _add_sheet(
    book: Workbook, name: str, titles: Sequence[str], rows: Iterable[Sequence[Any]]
) -> Worksheet:
    sheet, widths = book.create_sheet(name), [13] * len(titles)
    for number, row in enumerate([titles, *rows], start=1):
        for column, value in enumerate(row):
            cell = sheet.cell(number, column + 1)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
                cell.data_type = "s"  # Or text that starts with = would become a formula.
                widths[column] = max(widths[column], len(value))
                cell.alignment = Alignment(vertical="top", wrap_text=len(value) > WIDEST_COLUMN)
            else:
                cell.value = value
    for column, width in enumerate(widths, start=1):
        sheet.column_dimensions[get_column_letter(column)].width = min(width + 3, WIDEST_COLUMN)
        sheet.cell(1, column).font = Font(bold=True)
    sheet.freeze_panes, sheet.print_title_rows = "A2", "1:1"
    sheet.sheet_properties.pageSetUpPr.fitToPage, sheet.page_setup.fitToHeight = True, 0
    return sheet


def _decimals_for(value: float) -> str:
    """A base rate of 0.00003 must not be printed as 0.0000."""
    decimals = 3 - math.floor(math.log10(abs(value))) if value else 0
    return "0.000E+00" if decimals > MOST_DECIMALS else f"#,##0.{'0' * max(decimals, 4)}"


def _format_card(sheet: Worksheet, titles: list[str], is_share: bool) -> None:
    formats = NUMBER_FORMATS | ({"outcome_rate": "0.00%"} if is_share else {})
    previous = None
    for row in sheet.iter_rows(min_row=2):
        for title, cell in zip(titles, row, strict=True):
            if isinstance(cell.value, int | float):
                cell.number_format = formats.get(title) or _decimals_for(cell.value)
            if row[0].value != previous:
                cell.border = Border(top=Side(style="thin"))
        previous = row[0].value
