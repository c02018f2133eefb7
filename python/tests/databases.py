"""The databases that exported SQL is run on. The servers are the tests' own, and no session is in UTC."""

import contextlib
import datetime
import decimal
import glob
import math
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time

import duckdb
import psycopg
import pyarrow as pa
import pymysql
from pyspark.errors import PySparkException

ZONE = "America/Denver"
FAILURES = (duckdb.Error, sqlite3.Error, psycopg.Error, pymysql.Error, PySparkException)


def quoted(name, quote='"'):
    return quote + name.replace(quote, 2 * quote) + quote


def is_instant(kind):
    return pa.types.is_timestamp(kind) and kind.tz is not None


def rows_of(table, stored=lambda value: value):
    return [[stored(value) for value in row.values()] for row in table.to_pylist()]


class DuckDb:
    dialect = "duckdb"

    def __init__(self):
        self.link = duckdb.connect()
        self.run(f"set TimeZone = '{ZONE}'")

    def load(self, table, name):
        self.link.register(name, table)

    def run(self, sql):
        return self.link.execute(sql).fetchall()


class Sqlite:
    dialect = "sqlite"

    def __init__(self, link):
        self.link = link

    def load(self, table, name):
        def stored(value):
            return str(value) if isinstance(value, datetime.date | decimal.Decimal) else value

        self.run(f"drop table if exists {quoted(name)}")
        self.run(f"create table {quoted(name)} ({', '.join(map(quoted, table.column_names))})")
        insert = f"insert into {quoted(name)} values ({', '.join('?' * table.num_columns)})"
        self.link.executemany(insert, rows_of(table, stored))

    def run(self, sql):
        return self.link.execute(sql).fetchall()


class PostgreSql:
    dialect = "postgresql"
    TYPES = {"double": "float8", "float": "real", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}
    TYPES |= {"decimal128(5, 2)": "numeric(5, 2)", "timestamp[us]": "timestamp", "binary": "bytea"}

    def __init__(self, link):
        self.link = link
        self.run(f"set time zone '{ZONE}'")

    def load(self, table, name):
        types = [
            "timestamptz" if is_instant(kind) else self.TYPES.get(str(kind), "text") for kind in table.schema.types
        ]
        columns = [f"{quoted(column)} {kind}" for column, kind in zip(table.column_names, types, strict=True)]
        self.run(f"drop table if exists {quoted(name)}; create table {quoted(name)} ({', '.join(columns)})")
        with self.link.cursor().copy(f"copy {quoted(name)} from stdin") as copy:
            for row in rows_of(table):
                copy.write_row(row)

    def run(self, sql):
        cursor = self.link.execute(sql)
        return cursor.fetchall() if cursor.description else []


class MySql:
    """Its server is started in the zone, as it has no zones' names until they are loaded."""

    dialect = "mysql"
    TYPES = {"double": "double", "float": "float", "int64": "bigint", "bool": "boolean", "date32[day]": "date"}
    TYPES |= {"decimal128(5, 2)": "decimal(5, 2)", "timestamp[us]": "datetime(6)", "binary": "varbinary(16)"}

    def __init__(self, link):
        self.link = link
        self.run("create database test character set utf8mb4")
        self.run("use test")

    def load(self, table, name):
        def stored(value):
            if isinstance(value, datetime.datetime) and value.tzinfo:
                return value.astimezone(datetime.UTC)
            return None if isinstance(value, float) and math.isnan(value) else value

        types = [
            "timestamp(6)" if is_instant(kind) else self.TYPES.get(str(kind), "varchar(60)")
            for kind in table.schema.types
        ]
        columns = [f"{quoted(column, '`')} {kind}" for column, kind in zip(table.column_names, types, strict=True)]
        name = quoted(name, "`")
        self.run(f"drop table if exists {name}")
        self.run(f"create table {name} ({', '.join(columns)}) engine = MyISAM")
        self.run("set time_zone = '+00:00'")
        insert = f"insert into {name} values ({', '.join(['%s'] * table.num_columns)})"
        self.link.cursor().executemany(insert, rows_of(table, stored))
        self.run("set time_zone = 'SYSTEM'")

    def run(self, sql):
        cursor = self.link.cursor()
        cursor.execute(sql)
        self.warnings = cursor.warning_count
        return list(cursor.fetchall())


class Spark:
    dialect = "spark"

    def __init__(self, session):
        self.session = session

    def load(self, table, name):
        from pyspark.sql.pandas.types import from_arrow_schema

        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        self.session.createDataFrame(table, schema).createOrReplaceTempView(quoted(name, "`"))

    def run(self, sql):
        return [tuple(row) for row in self.session.sql(sql).collect()]


@contextlib.contextmanager
def open_duckdb():
    database = DuckDb()
    with database.link:
        yield database


@contextlib.contextmanager
def open_sqlite():
    with contextlib.closing(sqlite3.connect(":memory:")) as link:
        yield Sqlite(link)


@contextlib.contextmanager
def open_postgresql():
    """The server will not run as root."""
    programs = os.path.dirname(shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb")))
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def control(program, *arguments):
            command = [f"{programs}/{program}", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        control("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        control("pg_ctl", "-o", f"-F -h '' -p 5432 -k {folder}", "-l", f"{folder}/log", "start")
        try:
            with psycopg.connect(host=folder, port=5432, user="test", dbname="postgres", autocommit=True) as link:
                yield PostgreSql(link)
        finally:
            control("pg_ctl", "-m", "immediate", "stop")


@contextlib.contextmanager
def open_mysql():
    program = shutil.which("mysqld")
    assert program, "these tests need MySQL's server, mysqld, on the PATH"
    with tempfile.TemporaryDirectory() as folder:
        command = [os.path.realpath(program), "--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}"]
        command += ["--user=root"] * (os.geteuid() == 0)
        subprocess.run([*command, "--initialize-insecure"], check=True)
        command += [f"--socket={folder}/socket", "--skip-networking", "--mysqlx=OFF", "--skip-log-bin"]
        server = subprocess.Popen([*command, "--performance-schema=OFF"], env=os.environ | {"TZ": ZONE})
        try:
            deadline = time.monotonic() + 120
            while not os.path.exists(f"{folder}/socket"):
                assert server.poll() is None and time.monotonic() < deadline, "mysqld did not start"
                time.sleep(0.1)
            with pymysql.connect(unix_socket=f"{folder}/socket", user="root", autocommit=True) as link:
                yield MySql(link)
        finally:
            server.kill()
            server.wait()


@contextlib.contextmanager
def open_spark(session):
    zone = session.conf.get("spark.sql.session.timeZone")
    session.conf.set("spark.sql.session.timeZone", ZONE)
    yield Spark(session)
    session.conf.set("spark.sql.session.timeZone", zone)
