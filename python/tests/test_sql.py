"""Exported SQL gives `predict`'s values or an error, never another number."""

import contextlib
import csv
import datetime
import decimal
import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot
from conftest import command_fit, command_predict, mixed, run, timed_rows
from pyspark.errors import PySparkException
from ridge_stream import Ridge

FAILURES = (duckdb.Error, sqlite3.Error, psycopg.Error, PySparkException)
POSTGRES_TYPES = {"double": "float8", "float": "real", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}
POSTGRES_TYPES |= {"decimal128(5, 2)": "numeric(5, 2)", "timestamp[us]": "timestamp"}
POSTGRES_TYPES |= {"timestamp[us, tz=America/New_York]": "timestamptz"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def export(dialect, *options):
    done = run("export", "--format", "sql", "--dialect", dialect, "-o", "model.sql", *options)
    assert done.returncode == 0, done.stderr
    with open("model.sql", newline="") as file:
        return file.read()


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, on loopback. It will not run as root."""
    programs = os.path.dirname(shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb")))
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def control(program, *arguments):
            command = [f"{programs}/{program}", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        control("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        control("pg_ctl", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "-l", f"{folder}/log", "start")
        try:
            with psycopg.connect(host="127.0.0.1", port=port, user="test", dbname="postgres", autocommit=True) as link:
                yield link
        finally:
            control("pg_ctl", "-m", "immediate", "stop")


def on_duckdb(_, table, name, sql):
    return duckdb.connect().register(name, table).execute(sql).fetchall()


def on_sqlite(_, table, name, sql):
    def stored(value):
        return str(value) if isinstance(value, datetime.date | decimal.Decimal) else value

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"create table {quoted(name)} ({', '.join(map(quoted, table.column_names))})")
        rows = [list(map(stored, row.values())) for row in table.to_pylist()]
        database.executemany(f"insert into {quoted(name)} values ({', '.join('?' * table.num_columns)})", rows)
        return database.execute(sql).fetchall()


def on_postgresql(request, table, name, sql):
    link = request.getfixturevalue("postgres")
    columns = [f"{quoted(field.name)} {POSTGRES_TYPES.get(str(field.type), 'text')}" for field in table.schema]
    link.execute(f"drop table if exists {quoted(name)}; create table {quoted(name)} ({', '.join(columns)})")
    with link.cursor().copy(f"copy {quoted(name)} from stdin") as copy:
        for row in table.to_pylist():
            copy.write_row(list(row.values()))
    return link.execute(sql).fetchall()


def on_spark(request, table, name, sql):
    spark = request.getfixturevalue("spark")
    spark.createDataFrame(table).createOrReplaceTempView(f"`{name}`")
    return [tuple(row) for row in spark.sql(sql).collect()]


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "spark"])
def score(request):
    """Runs the model's SQL on a table in each engine, and returns its rows in order."""

    def scores(table, name="data"):
        sql = export(request.param, "--table", name, "--keep", "row id")
        numbered = table.append_column("row id", pa.array(range(len(table))))
        rows = sorted(globals()[f"on_{request.param}"](request, numbered, name, sql))
        return np.array([row[1:] for row in rows])

    return scores


HOSTILE = {"a": "O'Brien\\", "b": '"; DROP TABLE t; --`', "city": "<script>", "w": "=1+1"}
HOSTILE_LEVELS = {"São Paulo": "\\'); DROP TABLE t; -- ${env:HOME} %s\n"}


def fit_hostile_model():
    frame = mixed().replace({"city": HOSTILE_LEVELS}).assign(on=lambda rows: rows.k > 3, y2=lambda rows: -rows.y)
    frame.rename(columns=HOSTILE).to_parquet("t.parquet")
    command_fit("-i", "t.parquet", "-t", "y,y2", "-l", 1, "--categorical", "k", "--degree", 6, "--interactions")


def test_powers_products_levels_gaps_and_hostile_names(score):
    fit_hostile_model()
    new = mixed(500, seed=1).replace({"city": HOSTILE_LEVELS | {"Oslo": "unseen"}}).astype({"k": float})
    new = new.assign(on=new.k > 3).rename(columns=HOSTILE)
    new.loc[::7, "k"] = np.nan
    new.loc[::11, "k"] = 99
    table = pa.table({name: pa.array(new[name], from_pandas=name == "<script>") for name in new})
    pq.write_table(table, "new.parquet")
    np.testing.assert_allclose(score(table, 'my "rows"'), command_predict("-i", "new.parquet"), rtol=1e-9, atol=1e-9)


def single(values):
    return pa.array(values, pa.float32())


def days(*numbers):
    return pa.array([datetime.date(2024, 3, number) for number in numbers])


CODES = ["--categorical", "g"]
LONG = 2**60
# The training values, the options, columns whose values SQL must give, and those that it may refuse.
CASES = {
    "numbers": (
        [1.0, 2.0, 4.0],
        ["--na-values=-9999,-99.9,?"],
        [
            [0.1 + 0.2, None, np.nan, -9999],
            single([0.1, -99.9]),
            [True, False, None],
            [3, -9999],
            pa.array([decimal.Decimal("1.25")], pa.decimal128(5, 2)),
            ["", " 2.5 ", "TRUE", "false", "NA", "\\N", "?", "-9999.0", "1e-3", ".5"],
        ],
        [["abc"], ["1,5"], ["2 kg"], ["$4"], ["1-2"], ["1e"], [np.inf], days(1)],
    ),
    "a pandas category": (
        pa.array([1.0, 2.0, 3.0]).dictionary_encode(),
        [],
        [[1.0, 3.0, 4.0, None, np.nan], [2, 9], ["1", "2.0", " 3", "x", "", "NA", "1-2"], single([2])],
        [days(1)],
    ),
    "fractions": ([0.1, 1 / 3, 1e-5], CODES, [[0.1, 1 / 3, 1e-5, 0.5], single([0.1, 1 / 3]), ["0.10", "1e-05"]], []),
    "booleans": ([True, False, None], CODES, [[True, False, None], ["TRUE", "False", "", "NA"], [1, 0]], [[2]]),
    "padding": (["a  ", "NA", None], [], [["a", "a  ", "\ta", "NA", "na", "A", "", " ", None]], [[1]]),
    "twins": (["7", "007", "a "], CODES, [["7", "007", "a", "8", "null"], [8]], [[7], ["7.0"], [" 7"]]),
    "padded twins": (["a", "a ", "true"], [], [["a", "a ", "TRUE"]], [[" a"], [True]]),
    "long ids": ([LONG + 1, LONG + 2, 5], CODES, [[LONG + 2, LONG + 3, 5]], [[float(LONG)], single([float(LONG)])]),
    "dates": (
        days(1, 2, 13),
        CODES,
        [days(2, 20), ["2024-03-13"], days(1).cast(pa.timestamp("us")), [20240302]],
        [["13/03/2024"], [5]],
    ),
}


@pytest.mark.filterwarnings("ignore:values with a level unseen")
@pytest.mark.parametrize("case", CASES)
def test_a_value_of_any_type_gives_the_prediction_or_an_error(request, score, case):
    training, options, sure, unsure = CASES[case]
    pq.write_table(pa.table({"g": training, "y": [10, 20, 60]}), "t.parquet")
    command_fit("-i", "t.parquet", "-l", 0.1, *options)
    model = Ridge.load("ridge-model.json")
    for values in sure:
        table = pa.table({"g": values})
        np.testing.assert_allclose(score(table)[:, 0], model.predict(table), rtol=1e-12, err_msg=str(values))
    for values in unsure:
        table = pa.table({"g": values})
        try:
            found = score(table)[:, 0]
        except FAILURES:
            continue
        if request.node.callspec.params["score"] == "sqlite" and pa.types.is_date(table["g"].type):
            # SQLite has no dates, so what it scored is their text.
            table = pa.table({"g": table["g"].cast(pa.string())})
        np.testing.assert_allclose(found, model.predict(table), rtol=1e-12, err_msg=str(values))


def test_a_column_that_the_table_lacks_is_the_engines_error(score):
    mixed()[["a", "city", "y"]].to_parquet("t.parquet")
    command_fit("-i", "t.parquet")
    for name, values in [("a", [1.0]), ("city", ["Oslo"])]:
        with pytest.raises(FAILURES):
            score(pa.table({name: values}))


@pytest.mark.parametrize("delimiter, mark", [(",", "point"), (";", "comma")])
def test_the_default_text_runs_on_a_table_of_imported_csv(delimiter, mark):
    """SQLite's `.import` makes every cell text, and an empty one the empty text."""
    frame = mixed(200).assign(on=lambda rows: np.where(rows.k > 3, "TRUE", "FALSE")).astype({"k": float})
    frame.to_csv("t.csv", index=False, sep=delimiter, decimal="." if mark == "point" else ",")
    command_fit("-i", "t.csv", "--categorical", "k", "--decimal", mark)
    with open("t.csv", newline="") as file:
        table = pa.Table.from_pylist(list(csv.DictReader(file, delimiter=delimiter)))
    sql = run("export", "--format", "sql", "-o", "-").stdout
    for engine in (on_duckdb, on_sqlite):
        np.testing.assert_allclose(engine(None, table, "data", sql), command_predict("-i", "t.csv"), rtol=1e-12)


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake"])
def test_the_dialects_that_are_not_run_parse_with_their_names_and_levels_intact(dialect):
    fit_hostile_model()
    [query] = sqlglot.parse(export(dialect, "--keep", "y", "--table", "sales.orders"), read=dialect)
    assert query.named_selects == ["y", "prediction_y", "prediction_y2"]
    columns = {column.name for column in query.find_all(sqlglot.exp.Column) if column.table == "source"}
    assert columns == set(pd.read_parquet("t.parquet").columns) - {"y2"}
    texts = {literal.this for literal in query.find_all(sqlglot.exp.Literal)}
    texts |= {bytes.fromhex(literal.this).decode() for literal in query.find_all(sqlglot.exp.HexString)}
    assert "O'Brien" in texts and any(text.startswith("\\'); DROP TABLE t; -- ") for text in texts)


@pytest.mark.parametrize(
    "formula",
    [
        "log(y) ~ s(a, 5) + city:s(b, 3) + s(a, 3):s(b, 3) + a:C(k) + missing(a) + missing(city) + I(b^a / (1 - b))",
        "sqrt(y) ~ s(t, 4) + year(t) + yearday(t) + month(t) + weekday(t):hour(t) + date(t) + log1p(clip(a, 0, 1))",
    ],
)
def test_a_formula_gives_the_same_in_sql(score, formula):
    rows = timed_rows(600)
    rows.t = rows.t.dt.as_unit("us")
    rows[:400].to_parquet("t.parquet")
    command_fit("-i", "t.parquet", "--formula", formula, "-l", 1)
    rows.loc[590:, ["b", "t", "k"]] = None
    rows.to_parquet("all.parquet")
    expected = command_predict("-i", "all.parquet").to_numpy()
    np.testing.assert_allclose(score(pq.read_table("all.parquet")), expected, rtol=1e-9)
