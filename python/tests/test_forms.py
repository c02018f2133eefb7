"""One table, as pandas, Polars, DuckDB and Spark write it in each format, gives one model and scores the same."""

import os

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from conftest import command_fit, command_predict
from pyspark.sql import functions
from ridge_stream import Ridge

WORDS = ["Oslo", "São Paulo", "O'Brien", "a, b", '12" pan', "x=1/2", "9 lives"]


def random_table(rng):
    rows = int(rng.integers(40, 200))

    def column(values, kind=None, gaps=True):
        mask = rng.random(rows) < (rng.choice([0, 0.15]) if gaps else 0)
        return pa.array(values, mask=mask) if kind is None else pa.array(values, mask=mask).cast(kind)

    days = np.datetime64("2024-01-01") + rng.integers(0, 90, rows)
    return pa.table(
        {
            "id": np.arange(rows),
            "x": column(rng.normal(size=rows)),
            "count": column(rng.choice([0, 1, 2, 7, -9999], rows), pa.int32()),
            "single": column(rng.integers(-40, 40, rows) / 8, pa.float32()),
            "price": column(rng.integers(0, 9000, rows) / 4, pa.decimal128(8, 2)),
            "flag": column(rng.random(rows) < 0.5),
            "day": column(days),
            "word": column(rng.choice(rng.choice(WORDS, 3, replace=False), rows)),
            "code": column(rng.choice([3, 10, 2**40], rows)),
            "is_on": column(rng.random(rows) < 0.5),
            "y": column(rng.normal(size=rows), gaps=False),
        }
    )


def write_forms(table, keys, spark):
    """Returns the path of each form. Folders are partitioned by `keys`."""
    pq.write_table(table, "pyarrow.parquet")
    pyarrow.feather.write_feather(table, "pyarrow.arrow")
    pyarrow.csv.write_csv(table, "pyarrow.csv")
    pq.write_to_dataset(table, "pyarrow", keys)

    # With a null, pandas turns integers into floats and booleans into objects. Its dates become timestamps.
    frame = table.to_pandas(date_as_object=False)
    frame.to_parquet("pandas.parquet")
    frame.astype({"word": "category", "code": "category"}).to_feather("pandas.arrow")
    frame.to_csv("pandas.csv")
    frame.to_parquet("pandas", partition_cols=keys)
    pd.read_csv("pyarrow.csv", float_precision="round_trip").to_parquet("pandas-from-csv.parquet")

    polars = pl.from_arrow(table)
    polars.write_parquet("polars.parquet")
    polars.with_columns(pl.col("word").cast(pl.Categorical)).write_ipc("polars.arrow")
    polars.write_csv("polars.csv")
    polars.write_parquet("polars", partition_by=keys)

    duckdb.from_arrow(table).write_csv("duckdb.csv")
    duckdb.from_arrow(table).write_parquet("duckdb", partition_by=keys)
    duckdb.read_csv("pandas.csv").select(*map(duckdb.ColumnExpression, table.column_names)).write_parquet(
        "duckdb-from-csv.parquet"
    )

    rows = spark.read.parquet(os.path.abspath("pyarrow.parquet")).coalesce(1)
    # A cast would give each date's midnight in the session's zone, which is another instant.
    midnights = functions.timestamp_seconds(functions.unix_date("day") * 86_400)
    rows.withColumn("day", midnights).write.parquet(os.path.abspath("spark-int96"))
    rows.write.csv(os.path.abspath("spark-csv"), header=True)
    rows.write.partitionBy(*keys).parquet(os.path.abspath("spark"))
    return sorted(os.listdir())


@pytest.mark.parametrize("seed", range(6))
def test_every_form_gives_one_model_and_scores_the_same(seed, spark):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    keys = [["word"], ["code"], ["is_on", "count"], ["flag"], ["code", "word"], ["count"]][seed]
    features = table.column_names[1:-1]
    options = {"alpha": 2, "features": features, "categorical": ["code", "is_on"], "na_values": "-9999"}
    reference = Ridge(**options).fit(table, target="y")
    expected = reference.predict(table)
    forms = write_forms(table, keys, spark)
    for form in forms:
        model = Ridge(**options).fit(form, target="y")
        assert sorted(model.feature_names_) == sorted(reference.feature_names_), form
        found = pd.Series(model.coef_, model.feature_names_)[reference.feature_names_]
        np.testing.assert_allclose(found, reference.coef_, rtol=1e-8, err_msg=form)
        # A loaded model has no keywords, so it must remember how to read.
        model.save("model.json")
        loaded = Ridge.load("model.json")
        for scored in (form, forms[rng.integers(len(forms))], table.to_pandas(), pl.from_arrow(table)):
            np.testing.assert_allclose(np.sort(loaded.predict(scored)), np.sort(expected), atol=1e-8, err_msg=form)


def test_kept_times_are_times_to_other_readers():
    seconds = pa.array(1_700_006_400 + 86_400 * np.arange(5), pa.timestamp("s"))
    rows = pa.table({"t": seconds, "d": seconds.cast(pa.date64()), "x": [1.0, 2, 4, 3, 7], "y": np.arange(5.0)})
    with pa.ipc.new_file("t.arrow", rows.schema) as writer:
        writer.write(rows)
    command_fit("-i", "t.arrow")
    kept = command_predict("-m", "ridge-model.json", "-i", "t.arrow", "--keep", "t,d")
    assert [list(kept.t), list(kept.d)] == [rows["t"].to_pylist(), rows["d"].to_pylist()]
