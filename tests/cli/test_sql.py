# ruff: noqa: RUF001
"""The query gives what `clearsum score` gives, or fails. Spark joins in if pyspark is installed."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import date
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
import sqlglot

import clearsum
from clearsum.core.policy import Policy, Scorecard
from clearsum.core.tasks import LINKS
from clearsum.exports.sql.dialects import DIALECTS
from clearsum.exports.sql.levels import UNREADABLE, find_slot
from clearsum.exports.sql.steps import Steps
from clearsum.format.model_file import parse, serialize
from clearsum.scoring.offset import Offset
from databases import TABLE, DuckDB, PostgreSQL, Spark, largest_difference, numbered
from postgres import Postgres, find_programs
from sql_models import category, formula_of, model_of, number, rows_for
from support import ROOT, random_formula

TINY = float(np.finfo(float).tiny)
STORED = sorted(
    path
    for pattern in ("fixtures/format-1/*", "fixtures/release-0.1.0/*", "example_models/joint_*")
    for path in ROOT.glob(f"tests/{pattern}.onnx")
)
AWKWARD = [
    "it's",
    "\\'); DROP TABLE applications; --",
    'say "x" `y`',
    "back\\slash\\n\\",
    "100% %s %(a)s {0} :name $1 ?",
    "two\nlines\r\n\tmore\x07",
    "/* */ -- ,[]{}",
    "Ünï 東京 Ελλάς 😀",
]


@pytest.fixture(
    scope="module", params=["duckdb", "postgresql", *["spark"] * bool(find_spec("pyspark"))]
)
def database(request):
    if request.param != "postgresql":
        with closing({"duckdb": DuckDB, "spark": Spark}[request.param]()) as opened:
            yield opened
        return
    if find_programs() is None:
        assert not os.environ.get("CLEARSUM_TEST_EVERYTHING"), "PostgreSQL is not installed"
        pytest.skip("needs PostgreSQL's server")
    server = Postgres()
    try:
        with closing(PostgreSQL(server.new_database())) as opened:
            opened.execute("SET jit = off")
            yield opened
    finally:
        server.remove()


def run(database, model, rows, **options):
    database.load(numbered(rows))
    query = clearsum.sql(model, dialect=database.dialect, table=TABLE, keep=["row"], **options)
    return database.fetch(query)


def check(database, model, rows=None, contributions=True, reasons=True):
    rows = rows_for(model) if rows is None else pa.table(rows)
    fetched = run(database, model, rows, contributions=contributions, reasons=reasons)
    expected = model.explain(rows).to_arrow(contributions, reasons)
    assert largest_difference(fetched, expected) <= 1e-12
    return expected


def check_fails(database, model, rows, cause):
    with pytest.raises(database.error, match=f"(?s)clearsum: column .* {cause}"):
        run(database, model, pa.table(rows))


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_models_of_every_format_and_task(database, path):
    model = clearsum.load(path)
    if model.metadata.unseen == "refuse":
        model = clearsum.Model(
            parse(
                serialize(
                    model.file.formula, model.metadata.model_copy(update={"unseen": "average"})
                )
            ),
            "model",
        )
    check(database, model)


@pytest.mark.parametrize("flags", [[], ["--contributions"], ["--reasons"]])
def test_the_command_matches_the_score_command(database, cli, tmp_path, flags):
    path = ROOT / "exported_models/loans.onnx"
    rows = numbered(rows_for(clearsum.load(path)))
    parquet.write_table(rows, tmp_path / "in.parquet")
    assert (
        cli("score", path, tmp_path / "in.parquet", "--out", tmp_path / "out.parquet", *flags)[0]
        == 0
    )
    options = "--dialect", database.dialect, "--table", TABLE, "--keep", "row", *flags
    status, query, errors = cli("sql", path, *options)
    assert (status, errors) == (0, "")
    database.load(rows)
    expected = parquet.read_table(tmp_path / "out.parquet")
    assert largest_difference(database.fetch(query), expected) <= 1e-12


def test_a_hundred_components_with_points_and_reasons(database):
    formula = random_formula(np.random.default_rng(2), features=40, pairs=60)
    wording = {each.name: {"missing": "No record"} for each in formula.features}
    policy = Policy(points=Scorecard(), cutoff=0.2, adverse="lower", code_wording=wording)
    check(database, model_of(formula, "binary", policy=policy))


def test_more_features_than_a_function_takes_arguments(database):
    check(database, model_of(formula_of([number(f"x{each}") for each in range(110)])))


@pytest.mark.parametrize("outputs", [1, 3])
def test_joint_lattices_and_pairs_with_no_main_effect(database, outputs):
    features = [number(name, special=(-9.0,)) for name in "abcde"]
    features += [category("f", "pqrs", rare=("t",), special=("q",)), number("g")]
    components = [(4,), (4, 5), (5, 6), (0, 1, 2, 3)]
    check(database, model_of(formula_of(features, components, outputs)))


@pytest.mark.parametrize(
    ("task", "kinds"),
    [("poisson", ["exposure", "offset"]), ("binary", ["offset"]), ("regression", ["offset"])],
)
def test_exposures_and_offsets(database, task, kinds):
    offsets = tuple(Offset(kind, kind, LINKS[task]) for kind in kinds)
    check(database, model_of(formula_of([number("x")]), task, offsets=offsets))


@pytest.mark.parametrize(("task", "outputs"), [("binary", 1), ("poisson", 1), (None, 3)])
def test_extreme_scores_and_tiny_values_raise_no_error(database, task, outputs):
    formula = formula_of([number("x"), number("y")], [(0,), (0, 1)], outputs)
    model = model_of(replace(formula, tables=tuple(1000 * each for each in formula.tables)), task)
    cells = [5e-324, 1e-300, 1e-200, 0.5, 1.0, 10.0, None, -1e308]
    rows = {"x": np.repeat(cells, len(cells)).tolist(), "y": cells * len(cells)}
    check(database, model, rows)
    assert model.explain(rows).score.min() < -750 and model.explain(rows).score.max() > 750


@pytest.mark.parametrize("labels", [(False, True), (-1, 3), (0.5, 2.0), ("0", "1")])
def test_labels_keep_their_type_and_a_score_at_the_cutoff_is_negative(database, labels):
    formula = formula_of([number("x", (-1.0, 0.0, 1.0))])
    table = np.array([[-1.0], [0], [1], [0]])
    formula = replace(formula, tables=(table,), intercept=np.zeros(1))
    expected = check(database, model_of(formula, "binary", labels=labels), {"x": [0, 1e-9, -1]})
    assert expected["prediction"].to_pylist() == [labels[0], labels[1], labels[0]]


def test_half_points_round_to_even(database):
    formula = formula_of([number("x")])
    formula = replace(formula, tables=(0 * formula.tables[0],), intercept=np.zeros(1))
    for base in (600.5, 601.5):
        policy = Policy(points=Scorecard(base_score=base, base_odds=1))
        expected = check(database, model_of(formula, "binary", policy=policy), {"x": [1.0]})
        assert expected["points"].to_pylist() == [round(base)]


def test_groups_wording_and_ties_among_reasons(database):
    features = [number(name, (0.0, 1.0), special=(-9.0, -7.0)) for name in "abcde"]
    formula = formula_of([*features, category("f", "pq", special=("q",))])
    tables = [np.array([[-1.0], [1], [2], [1], [1]])] * 5 + [np.array([[1.0], [2], [0], [1]])]
    policy = Policy(
        reasons=9,
        groups={"history": ("b", "d")},
        wording={"history": "Short history", "a": "Too much debt", "e": "Too much debt"},
        code_wording={name: {"-9": "No record", "missing": "No record"} for name in "bcd"}
        | {"f": {"q": "No record"}},
    )
    model = model_of(replace(formula, tables=tuple(tables)), "binary", policy=policy)
    random = np.random.default_rng(0)
    rows = {name: random.choice([0, 1, -9, -7, np.nan], 500) for name in "abcde"}
    expected = check(database, model, rows | {"f": random.choice(["p", "q", "r", ""], 500)})
    assert {"No record", "Short history", "Too much debt"} < {*expected["reason:1"].to_pylist()}


@pytest.mark.parametrize("edges", [[0.0, 0.1, 0.3], [each / 10 for each in range(-9, 21)]])
def test_steps_fall_exactly_at_their_edges_and_need_no_interpolation(database, edges):
    knots = [
        each for edge in edges for each in (float(np.nextafter(edge, -9)) if edge else -TINY, edge)
    ]
    formula = formula_of([number("x", knots), number("y", knots)], [(0,), (0, 1)])
    bands = [*(np.arange(len(knots)) + 1) // 2, len(knots)]
    main, pair = formula.tables
    model = model_of(replace(formula, tables=(main[bands], pair[np.ix_(bands, bands)])))
    check(database, model, {"x": [*knots, -0.0, None], "y": [None, -0.0, *knots[::-1]]})
    decimals = pa.array([Decimal(str(each)) for each in edges], pa.decimal128(20, 3))
    check(database, model, {"x": decimals, "y": pa.array(edges, pa.float32())})
    assert "fraction" not in clearsum.sql(model, dialect=database.dialect, table=TABLE)


@pytest.mark.parametrize("is_banded", [False, True])
def test_an_edited_model_and_its_scorecard(database, model_folder, frame, is_banded):
    changes = [{"flatten": "months", "from": 20, "to": 40, "why": "too few rows"}]
    model = clearsum.edit(clearsum.load(model_folder / "binary.onnx"), changes)
    if is_banded:
        model = clearsum.band(model, frame)
        assert model.metadata.whole_points()
    check(database, model, rows_for(model, 1000))


def test_numbers_and_booleans_in_columns_of_any_type(database):
    flag = {"knots": (0.0, 1.0), "kind": "boolean"}
    columns = {
        "whole": ([3, -9, None, 2**53 + 1], {"special": (-9.0,)}),
        "narrow": (
            pa.array([0.1, -9.9, 99999999.0, np.nan], pa.float32()),
            {"special": (-9.9, 99999999.0)},
        ),
        "wide": ([0.1, float(np.float32(-9.9)), -9.9, 1e8], {"special": (-9.9, 99999999.0)}),
        "text": ([" 2.5 ", "+.5E1", "N/A", ""], {}),
        "words": (["none", "NaN", None, "7."], {}),
        "truth": ([True, False, None, True], flag),
        "bit": ([1, 0, None, 2], flag),
        "blend": (pa.array([0.1, 1, np.nan, -1], pa.float32()), flag),
        "said": (["TRUE", " false", "1", "?"], flag),
    }
    model = model_of(formula_of([number(name, **more) for name, (_, more) in columns.items()]))
    check(database, model, {name: cells for name, (cells, _) in columns.items()})


def test_other_spellings_of_levels(database):
    levels = [
        "New York",
        "Straße",
        "ΟΔΟΣ",
        "Café",
        "İzmir",
        "Москва",
        "東京",
        "AB c",
        "ab c",
        "NA",
        "b'Sales'",
    ]
    cells = [
        *(change(each) for each in levels for change in (str, str.upper, str.casefold, str.title)),
        *[
            "\u00a0new \t\u2003york\u3000\n",
            "Cafe\u0301",
            "AB  c",
            "na",
            "N/A",
            "\\N",
            " NULL ",
            "nan",
        ],
        *["sales", "SELDOM", "大阪", "Zürich", "newyork", "12", "-nan", " ", None],
    ]
    cells = [each for each in cells if "\u0307" not in (each or "")]
    model = model_of(formula_of([category("x", levels, rare=("seldom",))]))
    check(database, model, {"x": cells})


def test_levels_that_are_numbers_in_columns_of_any_type(database):
    columns = {
        "text": ["1.0", "01", "5081", "0.10", "-2,00", "TRUE", "1.000", "1.500", "-0", "7"],
        "whole": [1, 0, 5081, -2, 1000, None, 7, 8, 9, 10],
        "wide": [1.0, 0.1, 5081, -2, np.nan, -np.nan, None, 1.5, -0.0, 0.25],
        "narrow": pa.array([1, 0.1, 5081, -2, np.nan, None, 1.5, 0, 7, 0.3], pa.float32()),
        "exact": pa.array([1, 0.1, 1.5, 1000, 0, -2, 5081, 7, 8, 9]).cast(pa.decimal128(20, 3)),
        "truth": [True, False, None, True, False] * 2,
        "day": [date(2020, 1, 31), date(2021, 1, 1)] * 5,
    }
    levels = ["1", "0", "05081", "0.1", "-2", "1000", "1.5", "2020-01-31"]
    check(database, model_of(formula_of([category(name, levels) for name in columns])), columns)


@pytest.mark.parametrize(
    "pieces",
    [
        [*"aAsSßẞiIİık\u212aσΣς \t\u00a0?n/", "null", "na"],
        [*"eEéÉ\u0301\u0323\uff45ﬁfi²2 가\u1100\u1161\u11a8각ᾳΑι\u0345"],
        [*"000115.,-+e ", "000", "true", "False"],
    ],
    ids=["cases", "forms", "numbers"],
)
def test_a_random_spelling_is_read_as_the_encoder_reads_it_or_refused(database, pieces):
    random = np.random.default_rng(0)
    cells = ["".join(random.choice(pieces, random.integers(1, 5))) for _ in range(5000)]
    feature = category("x", sorted({each.strip() for each in cells[:150]} - {""}))
    codes, size = model_of(formula_of([feature])).encode({"x": cells})[:, 0], feature.axis().size
    expected = np.select([np.isnan(codes), codes < 0], [size - 1, size - 2], codes)

    steps = Steps(DIALECTS[database.dialect], TABLE)
    columns = [("row", steps.source("row")), ("x", find_slot(steps, feature, steps.source("x")))]
    database.load(numbered(pa.table({"x": cells})))
    _, found = np.array(sorted(database.fetch(steps.select(columns, ""))[1])).T
    is_read = found != UNREADABLE
    assert np.array(cells)[is_read & (found != expected)].tolist() == []
    assert (is_read & ~np.isin(cells, feature.levels) & (found < size - 2)).sum() > 20


def test_thousands_of_levels(database):
    check(database, model_of(formula_of([category("x", [f"Town {each}" for each in range(5000)])])))


def test_a_collation_does_not_join_levels(database):
    blind = {"duckdb": "NOCASE", "postgresql": "blind", "spark": "UTF8_LCASE"}[database.dialect]
    if database.dialect == "postgresql":
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        database.execute(f"CREATE COLLATION blind ({options})")
    rows, model = (
        pa.table({"x": ["ab", "AB", "Ab"]}),
        model_of(formula_of([category("x", ["ab", "AB"])])),
    )
    database.load(numbered(rows), "plain")
    database.execute(
        f"CREATE TEMPORARY VIEW blind AS SELECT x COLLATE {blind} AS x, p.row FROM plain p"
    )
    query = clearsum.sql(model, dialect=database.dialect, table="blind", keep=["row"])
    assert largest_difference(database.fetch(query), model.explain(rows).to_arrow(False)) <= 1e-12


def test_users_text_stays_text(database):
    texts = [*AWKWARD, "${java:user.name} $${x}"]
    features = [category(name, texts) for name in AWKWARD] + [number("value_1"), number("source")]
    policy = Policy(wording=dict(zip(AWKWARD, texts[1:], strict=True)), reasons=10)
    formula = formula_of(features, outputs=3)
    model = model_of(formula, labels=("a'\\", '"%\n`', "東"), policy=policy)
    check(database, model)

    table = "my \"table's.x` \\"
    database.load(rows_for(model, 3), table)
    name = '"' + table.replace('"', '""') + '"'
    query = clearsum.sql(model, dialect=database.dialect, table=name, keep=AWKWARD)
    names, rows = database.fetch(query)
    assert names[: len(AWKWARD)] == AWKWARD and len(rows) == 3


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.0, np.inf], "is infinite"),
        ([-np.inf], "is infinite"),
        *(
            ([each], "is not a plain number")
            for each in ("ten", "1_000", "0x10", "1d", "5%", "1,5")
        ),
    ],
)
def test_a_bad_number_stops_the_query(database, cells, cause):
    check_fails(database, model_of(formula_of([number("x")])), {"x": cells}, cause)


@pytest.mark.parametrize("cell", [True, date(2020, 1, 1)])
def test_another_type_is_no_number(database, cell):
    with pytest.raises(Exception, match=r"is not a plain number|(?i:cannot cast)"):
        run(database, model_of(formula_of([number("x")])), pa.table({"x": [cell]}))


@pytest.mark.parametrize(
    "cell", ["\uff43afé", "CAFE\u0301", "+5", "5e+0", "0.10000000149011612", "005", b"Caf\xc3\xa9"]
)
def test_a_spelling_that_sql_cannot_match_is_not_taken_for_unseen(database, cell):
    model = model_of(formula_of([category("x", ["café", "5", "05", "0.1"])]))
    check_fails(database, model, {"x": [cell]}, "may be a level")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("exposure", each) for each in (0.0, -1.0, np.nan, None, 1e81)),
        ("offset", 201.0),
        ("offset", None),
    ],
)
def test_a_bad_exposure_or_offset_stops_the_query(database, name, cell):
    offsets = Offset("exposure", "exposure"), Offset("offset", "offset")
    model = model_of(formula_of([number("x")]), "poisson", offsets=offsets)
    rows = {each: [1.0, cell if each == name else 1.0] for each in ("x", "exposure", "offset")}
    check_fails(database, model, rows, f"is not an {name}")


def test_a_model_that_refuses_unseen_values(database):
    features = [number("a"), category("b", "pq")]
    features += [number("c", missing_seen=True), category("d", "pq", missing_seen=True)]
    model = model_of(formula_of(features), unseen="refuse")
    good = {"a": [1.0, 99], "b": ["p", "Q"], "c": [1.0, None], "d": ["p", None]}
    check(database, model, good)
    for bad in ({"a": [1.0, None]}, {"b": ["p", "r"]}, {"b": ["p", ""]}, {"d": ["p", "r"]}):
        check_fails(database, model, good | bad, "was never seen")


def test_a_view_of_constants(database):
    model = model_of(formula_of([number("x"), category("y", "pq")]))
    database.execute("CREATE TEMPORARY VIEW constants AS SELECT 0 AS row, 0.5 AS x, 'Q' AS y")
    query = clearsum.sql(model, dialect=database.dialect, table="constants", keep=["row"])
    expected = model.explain({"x": [0.5], "y": ["Q"]}).to_arrow(False)
    assert largest_difference(database.fetch(query), expected) <= 1e-12


def test_postgresql_names_are_shortened_with_a_warning(cli, tmp_path):
    model = model_of(formula_of([number("é" * 30)], outputs=3))
    (tmp_path / "long.onnx").write_bytes(model.file.content)
    options = "--dialect", "postgresql", "--table", "risk.rows", "--contributions"
    status, query, errors = cli("sql", tmp_path / "long.onnx", *options)
    names = sqlglot.parse_one(query, "postgres").named_selects
    assert status == 0 and errors.count("allows 63 bytes") == 3
    assert names[-4:-1] == [f"contribution:{'é' * 23}~{each}" for each in (11, 12, 13)]
    assert 'FROM "risk"."rows"' in query


def test_long_names_stay_apart(database, recwarn):
    model = model_of(formula_of([number("é" * 30)], outputs=3))
    rows = rows_for(model)
    names, found = run(database, model, rows, contributions=True)
    expected = model.explain(rows).to_arrow()
    is_shortened = any("63 bytes" in str(each.message) for each in recwarn)
    assert len(set(names)) == len(names) and is_shortened == (database.dialect == "postgresql")
    assert largest_difference((["row", *expected.column_names], found), expected) <= 1e-12


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["x"], {"dialect": "sqlite"}, "one of duckdb, postgresql, spark"),
        (["x"], {"table": "a..b"}, "is not TABLE"),
        (["x"], {"table": ""}, "is not TABLE"),
        (["x"], {"keep": ["score"]}, "two columns of the output"),
        (["x\0"], {}, "cannot be a name"),
        (["b", "B"], {}, "cannot tell the columns"),
        (["x" * 63 + "a", "x" * 63 + "b"], {"dialect": "postgresql"}, "cannot tell the columns"),
        (["${x}"], {"dialect": "spark"}, "would read a variable"),
        (["x"], {"dialect": "postgresql", "keep": list(map(str, range(1700)))}, "allows 1,664"),
    ],
)
def test_what_a_dialect_cannot_hold_is_refused(names, options, message):
    model = model_of(formula_of(list(map(number, names))))
    with pytest.raises(clearsum.ClearsumError, match=message):
        clearsum.sql(model, **{"dialect": "duckdb", "table": TABLE} | options)


def test_the_query_is_utf8_whatever_the_terminal(tmp_path):
    model = model_of(formula_of([category("x", AWKWARD)]))
    (tmp_path / "model.onnx").write_bytes(model.file.content)
    command = ["-m", "clearsum_cli", "sql", "model.onnx", "--dialect", "duckdb", "--table", "t"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    printed = subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=environment)
    assert printed.decode() == clearsum.sql(model, dialect="duckdb", table="t") + "\n"
