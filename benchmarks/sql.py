"""Run `clearsum sql` on DuckDB, PostgreSQL and local Spark, beside Clearsum's own scoring.

pip install pyspark    # It needs Java.
python benchmarks/sql.py
"""

import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

import clearsum  # noqa: E402
from clearsum.core.policy import Policy, Scorecard  # noqa: E402
from databases import TABLE, DuckDB, PostgreSQL, Spark, largest_difference, numbered  # noqa: E402
from pages import table, write_section  # noqa: E402
from postgres import Postgres  # noqa: E402
from sql_models import model_of, rows_for  # noqa: E402
from support import random_formula  # noqa: E402

CHECKED_ROWS, TIMED_ROWS = 1_000, 100_000


def seconds_for(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def measure(databases, title: str, model: clearsum.Model, explained: bool):
    """Yield a row of results for each database."""
    rows = rows_for(model, TIMED_ROWS)
    own, expected = seconds_for(lambda: model.explain(rows).to_arrow(explained, explained))
    options = {"keep": ["row"], "contributions": explained, "reasons": explained}
    for name, database in databases.items():
        query = clearsum.sql(model, dialect=database.dialect, table=TABLE, **options)
        database.load(numbered(rows[:CHECKED_ROWS]))
        few, fetched = seconds_for(database.fetch, query)
        difference = largest_difference(fetched, expected[:CHECKED_ROWS])
        assert difference <= 1e-12

        database.load(numbered(rows))
        many, _ = seconds_for(database.execute, f"CREATE TABLE scores AS {query}")
        assert database.fetch("SELECT COUNT(*) FROM scores")[1][0][0] == TIMED_ROWS
        database.execute("DROP TABLE scores")
        figures = f"{difference:.0e}", f"{few:.1f} s", f"{many:.1f} s", f"{many / own:.0f}"
        row = [title, name, f"{len(query.encode()) / 1000:,.0f} kB", *figures]
        print(*row, sep="; ", file=sys.stderr)
        yield row


if __name__ == "__main__":
    loans = clearsum.load(ROOT / "exported_models/loans.onnx")
    formula = random_formula(np.random.default_rng(2), features=40, pairs=60)
    hundred = model_of(formula, "binary", policy=Policy(points=Scorecard()))
    cases = [
        (f"The demo's, {len(loans.metadata.components)} components", loans, False),
        ("100 components", hundred, False),
        ("100, with contributions and reasons", hundred, True),
    ]
    with ExitStack() as stack:
        server = Postgres()
        stack.callback(server.remove)
        duckdb = stack.enter_context(closing(DuckDB()))
        postgresql = stack.enter_context(closing(PostgreSQL(server.new_database())))
        postgresql.execute("SET jit = off; SET max_parallel_workers_per_gather = 0")
        spark = stack.enter_context(closing(Spark()))
        spark.execute("SET spark.sql.codegen.wholeStage = false")
        databases = {
            f"{name} {database.fetch(version)[1][0][0].split()[0].lstrip('v')}": database
            for name, database, version in [
                ("DuckDB", duckdb, "SELECT version()"),
                ("PostgreSQL", postgresql, "SHOW server_version"),
                ("Spark", spark, "SELECT version()"),
            ]
        }
        results = [row for case in cases for row in measure(databases, *case)]
    header = ["Model", "Database", "Query", "Largest difference"]
    header += [f"{CHECKED_ROWS:,} rows", f"{TIMED_ROWS:,} rows", "Over Python's time"]
    write_section("sql.md", "sql", table(header, results))
