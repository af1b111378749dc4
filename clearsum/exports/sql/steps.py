"""Arrange named expressions in a chain of subqueries, so that each is worked out once for a row."""

import csv
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlglot import exp

from clearsum.errors import ClearsumError, quote
from clearsum.exports.sql.dialects import Dialect
from clearsum.exports.sql.syntax import Node, add, whole

SOURCE = "source"
# Databases walk an expression by recursion, so a long sum is taken in parts.
TERMS_IN_A_STEP = 25


class Steps:
    """Each expression goes in the first step at which all that it uses is known.

    A step passes on only the columns that a later one needs. Step 0 reads the user's table, and
    gives its columns names of our own, so theirs cannot clash with any other.
    """

    def __init__(self, dialect: Dialect, table: str) -> None:
        self.dialect = dialect
        self._table = _table(dialect, table)
        self._sources: dict[str, tuple[str, Node]] = {}
        self._expressions: dict[str, Node] = {}
        self._step_of: dict[str, int] = {}
        self._counts: Counter[str] = Counter()

    def source(self, name: str) -> Node:
        """Return a column of the user's table."""
        key = self.dialect.name_key(name)
        if key not in self._sources:
            column = exp.column(self.dialect.identifier(name), table=SOURCE)
            self._sources[key] = name, self._define("cell", column, step=0)
        first, cell = self._sources[key]
        if first != name:
            raise ClearsumError(
                f"{self.dialect.title} cannot tell the columns {quote(first)} and {quote(name)} "
                "apart"
            )
        return cell

    def let(self, kind: str, expression: Node) -> Node:
        """Return a column that holds `expression`. `kind` begins its name."""
        if isinstance(expression, exp.Column):
            return expression
        latest = max((self._step_of[each] for each in _uses([expression])), default=0)
        return self._define(kind, expression, latest + 1)

    def running_sums(self, terms: Iterable[Node]) -> list[Node]:
        """Return the sum of the first term, of the first two, and so on."""
        sums: list[Node] = []
        for count, term in enumerate(terms, start=1):
            total = add(*sums[-1:], term)
            sums.append(total if count % TERMS_IN_A_STEP else self.let("sum", total))
        return sums

    def sum(self, terms: Iterable[Node]) -> Node:
        return self.running_sums(terms)[-1]

    def select(self, columns: Sequence[tuple[str, Node]], comment: str) -> str:
        names = _output_names(self.dialect, [name for name, _ in columns])
        results = [expression for _, expression in columns]
        needed = _uses(results)
        last = max(self._step_of[each] for each in needed)
        query = self._select(list(map(_named, results, names)), _step_table(last))

        subqueries = []
        for step in range(last, -1, -1):
            own = {each for each in needed if self._step_of[each] == step}
            listed = [
                _named(expression, exp.to_identifier(name)) if name in own else exp.column(name)
                for name, expression in self._expressions.items()
                if name in needed
            ]
            subquery = self._select(listed, _step_table(step - 1) if step else self._table)
            if self.dialect.inlines_subqueries:
                subquery.set("offset", exp.Offset(expression=whole(0)))
            alias = exp.TableAlias(this=_step_table(step).this)
            subqueries.append(exp.CTE(this=subquery, alias=alias))
            needed = (needed - own) | _uses(self._expressions[each] for each in own)

        query.set("with_", exp.With(expressions=subqueries[::-1]))
        text = query.sql(self.dialect.sqlglot_name, pretty=True, max_text_width=10**9)
        return f"/* {comment} */\n{text}"

    def _define(self, kind: str, expression: Node, step: int) -> Node:
        self._counts[kind] += 1
        name = f"{kind}_{self._counts[kind]}"
        self._expressions[name], self._step_of[name] = expression, step
        return exp.column(name)

    def _select(self, columns: list[Node], table: exp.Table) -> exp.Select:
        if (most := self.dialect.most_columns) and len(columns) > most:
            raise ClearsumError(
                f"the query needs {len(columns):,} columns at once, and {self.dialect.title} "
                f"allows {most:,}; contributions and reasons take the most"
            )
        return exp.Select(expressions=columns, from_=exp.From(this=table))


def _uses(expressions: Iterable[Node]) -> set[str]:
    """Return the columns that they read from earlier steps. Any others name their table."""
    columns = (column for each in expressions for column in each.find_all(exp.Column))
    return {column.name for column in columns if not column.table}


def _named(expression: Node, name: exp.Identifier) -> Node:
    return exp.Alias(this=expression, alias=name)


def _step_table(step: int) -> exp.Table:
    return exp.table_(f"clearsum_step_{step}")


def _table(dialect: Dialect, name: str) -> exp.Table:
    try:
        parts = next(csv.reader([name], delimiter=".", strict=True))
    except csv.Error:
        parts = []
    if not (1 <= len(parts) <= 3 and all(parts)):
        raise ClearsumError(
            f"{quote(name)} is not TABLE, SCHEMA.TABLE or CATALOG.SCHEMA.TABLE; put a part that "
            "holds a dot between double quotes"
        )
    table, schema, catalog = [*map(dialect.identifier, parts[::-1]), None, None][:3]
    alias = exp.TableAlias(this=exp.to_identifier(SOURCE))
    return exp.Table(this=table, db=schema, catalog=catalog, alias=alias)


def _output_names(dialect: Dialect, names: list[str]) -> list[exp.Identifier]:
    """A database would cut a long name in silence, and two might then be the same."""
    longest, fitted = dialect.longest_name_bytes, []
    for position, name in enumerate(names, start=1):
        if longest and len(name.encode()) > longest:
            ending = f"~{position}"
            name = name.encode()[: longest - len(ending)].decode(errors="ignore") + ending
        fitted.append(name)
    for spellings in (names, fitted):
        name, uses = Counter(spellings).most_common(1)[0]
        if uses > 1:
            raise ClearsumError(f"two columns of the output would be named {quote(name)}")
    for name, short in zip(names, fitted, strict=True):
        if short != name:
            message = f"{dialect.title} allows {longest} bytes in a name, so {name!r} is {short!r}"
            warnings.warn(message, stacklevel=4)
    return list(map(dialect.identifier, fitted))
