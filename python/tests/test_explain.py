"""Explanations, against effects that pandas works out from the coefficients."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import command_fit, command_predict, mixed, timed_rows
from ridge_stream import Ridge


@pytest.mark.parametrize("solver", ["closed-form", "gradient"])
def test_effects_are_contributions_less_their_weighted_means(solver):
    rows = mixed()
    rows.to_parquet("t.parquet")
    model = command_fit("-i", "t.parquet", "--weight", "w", "--degree", 2, "-l", 5, "--solver", solver)
    theta = dict(zip(model["features"], model["targets"][0]["coefficients"], strict=True))
    found = command_predict("-i", "t.parquet", "--explain", "--keep", "k")
    expected = {"city": rows.city.fillna("(missing)").map(lambda city: theta[f"city={city}"])}
    expected |= {name: theta[name] * rows[name] for name in "abk"}
    expected |= {f"{name}^2": theta[f"{name}^2"] * rows[name] ** 2 for name in "abk"}
    assert set(found) == {"k", "prediction", "baseline", *(f"effect_{name}" for name in expected)}
    for name, contribution in expected.items():
        mean = np.average(contribution.dropna(), weights=rows.w[contribution.notna()])
        np.testing.assert_allclose(found[f"effect_{name}"], (contribution - mean).fillna(0), atol=1e-9)
    np.testing.assert_allclose(found.baseline, np.average(rows.y, weights=rows.w))


def test_the_effects_of_a_formula_add_up_on_the_fitted_scale():
    rows = timed_rows().set_index(np.arange(2000) + 7)
    model = Ridge(formula="log(y) ~ s(a) + city * b + hour(t) + s(a, 3):s(b, 3)", posterior=True).fit(rows)
    effects = model.explain(rows)
    assert effects.index.equals(rows.index) and "effect_city:b" in effects
    np.testing.assert_allclose(np.exp(effects.sum(axis=1)), model.predict(rows), rtol=1e-10)
    np.testing.assert_allclose(effects.drop(columns="baseline").mean(), 0, atol=1e-10)

    model.save("ridge-model.json")
    rows.to_parquet("t.parquet")
    written = command_predict("-i", "t.parquet", "--explain", "--interval", 0.9)
    pd.testing.assert_frame_equal(written[list(effects)], effects.reset_index(drop=True))


def test_each_target_of_a_sparse_matrix_has_its_own_effects():
    x = scipy.sparse.random_array((300, 40), density=0.1, format="csr", rng=np.random.default_rng(0))
    model = Ridge(alpha=1.0).fit(x, x[:, :2].toarray() + 3)
    effects = model.explain(x)
    assert list(effects) == ["baseline_y0", "effect_x_y0", "baseline_y1", "effect_x_y1"]
    predictions = model.predict(x)[:, 1]
    np.testing.assert_allclose(effects.effect_x_y1, predictions - predictions.mean(), atol=1e-12)
