"""Arrays, frames and streams as users have them."""

import _thread
import sqlite3
import threading
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import assert_same, mixed
from ridge_stream import Ridge, RidgeClassifier
from sklearn import linear_model


def masked_rows():
    """y = 2x + 1, and the same arrays with a wild value under the mask of one row."""
    x = np.arange(12.0).reshape(-1, 1)
    y = 2 * x[:, 0] + 1
    is_gap = np.arange(12) == 9
    masked_x = np.ma.masked_equal(np.where(is_gap[:, None], -9999, x), -9999)
    return x, y, masked_x, np.ma.masked_equal(np.where(is_gap, -9999, y), -9999)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, columns=["x"])])
def test_masked_targets_are_missing(dtype, form):
    x, _, _, y = masked_rows()
    x, y = form(x), y.astype(dtype)
    for model in (Ridge(0).fit(x, y), Ridge(0).partial_fit(x[:5], y[:5]).partial_fit(x[5:], y[5:])):
        np.testing.assert_allclose([*model.coef_, model.intercept_], [2, 1])
        assert model.summary_["rows"] == 11 and model.score(x, y) == pytest.approx(1)
    np.testing.assert_allclose(Ridge(0).fit(x, np.ma.column_stack([y, -y])).coef_, [[2], [-2]])
    assert y.data[9] == -9999


def test_masked_features_are_missing_and_masked_weights_are_an_error():
    x, y, masked_x, masked_y = masked_rows()
    with_nan = masked_x.filled(np.nan)
    expected = Ridge(1).fit(with_nan, y)
    for form in (masked_x, masked_x.astype(int), list(masked_x)):
        assert_same(Ridge(1).fit(form, y), expected)
        np.testing.assert_allclose(expected.predict(form), expected.predict(with_nan))
    pd.testing.assert_frame_equal(expected.explain(masked_x), expected.explain(with_nan))
    with pytest.raises(ValueError, match="sample_weight"):
        Ridge(1).fit(x, y, sample_weight=abs(masked_y))


@pytest.mark.parametrize("names", [[0, 1, 7], ["low", "high", "none"]])
def test_masked_labels_are_missing(names):
    x = np.arange(12.0).reshape(-1, 1)
    labels = np.array(names)[[0, 0, 0, 2, 0, 0, 0, 0, 1, 1, 2, 1]]
    is_known = labels != names[2]
    y = np.ma.array(labels, mask=~is_known)
    expected = linear_model.RidgeClassifier(class_weight="balanced").fit(x[is_known], labels[is_known])
    found = RidgeClassifier(1, standardize=False, class_weight="balanced").fit(x, y)
    assert list(found.classes_) == list(expected.classes_)
    np.testing.assert_allclose(found.decision_function(x), expected.decision_function(x))
    assert found.score(x, y) == expected.score(x[is_known], labels[is_known])


def panel():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"firm": np.repeat(list("abc"), 40), "year": np.tile(np.arange(1980, 2020), 3)})
    rows["day"] = pd.to_datetime(rows.year.astype(str)).dt.tz_localize("Asia/Tokyo")
    rows["x"] = rng.normal(size=120)
    return rows.assign(y=rows.x + (rows.firm == "b") + rows.year / 10 + rng.normal(size=120))


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x + firm + C(Year)"},
        {"features": "x,year", "categorical": "year"},
        {"features": ["x"], "by": "firm"},
        {"features": ["x"], "weight": "year"},
        {"features": ["x"], "time_column": "day", "since": "2000-06-01"},
        {"exclude": ["firm", "year", "day"]},
    ],
)
def test_named_index_levels_can_be_named(options):
    rows = panel()
    indexed = rows.set_index(["firm", "year", "day"])
    expected = Ridge(1, **options).fit(rows, target="y")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for found in (Ridge(1, **options).fit(indexed), Ridge(1, **options).fit(indexed[["x"]], indexed.y)):
            found.save("model.json")
            np.testing.assert_allclose(Ridge.load("model.json").predict(indexed), expected.predict(rows))
    assert list(indexed.columns) == ["x", "y"]


