"""Write a model as one SELECT that scores a table inside a database.

The query repeats what the runtime does, in the same order and in float64:

1. `cells` and `levels` read each column, as the encoder does.
2. `tables` finds each row's slots and reads the tables, as the graph does.
3. `results` and `reasons` work out the columns of `clearsum score`, as an `Explanation` does.

`steps` arranges their expressions in a chain of subqueries, and `dialects` holds all that differs
between databases.
"""

from collections.abc import Sequence
from typing import Literal

from clearsum.errors import ClearsumError, quote
from clearsum.exports.sql.dialects import DIALECTS
from clearsum.exports.sql.results import result_columns
from clearsum.exports.sql.steps import Steps
from clearsum.model import Model


def sql(
    model: Model,
    *,
    dialect: Literal["duckdb", "postgresql", "spark"],
    table: str,
    keep: Sequence[str] = (),
    contributions: bool = False,
    reasons: bool = False,
) -> str:
    """Return one SELECT that scores a table, with the columns that `clearsum score` writes.

    A row that `clearsum score` would refuse, or that SQL cannot read in the same way, makes the
    query fail. PostgreSQL's names end at 63 bytes, so longer ones are shortened, with a warning.

    Parameters
    ----------
    model : Model
        From `clearsum.load`, or a fitted estimator's `model_`.
    dialect : "duckdb", "postgresql" or "spark"
        The database that will run the query.
    table : str
        A table or view, such as "applications" or "risk.applications". Put a part that holds a dot
        between double quotes.
    keep : sequence of str
        Columns to copy to the result, such as a key. A query's rows have no order.
    contributions : bool
        Add the intercept and each contribution, and a scorecard's points for each component.
    reasons : bool
        Add the attributions and the reasons.

    Raises
    ------
    ClearsumError
        If the dialect cannot hold one of the names, or so many columns.

    Examples
    --------
    >>> query = clearsum.sql(model, dialect="duckdb", table="applications", keep=["id"])
    >>> duckdb.sql(query).df()
    """
    if not isinstance(model, Model):
        raise ClearsumError("sql takes a Model, such as clearsum.load(path) or estimator.model_")
    if dialect not in DIALECTS:
        raise ClearsumError(f"the dialect is one of {', '.join(DIALECTS)}, not {quote(dialect)}")
    steps = Steps(DIALECTS[dialect], table)
    kept = [(name, steps.source(name)) for name in ([keep] if isinstance(keep, str) else keep)]
    columns = [*kept, *result_columns(steps, model.file, contributions, reasons)]
    return steps.select(columns, comment=f"Clearsum model {model.id}")
