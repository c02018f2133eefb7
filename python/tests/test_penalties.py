"""The keywords that give columns a penalty or bounds of their own."""

import numpy as np
import pytest
import scipy.optimize
from conftest import assert_same, command_fit, mixed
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
