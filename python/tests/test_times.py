import os
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ridge_stream.spark
from conftest import ZONE, command_fit, command_predict, run
from ridge_stream import Ridge

HOURS = ["--formula", "y ~ hour(t)", "-l", 1e-9]


def hourly(zone="America/New_York"):
    """Times on both sides of a change of the clocks, whose target is their hour."""
    times = pd.Series(pd.date_range("2024-03-07", periods=200, freq="h", tz="UTC")).dt.tz_convert(zone)
    return pd.DataFrame({"t": times, "y": times.dt.hour.astype(float)})


@pytest.mark.parametrize("zone", ["America/New_York", None])
@pytest.mark.parametrize(
    "unit, options",
    [
        ("s", {}),
        ("ns", {"coerce_timestamps": "ms"}),
        ("ms", {"coerce_timestamps": "us"}),
        ("ns", {"version": "1.0"}),
        ("us", {"use_deprecated_int96_timestamps": True}),
        ("s", {"use_deprecated_int96_timestamps": True}),
    ],
)
def test_parquet_has_the_hours_that_pandas_reads_back(zone, unit, options):
    rows = hourly(zone)
    rows.assign(t=rows.t.dt.as_unit(unit)).to_parquet("t.parquet", **options)
    assert command_fit("-i", "t.parquet", *HOURS)["columns"][0]["zone"] == (zone or "none")
    expected = pd.read_parquet("t.parquet").t.dt.hour
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, expected, atol=1e-6)


def test_a_zone_that_only_the_metadata_of_pandas_has_is_kept():
    table = pa.Table.from_pandas(hourly())
    with pq.ParquetWriter("t.parquet", table.schema, store_schema=False) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"pandas": table.schema.metadata[b"pandas"]})
    assert command_fit("-i", "t.parquet", *HOURS)["columns"][0]["zone"] == "America/New_York"


def test_partial_fit_takes_every_name_of_one_zone():
    table = pa.Table.from_pandas(hourly("UTC"))

    def in_zone(zone, rows):
        return table.set_column(0, "t", table["t"].cast(pa.timestamp("us", zone)))[rows]

    model = Ridge(1e-4, formula="y ~ hour(t)").partial_fit(in_zone("UTC", slice(8)))
    model.partial_fit(in_zone("Etc/UTC", slice(8, 16))).partial_fit(in_zone("+00:00", slice(16, 24)))
    with pytest.raises(ValueError, match="different time zones"):
        model.partial_fit(in_zone("Europe/London", slice(24, 99)))
    np.testing.assert_allclose(model.predict(in_zone("Asia/Tokyo", slice(None))), table["y"], atol=1e-2)


def test_time_zone_puts_every_call_into_one():
    rows = hourly()
    model = Ridge(1e-4, formula="y ~ hour(t)", time_zone="America/New_York")
    model.partial_fit(rows.assign(t=rows.t.dt.tz_convert("UTC"))[:12])
    model.partial_fit(rows.assign(t=rows.t.dt.tz_localize(None))[12:])
    np.testing.assert_allclose(model.predict(rows), rows.y, atol=1e-2)


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "15min", "s"])
def test_a_period_is_its_first_instant(frequency):
    periods = pd.period_range("1965-03-01", periods=30, freq=frequency)
    seconds = (periods.start_time - periods.start_time[0]).total_seconds()
    rows = pd.DataFrame({"t": periods, "y": seconds / seconds[1]})
    rows.to_parquet("t.parquet")
    starts = rows.assign(t=periods.start_time)
    np.testing.assert_allclose(Ridge(0, features="t").fit(rows).predict(starts), rows.y, atol=1e-5)
    Ridge(0, features="t").fit(starts).save("ridge-model.json")
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, rows.y, atol=1e-5)


def test_periods_give_the_window_and_the_weights():
    years = pd.PeriodIndex(["2005", "2005", "2024", "2024"], freq="Y")
    rows = pd.DataFrame({"year": years, "x": [0, 1, 0, 1], "y": [0, 1, 0, 3]})
    assert Ridge(0, time_column="year", half_life="1y").fit(rows).coef_ == pytest.approx([3], abs=1e-4)
    rows.to_parquet("t.parquet", row_group_size=2)
    model = command_fit("-i", "t.parquet", "--time-column", "year", "--until", "2020-01-01", "-l", 0)
    assert model["rows"] == 2 and model["targets"][0]["coefficients"] == pytest.approx([1])

    rows.assign(year=years.asfreq("M")).to_parquet("u.parquet")
    done = run("-i", "t.parquet", "u.parquet", "--time-column", "year")
    assert done.returncode == 1 and "u.parquet" in done.stderr and "Periods" in done.stderr


def test_what_spark_writes_has_one_hour_everywhere(spark):
    assert spark.conf.get("spark.sql.session.timeZone") == ZONE
    rows = hourly("UTC").assign(id=range(200))
    spark.createDataFrame(pa.Table.from_pandas(rows)).coalesce(1).write.parquet(os.path.abspath("d"))
    [file] = Path("d").glob("*.parquet")
    assert pq.ParquetFile(file).schema.column(0).physical_type == "INT96"
    frame = spark.read.parquet(os.path.abspath("d"))
    frame.createOrReplaceTempView("data")
    link = duckdb.connect()
    link.execute(f"set timezone = '{ZONE}'")
    link.register("data", pa.Table.from_pandas(rows))

    def sql(dialect):
        done = run("export", "--format", "sql", "--dialect", dialect, "--keep", "id", "--table", "data", "-o", "m.sql")
        assert done.returncode == 0, done.stderr
        return Path("m.sql").read_text()

    assert command_fit("-i", "d", *HOURS)["columns"][0]["zone"] == "UTC"
    found = [
        command_predict("-i", "d", "--keep", "id"),
        ridge_stream.spark.predict(Ridge.load("ridge-model.json"), frame).toPandas(),
        spark.sql(sql("spark")).toPandas(),
        link.execute(sql("duckdb")).df(),
    ]
    for scored in found:
        np.testing.assert_allclose(scored.sort_values("id").prediction, rows.y, atol=1e-6)


def test_spark_places_knots_in_the_hours_of_its_session(spark):
    rows = hourly(ZONE).query("9 <= y <= 12")
    frame = spark.createDataFrame(pa.Table.from_pandas(rows, preserve_index=False)).repartition(2)
    model = ridge_stream.spark.fit(frame, formula="y ~ s(hour(t), 4)", alpha=1e-4)
    assert model.feature_names_ == Ridge(1e-4, formula="y ~ s(hour(t), 4)").fit(rows).feature_names_
    scored = ridge_stream.spark.predict(model, frame).toPandas()
    np.testing.assert_allclose(scored.prediction, scored.y, atol=1e-2)