def test_an_index_is_no_feature_unless_it_is_named():
    rows = panel().set_index(["firm", "year", "day"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for options in ({}, {"features": "*"}, {"formula": "y ~ ."}):
            assert Ridge(1, **options).fit(rows).feature_names_ == ["x"]
    numbered = rows.reset_index(drop=True).rename_axis("t")
    assert Ridge(1, formula="y ~ x + t").fit(numbered).feature_names_ == ["x", "t"]
    # A column wins over a level of its name.
    assert_same(Ridge(1, features="x").fit(numbered.rename_axis("x")), Ridge(1).fit(rows))


@pytest.mark.parametrize(
    ("values", "dtype", "reason"),
    [
        ([None] * 4, pl.Null, "no values"),
        ([2**127 - 1, 2, 3, 5], pl.Int128, "Int128"),
        ([[1]] * 4, pl.List(pl.Int128), "Int128"),
        ([[None]] * 4, pl.List(pl.Null), "list"),
        ([{"a": None}] * 4, pl.Struct({"a": pl.Null}), "struct"),
        ([object()] * 4, pl.Object, "Object"),
    ],
)
def test_polars_columns_that_arrow_cannot_take_are_skipped(values, dtype, reason):
    rows = pl.DataFrame({"x": [1.0, 2, 3, 4], "odd": pl.Series(values, dtype=dtype), "y": [3.0, 5, 7, 9]})
    with pytest.warns(UserWarning, match=f"'odd'.*{reason}"):
        skipping = Ridge(0).fit(rows)
    for model in (skipping, Ridge(0, exclude="odd").fit(rows.drop("y"), rows["y"]), Ridge(0, features="x").fit(rows)):
        np.testing.assert_allclose(model.predict(rows), rows["y"])


def test_a_named_polars_column_of_long_integers_is_used():
    rows = pl.DataFrame({"x": pl.Series([1, 2, 3, 4], dtype=pl.Int128), "y": [3.0, 5, 7, 9]})
    np.testing.assert_allclose(Ridge(0, features="x").fit(rows).predict(rows), rows["y"])
    with pytest.raises(ValueError, match=r"'x'.*cast it"):
        Ridge(features="x").fit(rows.with_columns(x=pl.Series([2**127 - 1] * 4, dtype=pl.Int128)))


def test_a_pandas_column_of_mixed_objects_is_an_error_only_if_it_is_used():
    rows = pd.DataFrame({"x": [1.0, 2, 3], "odd": [1, "?", 2.5], "y": [3.0, 5, 7]})
    for options in ({"exclude": "odd"}, {"features": "x"}, {"formula": "y ~ x"}):
        np.testing.assert_allclose(Ridge(0, **options).fit(rows).predict(rows), rows.y)
    with pytest.raises(ValueError, match="odd"):
        Ridge(0).fit(rows)


SCHEMA = pa.schema({"x": pa.float64(), "y": pa.float64()})


def test_a_reader_over_a_sqlite_cursor_is_read_on_the_calling_thread():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (x real, y real)")
    database.executemany("insert into t values (?, ?)", [(k, 2 * k + 1) for k in range(5000)])

    def reader():
        def batches():
            cursor = database.execute("select * from t")
            yield pa.RecordBatch.from_pylist([], SCHEMA)
            while rows := cursor.fetchmany(700):
                yield pa.record_batch(list(zip(*rows, strict=True)), schema=SCHEMA)

        return pa.RecordBatchReader.from_batches(SCHEMA, batches())

    class OnlyArrow:
        def __arrow_c_stream__(self, requested_schema=None):
            return reader().__arrow_c_stream__()

    for threads in (1, 8):
        for model in (Ridge(0, threads=threads).fit(OnlyArrow()), Ridge(0, threads=threads).partial_fit(reader())):
            np.testing.assert_allclose(model.predict(reader()), 2 * np.arange(5000) + 1, atol=1e-7)
    assert len(Ridge(formula="y ~ s(x, [0, 100, 5000])").fit(reader()).explain(reader())) == 5000
    database.close()


@pytest.mark.parametrize("is_interrupt", [True, False])
def test_a_stream_that_is_interrupted_or_fails_ends_the_call(is_interrupt):
    def batches():
        yield pa.record_batch([[1.0, 2.0], [3.0, 5.0]], schema=SCHEMA)
        if not is_interrupt:
            raise OSError("the connection dropped")
        _thread.interrupt_main()
        time.sleep(30)

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt) if is_interrupt else pytest.raises(ValueError, match="connection dropped"):
        Ridge().fit(pa.RecordBatchReader.from_batches(SCHEMA, batches()))
    assert threading.active_count() == threads


def test_class_weights_are_not_counts_of_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 20))
    y = (x[:, 0] + rng.normal(size=200) > 1).astype(int)
    whole = RidgeClassifier(class_weight={0: 1, 1: 10}).fit(x, y)
    nearly = RidgeClassifier(class_weight={0: 1, 1: 10 + 1e-9}).fit(x, y)
    assert whole.alpha_ == pytest.approx(nearly.alpha_, rel=1e-6)
    counted = RidgeClassifier().fit(x, y, sample_weight=1 + 9 * y)
    assert counted.alpha_ != pytest.approx(whole.alpha_, rel=0.1)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_formula_calls_a_separate_target_y_or_by_its_own_name(series):
    rows = mixed()
    x, price = rows[["a", "city"]], series(rows.y.to_numpy() + 100).rename("price")
    for left in ("{}", "log({})"):
        expected = Ridge(1, formula=f"{left.format('y')} ~ a + city").fit(x.assign(y=price.to_numpy()))
        for name in ("y", "price"):
            model = Ridge(1, formula=f"{left.format(name)} ~ a + city")
            assert_same(model.partial_fit(x[:900], price[:900]).partial_fit(x[900:], price[900:]), expected)
            assert_same(model.fit(x, price), expected)
    kind = series(np.where(rows.y > -25, "high", "low")).rename("kind")
    assert list(RidgeClassifier(formula="y ~ a").fit(x, kind).classes_) == ["high", "low"]
    with pytest.raises(ValueError, match="both a column of X and the separate y"):
        Ridge(formula="y ~ a").fit(rows, price)


def test_a_model_of_one_column_scores_a_series_and_explains_a_list():
    rows = pd.DataFrame({"review": ["very good", "very bad", "good", "bad"] * 5, "y": [5.0, 1, 4, 2] * 5})
    model = Ridge(1, formula="y ~ words(review)").fit(rows)
    texts = list(rows.review)
    forms = (rows.review, pd.Series(texts), pl.Series(texts), np.array(texts), np.array(texts, object), pa.array(texts))
    for form in forms:
        np.testing.assert_allclose(model.predict(form), model.predict(rows))
    for strings in (["some text"], ["is it good?"], "some text"):
        with pytest.raises(ValueError, match="a frame with the column 'review'"):
            model.predict(strings)
    with pytest.raises(OSError, match=r"absent\.parquet"):
        model.predict(["absent.parquet"])
    rows.to_parquet("t.parquet")
    np.testing.assert_allclose(model.predict(["t.parquet"]), model.predict(rows))
