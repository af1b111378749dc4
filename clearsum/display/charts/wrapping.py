"""Break a label into lines, which Plotly leaves to its caller. Nothing is ever cut."""

import re
from unicodedata import east_asian_width

# A line may end after a space or a joining mark, and between the words of a name in camel case.
_BREAKS = re.compile(r"(?<=[ _/])|(?<=[a-z]-)|(?<=[a-z])(?=[A-Z])")


def wrap(text: str, columns: int) -> list[str]:
    """A character of Chinese, Japanese or Korean takes two columns."""
    text = " ".join(text.split())
    if _width(text) <= columns:
        return [text]
    lines = [""]
    for word in _BREAKS.split(text):
        for piece in word if _width(word.rstrip()) > columns else [word]:
            if _width(lines[-1] + piece.rstrip()) > columns and piece != " ":
                lines.append("")
            lines[-1] += piece
    return [each.rstrip() for each in lines]


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(east_asian_width(each) in "WF" for each in text)
    return len(text) + wide
