"""Write results into the docs, each between its own pair of markers."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def write_section(page: str, name: str, text: str) -> None:
    print(text)
    start, end = f"<!-- {name} -->", "<!-- end -->"
    pattern = re.compile(f"{start}.*?{end}", re.DOTALL)
    content, found = pattern.subn(lambda _: f"{start}\n{text}\n{end}", (DOCS / page).read_text())
    assert found == 1, f"{page} has no section {name}"
    (DOCS / page).write_text(content)
