"""The keywords that give columns a penalty or bounds of their own."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from conftest import answer, assert_same, command_fit, mixed
from ridge_stream import Ridge
from sklearn.base import clone


def test_bounds_give_scipys_bounded_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 40)) @ (np.eye(40) + 0.4 * rng.normal(size=(40, 40))) * rng.uniform(0.1, 10, 40)
    y = x @ rng.normal(size=40) + rng.normal(size=300)
    low, high = np.zeros(40), np.full(40, np.inf)
    low[[3, 7]], high[[3, 7]] = -np.inf, -0.25
    expected = scipy.optimize.lsq_linear(x - x.mean(0), y - y.mean(), (low, high), method="bvls", tol=1e-14).x
    model = clone(Ridge(alpha=0, bounds={"*": (0, None), "x3,x7": (None, -0.25)})).fit(x, y)
    np.testing.assert_allclose(model.coef_, expected, atol=1e-9)
    assert 5 < (model.coef_ == 0).sum() < 35


def test_the_keywords_are_the_commands_options():
    frame = mixed().drop(columns="w")
    frame.to_parquet("t.parquet")
    expected = command_fit("-i", "t.parquet", "-l", "by-term", "--penalty-factor", "a=0", "--bounds", "b=-0.01:")
    for factors, bounds in [({"a": 0}, {"b": (-0.01, None)}), ("a=0", ["b=-0.01:"])]:
        model = Ridge(alpha="by-term", penalty_factor=factors, bounds=bounds).fit(frame, target="y")
        assert_same(model, expected)
        assert model.summary_["targets"][0]["lambdas"] == pytest.approx(expected["targets"][0]["lambdas"])


def test_errors_name_the_keywords():
    frame = mixed()
    with pytest.raises(ValueError, match="penalty_factor gives 'a' the factor -1"):
        Ridge(penalty_factor={"a": -1}).fit(frame, target="y")
    with pytest.raises(ValueError, match="cross.*give bounds"):
        Ridge(bounds={"a": (1, 0)}).fit(frame, target="y")


def elastic_net(x, y, weights, alpha, l1, factors, low, high, scales):
    """glmnet's definition, in which a factor multiplies both penalties. SciPy minimises it over the positive and the
    negative parts of the coefficients, in which it is smooth. Returns the coefficients and then the intercept."""
    means, mean = np.average(x, 0, weights), np.average(y, 0, weights)
    z, size = (x - means) / scales, x.shape[1]
    gram, right = z.T @ (weights[:, None] * z) + np.diag(alpha * factors), z.T @ (weights * (y - mean))

    def objective(parts):
        u = parts[:size] - parts[size:]
        slope = 2 * (gram @ u - right)
        penalty = l1 * np.tile(factors, 2)
        return u @ gram @ u - 2 * right @ u + penalty @ parts, np.r_[slope, -slope] + penalty

    bounds = scipy.optimize.Bounds(*np.maximum([np.r_[low, -high], np.r_[high, -low]] * np.tile(scales, 2), 0))
    options = {"ftol": 0, "gtol": 1e-10, "maxcor": 50}
    parts = scipy.optimize.minimize(objective, bounds.lb, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    theta = (parts[:size] - parts[size:]) / scales
    return np.r_[theta, mean - means @ theta]


def spreads(x, weights):
    return np.sqrt(np.average((x - np.average(x, 0, weights)) ** 2, 0, weights))


def constrained_problem(seed, rows=120, size=10):
    rng = np.random.default_rng(seed)
    x = (
        rng.normal(3, 1, (rows, size))
        @ (np.eye(size) + 0.3 * rng.normal(size=(size, size)))
        * rng.uniform(0.2, 5, size)
    )
    y = x @ (rng.normal(size=size) * (rng.random(size) < 0.6) / x.std(0)) + rng.normal(size=rows)
    factors = rng.choice([0, 0.3, 1, 1, 6], size)
    sides = [(-np.inf, np.inf), (-np.inf, np.inf), (0, np.inf), (-np.inf, -0.05), (-0.1, 0.1), (0.02, 0.3), (0.1, 0.1)]
    low, high = rng.choice(sides, size).T
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(size)]).assign(y=y, w=rng.uniform(0.5, 2, rows))
    options = {
        "weight": "w",
        "penalty_factor": {f"x{j}": factors[j] for j in range(size)},
        "bounds": {f"x{j}": (low[j], high[j]) for j in range(size)},
    }
    return frame, x, options, (factors, low, high)


@pytest.mark.parametrize("seed", range(12))
def test_the_lasso_with_factors_and_bounds_is_glmnets_definition(seed):
    frame, x, options, (factors, low, high) = constrained_problem(seed)
    alpha, l1, standardize = [0, 20][seed % 2], [3, 60, 0][seed % 3], seed < 8
    model = Ridge(alpha, l1=l1, standardize=standardize, precise=seed % 4 == 3, **options).fit(frame, target="y")
    y, weights = frame.y.to_numpy(), frame.w.to_numpy()
    scales = spreads(x, weights) if standardize else np.ones(x.shape[1])
    expected = elastic_net(x, y, weights, alpha, l1, factors, low, high, scales)
    np.testing.assert_allclose(answer(model), expected, atol=1e-5)
    assert np.all((low <= model.coef_) & (model.coef_ <= high))
    for end in (0, low, high):
        np.testing.assert_array_equal(model.coef_ == end, np.abs(expected[:-1] - end) < 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_l1_penalty_is_cross_validated_with_its_factors_and_bounds(seed):
    frame, x, options, constraints = constrained_problem(seed)
    y, weights, fold = frame.y.to_numpy(), frame.w.to_numpy(), np.arange(len(frame)) % 3
    model = Ridge(2, l1="cv", folds=3, fold_column="k", **options).fit(frame.assign(k=fold), target="y")
    model.save("m.json")
    target = json.loads(Path("m.json").read_text())["targets"][0]

    def fit(rows, l1):
        return elastic_net(x[rows], y[rows], weights[rows], 2, l1, *constraints, spreads(x[rows], weights[rows]))

    def error(l1):
        predicted = [np.c_[x, np.ones(len(x))] @ fit(fold != k, l1) for k in range(3)]
        return np.average((y - np.choose(fold, predicted)) ** 2, weights=weights)

    path, every_row = target["path"], fold >= 0
    for point in [path[0], path[60], path[90], path[-1]]:
        assert point["score"] == pytest.approx(error(point["l1"]), rel=1e-5)
    assert target["l1"] == min(reversed(path), key=lambda point: point["score"])["l1"]
    np.testing.assert_allclose(answer(model), fit(every_row, target["l1"]), atol=1e-5)
    # The path starts just where the first penalised coefficient moves.
    at_rest = fit(every_row, 10 * path[-1]["l1"])
    assert np.abs(fit(every_row, path[-1]["l1"]) - at_rest).max() < 1e-5
    assert np.abs(fit(every_row, path[-2]["l1"]) - at_rest).max() > 1e-3


def test_the_lasso_leaves_levels_with_a_factor_of_zero_as_fixed_effects():
    frame = mixed(400).dropna()
    model = Ridge(l1=200, penalty_factor={"city": 0}, features=["a", "b", "city"]).fit(frame, target="y")
    x = np.c_[frame[["a", "b"]], pd.get_dummies(frame.city, drop_first=True)].astype(float)
    free, weights = np.full(4, np.inf), np.ones(len(x))
    expected = elastic_net(x, frame.y.to_numpy(), weights, 0, 200, np.array([1, 1, 0, 0]), -free, free, x.std(0))
    np.testing.assert_allclose(model.predict(frame), x @ expected[:-1] + expected[-1], atol=1e-5)
    assert model.summary_["targets"][0]["effective_df"] == 5
