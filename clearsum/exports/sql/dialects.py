"""All that differs between the databases.

Tables are constant arrays, so a query has few expressions however many cells the model has. An
array is written as one string, which parses many times faster than a list of numbers.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from sqlglot import exp

from clearsum.errors import ClearsumError, quote
from clearsum.exports.sql.syntax import (
    DOUBLE,
    INT,
    TEXT,
    Node,
    add,
    call,
    cast,
    negate,
    spell,
    whole,
)

# Patterns for the name of a column's type, in any of the dialects.
FLOAT32, FLOAT, DECIMAL = "^(float|real)$", "^(float|real|double.*)$", "^(decimal|numeric)"
# Types whose cast to text may not be the text that Clearsum reads in them.
OPAQUE = r"^(blob|bytea|binary|jsonb?|variant)$|^(time|interval)|^(array|map|struct|union)[(<]|\]$"


class Entry(NamedTuple):
    """A possible reason. Among equal impacts, the lowest `place` comes first."""

    impact: Node
    place: Node
    text: Node


class Dialect(ABC):
    title: ClassVar[str]
    sqlglot_name: ClassVar[str]
    longest_name_bytes: ClassVar[int | None] = None
    most_columns: ClassVar[int | None] = None
    # Whether the planner would paste a subquery's expressions into each place that uses them.
    inlines_subqueries: ClassVar[bool] = False

    def identifier(self, name: str) -> exp.Identifier:
        if not name or "\0" in name:
            raise ClearsumError(f"{quote(name)} cannot be a name in {self.title}")
        return exp.Identifier(this=name, quoted=True)

    def name_key(self, name: str) -> str:
        """Return a key shared by the names that the database takes for one column."""
        return name.lower()

    def text(self, value: str) -> Node:
        if "\0" in value:
            raise ClearsumError(f"{quote(value)} holds a NUL character, which a query cannot")
        return exp.Literal.string(value)

    def as_text(self, cell: Node) -> Node:
        """The result is compared character by character, whatever the column's collation."""
        return cast(cell, TEXT)

    def has_type(self, cell: Node, pattern: str) -> Node:
        return self.matches(call("LOWER", call("TYPEOF", cell)), pattern)

    def casts_exactly(self, cell: Node) -> Node:
        """Say whether the cell is a number whose cast to DOUBLE gives the nearest float."""
        return self.has_type(cell, "^(u?(tiny|small|big)?int(eger)?|float|double)$")

    def code_point(self, point: int) -> str:
        """Return a character as a regular expression spells it."""
        return rf"\x{{{point:x}}}"

    def matches(self, value: Node, pattern: str) -> Node:
        return exp.RegexpLike(this=value, expression=self.text(pattern))

    def replace(self, value: Node, pattern: str, replacement: str) -> Node:
        r"""Replace every match. In `replacement`, \1 is the first group."""
        return call("REGEXP_REPLACE", value, *map(self.text, (pattern, replacement, "g")))

    def join(self, separator: str, parts: Sequence[Node]) -> Node:
        """Join the parts that are not NULL."""
        return call("CONCAT_WS", self.text(separator), *parts)

    def double_at(self, numbers: Iterable[float], place: Node) -> Node:
        """`place` counts from 0."""
        return self.element(self.array(map(spell, numbers), DOUBLE), add(place, whole(1)))

    def count_up_to(self, edges: Iterable[float], value: Node) -> Node | None:
        """Count the rising `edges` that are at most `value`, if the database has a quick way."""
        return None

    @abstractmethod
    def array(self, numbers: Iterable[str], of: exp.DataType) -> Node: ...

    @abstractmethod
    def element(self, array: Node, position: Node) -> Node:
        """`position` counts from 1."""

    @abstractmethod
    def look_up(self, numbers: Mapping[str, int], key: Node) -> Node:
        """Give NULL for a key that is not there."""

    @abstractmethod
    def fail(self, message: Node, instead_of: exp.DataType) -> Node:
        """Stop the query, if a row gets here. `message` must depend on the row."""

    @abstractmethod
    def round_to_even(self, value: Node) -> Node: ...

    @abstractmethod
    def rank(self, entries: Sequence[Entry]) -> Node:
        """Return an array for `ranked_text`, with the largest impact first."""

    @abstractmethod
    def ranked_text(self, ranking: Node, position: int) -> Node: ...


class DuckDB(Dialect):
    title, sqlglot_name = "DuckDB", "duckdb"

    def as_text(self, cell: Node) -> Node:
        return exp.Collate(this=cast(cell, TEXT), expression=self.identifier("binary"))

    def array(self, numbers: Iterable[str], of: exp.DataType) -> Node:
        return cast(self.text(f"[{','.join(numbers)}]"), _array_of(of))

    def element(self, array: Node, position: Node) -> Node:
        return call("LIST_EXTRACT", array, position)

    def look_up(self, numbers: Mapping[str, int], key: Node) -> Node:
        found = call("LIST_POSITION", exp.Array(expressions=list(map(self.text, numbers))), key)
        return self.element(self.array(map(str, numbers.values()), INT), found)

    def fail(self, message: Node, instead_of: exp.DataType) -> Node:
        return call("ERROR", message)

    def round_to_even(self, value: Node) -> Node:
        return call("ROUND_EVEN", value, whole(0))

    def rank(self, entries: Sequence[Entry]) -> Node:
        rows = [call("ROW", negate(impact), place, text) for impact, place, text in entries]
        return call("LIST_SORT", call("LIST_VALUE", *rows))

    def ranked_text(self, ranking: Node, position: int) -> Node:
        return call("STRUCT_EXTRACT", self.element(ranking, whole(position)), whole(3))


