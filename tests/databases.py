"""Real databases that run the queries of `clearsum sql`, and the check against `clearsum score`."""

import os
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as parquet
from psycopg.sql import SQL, Identifier

TABLE = "applications"


class DuckDB:
    dialect, error = "duckdb", duckdb.Error

    def __init__(self):
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._connection = duckdb.connect(config=offline | {"threads": 1})

    def load(self, rows, name=TABLE):
        self._connection.register("loaded", rows)
        quoted = name.replace('"', '""')
        self.execute(f'CREATE OR REPLACE TABLE "{quoted}" AS FROM loaded')

    def execute(self, statement):
        self._connection.execute(statement)

    def fetch(self, query):
        """Return the names of the columns, and the rows."""
        cursor = self._connection.execute(query)
        return [each[0] for each in cursor.description], cursor.fetchall()

    def close(self):
        self._connection.close()


class PostgreSQL(DuckDB):
    dialect, error = "postgresql", psycopg.DataError

    def __init__(self, location):
        self._connection = psycopg.connect(location, autocommit=True, client_encoding="utf8")

    def load(self, rows, name=TABLE):
        types = {"double": "float8", "float": "real", "int64": "bigint", "bool": "boolean"}
        types |= {"decimal128(20, 3)": "numeric(20, 3)", "binary": "bytea", "date32[day]": "date"}
        columns = [
            SQL("{} {}").format(Identifier(each.name), SQL(types.get(str(each.type), "text")))
            for each in rows.schema
        ]
        table = Identifier(name)
        self.execute(SQL("DROP TABLE IF EXISTS {} CASCADE").format(table))
        self.execute(SQL("CREATE TABLE {} ({})").format(table, SQL(", ").join(columns)))
        with self._connection.cursor().copy(SQL("COPY {} FROM STDIN").format(table)) as copy:
            for row in zip(*(each.to_pylist() for each in rows.columns), strict=True):
                copy.write_row(row)
        self.execute(SQL("ANALYZE {}").format(table))


class Spark:
    """One core, on loopback and with no web page."""

    dialect = "spark"

    def __init__(self):
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        self.error, self._folder = PySparkException, tempfile.TemporaryDirectory()
        settings = {
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.sql.warehouse.dir": self._folder.name,
        }
        self.session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()

    def load(self, rows, name=TABLE):
        path = Path(tempfile.mkdtemp(dir=self._folder.name), "rows.parquet")
        parquet.write_table(rows, path)
        self.session.read.parquet(str(path)).createOrReplaceTempView(f"`{name.replace('`', '``')}`")

    def execute(self, statement):
        self.session.sql(statement)

    def fetch(self, query):
        result = self.session.sql(query)
        return result.columns, result.collect()

    def close(self):
        self.session.stop()
        self._folder.cleanup()


def numbered(rows):
    return rows.append_column("row", pa.array(range(len(rows))))


def largest_difference(fetched, expected):
    """Compare a result, whose first column is "row", with the columns of `clearsum score`.

    All but floats must be equal. Their difference is relative to the larger of their size and 1.
    """
    names, rows = fetched
    assert names == ["row", *expected.column_names]
    _, *columns = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    largest = 0.0
    for name, found, column in zip(names[1:], columns, expected.columns, strict=True):
        wanted = column.to_pylist()
        assert set(map(type, found)) == set(map(type, wanted)), name
        if not pa.types.is_floating(column.type):
            wrong = [
                each for each in enumerate(zip(found, wanted, strict=True)) if len({*each[1]}) > 1
            ]
            assert not wrong, (name, wrong[:5])
            continue
        found, wanted = np.array(found), np.array(wanted)
        found, wanted = found[found != wanted], wanted[found != wanted]
        differences = np.abs(found - wanted) / np.maximum(np.abs(wanted), 1)
        largest = np.max(differences, initial=largest)
    return float(largest)
