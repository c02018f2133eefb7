"""Each fast path gives what its plain twin, or an oracle, does."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from conftest import answer, assert_same, command_fit, command_predict, mixed, run
from ridge_stream import Ridge
from sklearn import linear_model


def problem(rows, features, targets):
    rng = np.random.default_rng(rows)
    x = rng.normal(3, 1, (rows, features)) * rng.uniform(0.5, 2, features)
    return x, x @ rng.normal(size=(features, targets)) + rng.uniform(1, 30, targets) * rng.normal(size=(rows, targets))


@pytest.mark.parametrize("seed", range(12))
def test_lists_in_parquet_equal_lists_in_arrow(seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(1, 3000) if seed else 140_000, rng.choice([2, 7, 130]) if seed else 130
    values = (rng.normal(size=rows * width) * 9).round(rng.choice([0, 6])).astype(["f4", "f8", "i4"][seed % 3])
    values = pa.array(values, mask=rng.random(len(values)) < rng.choice([0, 0.01]))
    lists = pa.FixedSizeListArray.from_arrays(values, int(width))
    table = pa.table({"e": lists if seed % 2 else lists.cast(pa.list_(values.type)), "y": rng.normal(size=rows)})
    options = {"data_page_version": ["1.0", "2.0"][seed // 2 % 2], "compression": ["snappy", "zstd", "none"][seed // 4]}
    pq.write_table(table, "t.parquet", data_page_size=rng.choice([500, 1 << 20]), **options)
    pyarrow.feather.write_feather(table, "t.arrow")
    assert_same(command_fit("-i", "t.parquet", "-l", 1), command_fit("-i", "t.arrow", "-l", 1))
    assert command_predict("-i", "t.parquet").equals(command_predict("-i", "t.arrow"))


def test_lists_whose_lengths_only_add_up_are_refused():
    lists = [[1.0, 2, 3]] * 3000 + [[1.0, 2], [1.0, 2, 3, 4]]
    pq.write_table(pa.table({"e": lists, "y": np.arange(3002.0)}), "t.parquet")
    done = run("-i", "t.parquet")
    assert done.returncode == 1 and "one length" in done.stderr


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_plain_lines_equal_quoted_ones(ending):
    rng = np.random.default_rng(1)
    cells = mixed().astype(object).fillna("").map(str)
    for spelling in ["NA", " 7 ", "+1e-3", "-.5", "-0", "5%", "1.", "TRUE", "nan", "1E2"]:
        cells.loc[rng.integers(300, 3000, 9), "b"] = spelling
    for name, quoting in [("plain.csv", 0), ("quoted.csv", 1)]:
        cells.to_csv(name, index=False, quoting=quoting, lineterminator=ending)
    assert command_fit("-i", "plain.csv") == command_fit("-i", "quoted.csv")
    assert command_predict("-i", "plain.csv", "--keep", "city").equals(
        command_predict("-i", "quoted.csv", "--keep", "city")
    )


@pytest.mark.parametrize("shape", [(50, 3, 1), (9001, 13, 3), (7001, 47, 1), (3000, 120, 2), (2500, 150, 9)])
def test_arrays_are_predicted_as_tables_are(shape):
    x, y = problem(*shape)
    model = Ridge(alpha=1.0).fit(x, y)
    gapped = x.copy()
    gapped[7, 1] = np.nan
    for rows in [x, np.asfortranarray(x), x.astype("f4"), np.asfortranarray(x, "f4"), x[::2], gapped]:
        table = pa.table({f"x{j}": column for j, column in enumerate(rows.T)})
        filled = np.where(np.isnan(rows), x.mean(0), rows)
        np.testing.assert_allclose(model.predict(rows), model.predict(table), rtol=0, atol=1e-10)
        np.testing.assert_allclose(model.predict(rows), filled @ model.coef_.T + model.intercept_, rtol=0, atol=1e-10)
    gapped[7, 1] = np.inf
    for call in [model.predict, lambda rows: Ridge().fit(rows, y)]:
        with pytest.raises(ValueError, match="infinite"):
            call(gapped)


def test_partial_fit_goes_on_from_a_fit_of_very_short_rows():
    x, y = problem(120, 523, 1)
    halves = Ridge(alpha=3.0).fit(x[:60], y[:60]).partial_fit(x[60:], y[60:])
    np.testing.assert_allclose(halves.coef_, Ridge(alpha=3.0).fit(x, y).coef_, rtol=0, atol=1e-10)


@pytest.mark.parametrize("targets", [1, 20])
def test_very_short_rows_get_the_closed_forms_fit_from_the_dual(targets):
    x, y = problem(61, 523, targets)
    x[0, 5] = x[7, 300] = np.nan
    x[:, 9] = 4
    weights = np.linspace(0.5, 3, 61)
    fits = [Ridge(alpha=3.0, solver=solver).fit(x + 1e4, y, weights) for solver in ["dual", "closed-form"]]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, rtol=0, atol=1e-10)
    np.testing.assert_allclose(fits[0].intercept_, fits[1].intercept_, rtol=1e-10)


def test_the_dual_gives_a_lone_vector_the_spread_of_its_predictions():
    x = scipy.sparse.random_array((70, 400), density=0.05, format="csr", rng=np.random.default_rng(0))
    weights = np.linspace(0.5, 3, 70)
    model = Ridge(alpha=1.0, solver="dual").fit(x, x @ np.arange(400.0), weights)
    assert model.summary_["solver"] == "dual"
    spread = np.sqrt(np.cov(model.predict(x), aweights=weights, ddof=0))
    model.save("m.json")
    [column] = json.loads(Path("m.json").read_text())["targets"][0]["insight"]["columns"]
    assert column["spread"] == pytest.approx(spread, rel=1e-9)


def test_a_frame_of_floats_is_predicted_by_name():
    x, y = problem(300, 4, 1)
    frame = pd.DataFrame(x, columns=list("dcba"))
    model = Ridge(alpha=1.0).fit(frame, y[:, 0])
    for rows in [frame, frame[list("abcd")], frame.assign(c=frame.c.where(frame.index > 0))]:
        np.testing.assert_allclose(model.predict(rows), model.predict(pa.table(rows)), rtol=0, atol=1e-11)


def test_sparse_rows_are_predicted_by_a_product():
    x = scipy.sparse.random_array((9000, 800), density=0.05, format="csr", rng=np.random.default_rng(0))
    model = Ridge(alpha=1.0).fit(x, x.sum(1))
    for rows in [x, x.tocsc(), x.astype("f4")]:
        np.testing.assert_allclose(model.predict(rows), rows @ model.coef_ + model.intercept_, rtol=1e-12)


def test_a_given_lambda_has_its_degrees_of_freedom_without_a_spectrum():
    x, y = problem(900, 400, 30)
    model = Ridge(alpha=50.0, standardize=False).fit(x, y)
    np.testing.assert_allclose(model.coef_, linear_model.Ridge(alpha=50).fit(x, y).coef_, atol=1e-10)
    squares = np.linalg.svd(x - x.mean(0), compute_uv=False) ** 2
    last = model.summary_["targets"][-1]
    assert model.summary_["condition"] is None
    assert last["effective_df"] == pytest.approx(1 + (squares / (squares + 50)).sum(), rel=1e-11)
    assert last["rmse"] == pytest.approx(np.sqrt(((model.predict(x) - y)[:, -1] ** 2).mean()), rel=1e-10)


@pytest.mark.parametrize("alpha", [3.0, "evidence", "loo"])
def test_many_targets_with_a_posterior_equal_each_alone(alpha):
    x, y = problem(600, 100, 140)
    keywords = {"alpha": alpha, "posterior": True, "alpha_grid": None if alpha == 3 else np.geomspace(0.1, 1e4, 40)}
    together = pickle.loads(pickle.dumps(Ridge(**keywords).fit(x, y)))
    together.save("many.json")
    stored = json.load(open("many.json"))  # noqa: SIM115
    assert "covariance" not in stored["targets"][0] and len(stored["shared_factor"]) == 100
    means, deviations = together.predict(x[:20], return_std=True)
    for k in [0, 77, 139]:
        alone = Ridge(**keywords).fit(x, y[:, k])
        alone.save("one.json")
        own = json.load(open("one.json"))["targets"][0]  # noqa: SIM115
        for key in ["lambda", "coefficients", "std_errors", "intercept_std_error"]:
            np.testing.assert_allclose(stored["targets"][k][key], own[key], rtol=1e-8)
        np.testing.assert_allclose([means[:, k], deviations[:, k]], alone.predict(x[:20], return_std=True), rtol=1e-8)


def test_many_folds_equal_refits():
    x, y = problem(140, 3, 1)
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=y, fold=np.arange(140))
    frame.to_parquet("t.parquet")
    options = ["-i", "t.parquet", "--lambda-grid", "5", "--no-standardize", "--exclude", "fold"]
    by_folds = command_fit(*options, "-l", "cv", "--folds", 140)["targets"][0]["held_out_rmse"]
    left_out = linear_model.RidgeCV(alphas=[5]).fit(x, y[:, 0]).best_score_
    assert by_folds == pytest.approx(np.sqrt(-left_out), rel=1e-10)


def test_single_precision_is_within_its_error_or_is_given_up():
    x, y = problem(8000, 260, 1)
    single, exact = (Ridge(alpha=1.0, precision=own).fit(x, y[:, 0]) for own in ["single", "double"])
    error = np.linalg.norm(single.coef_ - exact.coef_) / np.linalg.norm(exact.coef_)
    assert 1e-12 < error < 3 * single.summary_["targets"][0]["rounding_error"] < 1e-5
    assert np.array_equal(answer(single), answer(Ridge(alpha=1.0, precision="single", threads=1).fit(x, y[:, 0])))

    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    single, exact = (Ridge(alpha=1e-4, precision=own).fit(x, y[:, 0]) for own in ["single", "double"])
    assert single.summary_["passes"] == exact.summary_["passes"] + 1
    assert np.array_equal(answer(single), answer(exact))


@pytest.mark.parametrize("targets", [3, 140])
def test_the_dual_solves_many_targets_as_numpy_does(targets):
    rng = np.random.default_rng(0)
    x, y = rng.normal(5, size=(40, 700)), rng.normal(size=(40, targets))
    found = Ridge(alpha=3.0, solver="dual", standardize=False).fit(x, y)
    centred = x - x.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + 3 * np.eye(700), centred.T @ y)
    np.testing.assert_allclose(found.coef_, expected.T, atol=1e-12)
    np.testing.assert_allclose(found.intercept_, y.mean(axis=0) - x.mean(axis=0) @ expected, atol=1e-10)
