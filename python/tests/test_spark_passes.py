"""Fits of several passes, on classic Spark and on Spark Connect, against those of one machine."""

import os
import signal
from pathlib import Path

import deltalake
import numpy as np
import pytest
from conftest import assert_same, mixed
from ridge_stream import Ridge, RidgeClassifier, _native, _spark_passes, errors
from ridge_stream._data import Paths
from ridge_stream.spark import fit, predict


@pytest.fixture
def frame():
    """It is also in the folder `d`, as two files."""
    frame = mixed().rename(columns={"w": "exposure"})
    noisy = frame.y + np.random.default_rng(0).normal(0, 2, len(frame))
    frame["label"] = np.array(["low", "middle", "high"])[np.digitize(noisy, [-26, -24])]
    frame["count"] = np.random.default_rng(0).poisson(frame.exposure * np.exp((frame.y + 25) / 4))
    Path("d").mkdir()
    frame[:1000].to_parquet("d/0.parquet", index=False)
    frame[1000:].to_parquet("d/1.parquet", index=False)
    return frame


def test_classes_are_fitted_from_paths_and_get_labels_and_probabilities(either_spark, frame):
    options = {"target": "label", "features": "a,b,city", "loss": "logistic", "alpha": 1.0, "tolerance": 1e-6}
    model, expected = fit("d", **options), RidgeClassifier(**options).fit("d")
    np.testing.assert_allclose(model.predict_proba(frame), expected.predict_proba(frame), atol=1e-8)
    scored = predict(model, either_spark.read.parquet(os.path.abspath("d"))).toPandas()
    assert list(scored.prediction) == list(expected.predict(scored))
    probabilities = scored[[f"probability_{name}" for name in expected.classes_]]
    np.testing.assert_allclose(probabilities, expected.predict_proba(scored), atol=1e-8)


def test_a_killed_executor_changes_nothing_in_a_fit_with_clustered_errors(either_spark, frame):
    marker = os.path.abspath("killed")

    def kill_once(batches):
        yield from batches
        try:
            os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return
        # The executor starts a daemon, and that starts this worker.
        executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().rsplit(")", 1)[1].split()[1])
        assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
        os.kill(executor, signal.SIGKILL)

    data = either_spark.read.parquet(os.path.abspath("d"))
    options = {"formula": "count ~ a + b + offset(log(exposure)) | city", "loss": "poisson", "cluster": "k"}
    model, expected = fit(data.mapInArrow(kill_once, data.schema), **options), Ridge(**options).fit("d")
    assert os.path.exists(marker) and model.summary_["rows"] == expected.summary_["rows"]
    assert_same(model, expected, 1e-8)
    np.testing.assert_allclose(model.std_errors_, expected.std_errors_, rtol=1e-8)


def test_leave_one_out_and_intervals_from_held_out_errors(spark, frame):
    options = {"target": "y", "features": "a,b,city", "alpha": "loo", "posterior": True}
    model, expected = fit("d", **options), Ridge(**options).fit("d")
    assert_same(model, expected, 1e-8)
    assert model.summary_["intervals"] == expected.summary_["intervals"]
    scored = predict(model, spark.read.parquet(os.path.abspath("d")), interval=0.8).toPandas()
    bounds = scored[["prediction_lower", "prediction_upper"]].T
    np.testing.assert_allclose(bounds, expected.predict_interval(scored, 0.8), rtol=1e-8)


def test_rows_are_read_again_in_double_double(spark):
    data = spark.sql("select id / 50 + 100 as x, sin(id) as y from range(0, 300, 1, 3)")
    options = {"target": "y", "alpha": 0, "degree": 4}
    model, expected = fit(data, **options), Ridge(**options).fit(data.toArrow())
    assert model.summary_["passes"] == expected.summary_["passes"] > 1
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-8)


def test_a_large_file_is_shared_by_row_groups_and_its_folds_stay_the_same(spark, frame, monkeypatch):
    monkeypatch.setattr(_spark_passes, "_LEAST_SHARE_BYTES", 1)
    # This many tasks are merged in two levels, and some of them have no row group.
    monkeypatch.setattr(_spark_passes, "_TASKS_PER_CORE", 10)
    frame.to_parquet("large.parquet", row_group_size=200)
    assert len(_spark_passes._tasks([_spark_passes.File("large.parquet", 10**6)], 2)) == 20
    options = {"target": "y", "features": "a,b,city", "alpha": "cv"}
    model, expected = fit("large.parquet", **options), Ridge(**options).fit("large.parquet")
    assert_same(model, expected, 1e-8)
    assert model.summary_["rows"] == len(frame)
    assert model.summary_["targets"][0]["held_out_rmse"] == pytest.approx(
        expected.summary_["targets"][0]["held_out_rmse"]
    )


def test_a_delta_table_is_read_without_what_it_has_deleted_and_must_not_change(spark, frame):
    deltalake.write_deltalake("table", frame[["a", "b", "y"]])
    deltalake.DeltaTable("table").delete("b > 510")
    assert_same(fit("table", alpha=1), Ridge(alpha=1).fit(frame[frame.b <= 510][["a", "b", "y"]]))

    def run(request):
        files = [_spark_passes.File(name, size, entry + 1) for name, size, entry in _native.files(Paths(["table"]), {})]
        return _spark_passes._Task(files).run(request, {})

    with pytest.raises(errors.InputError, match="has changed during the fit"):
        _native.fit_on(run, Paths(["table"]), {})