class PostgreSQL(Dialect):
    title, sqlglot_name = "PostgreSQL", "postgres"
    longest_name_bytes, most_columns, inlines_subqueries = 63, 1664, True

    def name_key(self, name: str) -> str:
        return name.encode()[: self.longest_name_bytes].decode(errors="ignore")

    def text(self, value: str) -> Node:
        literal = super().text(value)
        # Only in an E'...' string does a backslash mean the same under every setting.
        return exp.ByteString(this=value) if "\\" in value else literal

    def as_text(self, cell: Node) -> Node:
        return exp.Collate(this=cast(cell, TEXT), expression=self.identifier("C"))

    def has_type(self, cell: Node, pattern: str) -> Node:
        return self.matches(cast(call("PG_TYPEOF", cell), TEXT), pattern)

    def casts_exactly(self, cell: Node) -> Node:
        # This runs for every cell, and looking up the name of a type is slow.
        regtype = exp.DataType.build("regtype", "postgres", udt=True)
        names = "float8", "int4", "int8", "numeric", "float4", "int2"
        types = [cast(self.text(each), regtype) for each in names]
        return exp.In(this=call("PG_TYPEOF", cell), expressions=types)

    def code_point(self, point: int) -> str:
        return rf"\u{point:04x}" if point <= 0xFFFF else rf"\U{point:08x}"

    def join(self, separator: str, parts: Sequence[Node]) -> Node:
        # A function takes at most 100 arguments.
        return call("ARRAY_TO_STRING", exp.Array(expressions=list(parts)), self.text(separator))

    def count_up_to(self, edges: Iterable[float], value: Node) -> Node:
        return call("WIDTH_BUCKET", value, self.array(map(spell, edges), DOUBLE))

    def array(self, numbers: Iterable[str], of: exp.DataType) -> Node:
        return cast(self.text(f"{{{','.join(numbers)}}}"), _array_of(of))

    def element(self, array: Node, position: Node) -> Node:
        return exp.Bracket(this=exp.Paren(this=array), expressions=[position], offset=1)

    def look_up(self, numbers: Mapping[str, int], key: Node) -> Node:
        mapping = cast(self.text(_json(numbers)), exp.DataType.build("jsonb", "postgres"))
        return cast(call("JSONB_OBJECT_FIELD_TEXT", mapping, key), INT)

    def fail(self, message: Node, instead_of: exp.DataType) -> Node:
        # Plain SQL cannot raise an error here, but that of a bad cast quotes the text.
        return cast(message, instead_of)

    def round_to_even(self, value: Node) -> Node:
        return call("ROUND", value)

    def rank(self, entries: Sequence[Entry]) -> Node:
        arrays = [exp.Array(expressions=list(each)) for each in zip(*entries, strict=True)]
        names = [exp.to_identifier(each) for each in Entry._fields]
        alias = exp.TableAlias(this=exp.to_identifier("entry"), columns=names)
        texts = exp.select("entry.text").from_(exp.Unnest(expressions=arrays, alias=alias))
        ranked = texts.order_by("entry.impact DESC", "entry.place", dialect="postgres", copy=False)
        return exp.Array(expressions=[ranked])

    def ranked_text(self, ranking: Node, position: int) -> Node:
        return self.element(ranking, whole(position))


class Spark(Dialect):
    """Before it parses a query, Spark replaces each ${...} in it, even between quotes."""

    title, sqlglot_name = "Spark", "spark"

    def identifier(self, name: str) -> exp.Identifier:
        if "${" in name:
            raise ClearsumError(f"Spark would read a variable in the name {quote(name)}")
        return super().identifier(name)

    def text(self, value: str) -> Node:
        pieces = list(map(super().text, re.split(r"(?<=\$)(?=\{)", value)))
        return call("CONCAT", *pieces) if len(pieces) > 1 else pieces[0]

    def matches(self, value: Node, pattern: str) -> Node:
        # Java's $ also matches before a final line break.
        return super().matches(value, re.sub(r"\$$", r"\\z", pattern))

    def replace(self, value: Node, pattern: str, replacement: str) -> Node:
        texts = pattern, replacement.replace("\\", "$")
        return call("REGEXP_REPLACE", value, *map(self.text, texts))

    def array(self, numbers: Iterable[str], of: exp.DataType) -> Node:
        return cast(call("SPLIT", self.text(",".join(numbers)), self.text(",")), _array_of(of))

    def element(self, array: Node, position: Node) -> Node:
        return call("ELEMENT_AT", array, position)

    def look_up(self, numbers: Mapping[str, int], key: Node) -> Node:
        mapping = call("FROM_JSON", self.text(_json(numbers)), self.text("MAP<STRING, INT>"))
        return call("TRY_ELEMENT_AT", mapping, key)

    def fail(self, message: Node, instead_of: exp.DataType) -> Node:
        return call("RAISE_ERROR", message)

    def round_to_even(self, value: Node) -> Node:
        return call("RINT", value)

    def rank(self, entries: Sequence[Entry]) -> Node:
        names = list(map(self.text, Entry._fields))
        rows = [
            call("NAMED_STRUCT", names[0], negate(impact), names[1], place, names[2], text)
            for impact, place, text in entries
        ]
        return call("SORT_ARRAY", call("ARRAY", *rows))

    def ranked_text(self, ranking: Node, position: int) -> Node:
        entry = self.element(ranking, whole(position))
        return exp.Dot(this=entry, expression=exp.to_identifier("text"))


DIALECTS = {"duckdb": DuckDB(), "postgresql": PostgreSQL(), "spark": Spark()}


def _array_of(element: exp.DataType) -> exp.DataType:
    return exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[element], nested=True)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
