"""Delta tables that the `deltalake` package writes give the fit of the rows that it reads back."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import command_fit, mixed, run
from deltalake import DeltaTable, write_deltalake
from ridge_stream import Ridge


def rows(seed, first=0):
    frame = mixed(2000, seed).assign(id=np.arange(first, first + 2000))
    frame["day"] = np.datetime64("2024-03-01") + frame.k.to_numpy() % 3
    frame["day"] = frame.day.dt.date
    return pa.Table.from_pandas(frame, preserve_index=False)


def assert_fits_live_rows(*options):
    live = DeltaTable("t").to_pyarrow_table()
    features = [name for name in live.column_names if name != "y"]
    expected = Ridge(alpha=3, features=features).fit(live, target="y")
    model = command_fit("-i", "t", "-l", 3, "--features", ",".join(features), *options)
    found = dict(zip(model["features"], model["targets"][0]["coefficients"], strict=True))
    assert model["rows"] == len(live)
    assert found == pytest.approx(dict(zip(expected.feature_names_, expected.coef_, strict=True)), rel=1e-7)


@pytest.mark.parametrize("keys", [None, ["city"], ["day", "k"]])
def test_every_kind_of_change(keys):
    def merge():
        merger = DeltaTable("t").merge(rows(4, 3000), "old.id = new.id", source_alias="new", target_alias="old")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def add_column():
        more = rows(5, 9000).append_column("extra", pa.array(np.arange(2000) % 7))
        write_deltalake("t", more, mode="append", schema_mode="merge")

    changes = [
        lambda: write_deltalake("t", rows(0), partition_by=keys),
        lambda: write_deltalake("t", rows(1), mode="overwrite"),
        lambda: write_deltalake("t", rows(2, 2000), mode="append"),
        lambda: DeltaTable("t").delete("b > 510"),
        merge,
        lambda: write_deltalake("t", rows(3, 6000), mode="append"),
        lambda: DeltaTable("t").optimize.compact(),
        lambda: DeltaTable("t").create_checkpoint(),
        add_column,
        lambda: DeltaTable("t").restore(3),
    ]
    for change in changes:
        change()
        assert_fits_live_rows()
        assert_fits_live_rows("--state", "state")


def test_a_nightly_run_reads_only_the_new_file_after_the_old_log_is_gone():
    def counts():
        summary = json.loads(run("-i", "t", "--state", "state", "--json").stdout)
        return summary["files_read"], summary["files_reused"]

    write_deltalake("t", rows(0), configuration={"delta.logRetentionDuration": "interval 0 seconds"})
    write_deltalake("t", rows(1), mode="append")
    assert counts() == (2, 0)
    DeltaTable("t").create_checkpoint()
    DeltaTable("t").cleanup_metadata()
    write_deltalake("t", rows(2), mode="append")
    assert counts() == (1, 2)


def test_a_partition_column_can_be_the_time():
    write_deltalake("t", rows(0), partition_by=["day"])
    model = command_fit("-i", "t", "--time-column", "day", "--since", "2024-03-02")
    assert model["rows"] == (rows(0)["k"].to_numpy() % 3 > 0).sum()


def test_kept_columns_of_every_type_are_those_that_deltalake_reads():
    point = pa.struct({"a": pa.float64(), "tags": pa.list_(pa.string())})
    later = {
        "t": pa.array([0, None], pa.timestamp("us", "UTC")),
        "price": pa.array([1.25, 2.5]).cast(pa.decimal128(8, 2)),
        "word": pa.array(["p", None]),
        "raw": pa.array([b"\xff", b""]),
        "points": pa.array([[{"a": 1.0, "tags": ["p"]}, None], None], pa.list_(point)),
        "named": pa.array([[("k", {"a": 2.0, "tags": []})], None], pa.map_(pa.string(), point)),
    }
    write_deltalake("t", pa.table({"x": [0.0, 1.0], "y": [1.0, 3.0], "s": [{"a": 1}, None]}))
    grown = pa.table({"x": [2.0, 3.0], "y": [5.0, 7.0], "s": [{"a": 2, "b": "new"}, None]} | later)
    write_deltalake("t", grown, mode="append", schema_mode="merge")
    command_fit("-i", "t", "--features", "x")
    names = ["x", "s", *later]
    done = run("predict", "-i", "t", "--keep", ",".join(names), "-o", "p.parquet")
    assert done.returncode == 0, done.stderr
    found, expected = pq.read_table("p.parquet"), DeltaTable("t").to_pyarrow_table()
    assert found.select(names).sort_by("x").to_pylist() == expected.select(names).sort_by("x").to_pylist()
