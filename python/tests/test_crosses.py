"""Crosses of numbers that are far from 0 or have gaps, against designs that NumPy builds."""

import json
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from conftest import answer, command_fit, command_predict, run
from ridge_stream import Ridge

KNOTS = [-1, 0, 1.5]


def by_every_route(rows, formula, penalty, *options):
    """Fits `rows` by each route in turn, and yields its name and its model, which is also the saved one."""
    rows.to_csv("t.csv", index=False)
    shared = ["--formula", formula, *options]
    chosen = [] if penalty is None else ["-l", penalty]
    yield "fit", command_fit("-i", "t.csv", *shared, *chosen)
    yield "stdin", command_fit("-i", "-", *shared, *chosen, input=Path("t.csv").read_text())
    shards = [rows[: len(rows) // 3], rows[len(rows) // 3 :]]
    for number, shard in enumerate(shards):
        shard.to_csv(f"{number}.csv", index=False)
        done = run("scan", "-i", f"{number}.csv", *shared, "-o", f"{number}.moments")
        assert done.returncode == 0, done.stderr
    yield "scan", command_fit("-i", "0.moments", "1.moments", *chosen)
    for _ in ("read", "recalled"):
        yield "state", command_fit("-i", "0.csv", "1.csv", *shared, *chosen, "--state", "state")
    if not options:
        for start in ("partial_fit", "fit"):
            estimator = Ridge(formula=formula) if penalty is None else Ridge(penalty, formula=formula)
            getattr(estimator, start)(shards[0]).partial_fit(shards[1]).save(Path("ridge-model.json"))
            yield f"{start}, partial_fit", json.loads(Path("ridge-model.json").read_text())


def lines_of_each(groups, x, y, degree=1):
    """The fitted values of a polynomial for each group, which are those of `g * x` by least squares."""
    fitted = np.empty(len(y))
    for members in pd.Series(groups).groupby(groups).indices.values():
        design = np.vander(x[members] - x[members].mean(), degree + 1)
        fitted[members] = design @ np.linalg.lstsq(design, y[members], rcond=1e-10)[0]
    return fitted


def sloped_rows(levels, shift, seed):
    """Shuffled rows with a line for each level. The first level has one row, and so no slope."""
    rng = np.random.default_rng(seed)
    g = rng.permutation(np.r_[0, np.repeat(np.arange(1, levels), max(4, 200 // levels))])
    x = rng.normal(size=len(g))
    y = rng.normal(size=levels)[g] + rng.normal(size=levels)[g] * x + 0.1 * rng.normal(size=len(g))
    return pd.DataFrame({"g": np.char.add("g", g.astype(str)), "x": x + shift, "y": y})


# There are two features for each level. The system is solved whole up to 1,000, and its rest densely up to 2,000.
@pytest.mark.parametrize("levels", [3, 500, 501, 2000, 2001])
def test_least_squares_loses_nothing_to_a_shift(levels):
    for seed, shift in enumerate([0, 1e3, -1e6] if levels != 500 else [1e6]):
        rows = sloped_rows(levels, shift, seed)
        rows.to_parquet("t.parquet", row_group_size=700)
        model = command_fit("-i", "t.parquet", "--formula", "y ~ g * x", "-l", 0)
        expected = lines_of_each(rows.g.to_numpy(), rows.x.to_numpy(), rows.y.to_numpy())
        np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, expected, atol=1e-7)
        assert model["training"]["rank"] == 2 * levels - 2


@pytest.mark.parametrize("levels", [3, 600])
def test_no_route_loses_anything_to_a_shift(levels):
    rows = sloped_rows(levels, 1e6, 1)
    expected = lines_of_each(rows.g.to_numpy(), rows.x.to_numpy(), rows.y.to_numpy())
    for route, _ in by_every_route(rows, "y ~ g * x", 0):
        np.testing.assert_allclose(command_predict("-i", "t.csv").prediction, expected, atol=1e-7, err_msg=route)


@pytest.mark.parametrize("formula", ["g * x + h * x", "h + g:x", "g * x * z", "g:h + g:x"])
def test_crosses_that_nearly_repeat_each_other_are_told_apart(formula):
    rng = np.random.default_rng(2)
    count = 400
    g, h, (x, z) = rng.integers(0, 6, count), rng.integers(0, 3, count), rng.normal(size=(2, count))
    rows = pd.DataFrame(
        {"g": g, "h": h, "x": x + 1e6, "z": z + 100, "y": g * x + h * z + x * z + rng.normal(size=count)}
    )
    x, z = rows.x.to_numpy()[:, None] - 1e6, z[:, None]
    of_g, of_h = np.eye(6)[g], np.eye(3)[h]
    # The columns of g:x add up to x, which stands in for the last of them without their shift.
    design = {
        "g * x + h * x": [of_g, of_h, of_g * x, of_h * x],
        "h + g:x": [of_h, (of_g * (1 + x / 1e6))[:, 1:], x],
        "g * x * z": [of_g, of_g * x, of_g * z, of_g * x * z],
        "g:h + g:x": [np.eye(18)[3 * g + h], of_g * x],
    }[formula]
    design = np.column_stack(design)
    expected = design @ np.linalg.lstsq(design, rows.y, rcond=1e-10)[0]

    rows.to_parquet("t.parquet")
    fit = ["--formula", f"y ~ {formula}", "--categorical", "g,h", "-l", 0]
    command_fit("-i", "t.parquet", *fit)
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, expected, atol=1e-5)
    # A thousand more levels of g, each with one row, change nothing for the others.
    more = rows[:1].loc[[0] * 1000].assign(g=np.arange(10, 1010))
    pd.concat([rows, more]).to_parquet("more.parquet")
    summary = json.loads(run("-i", "more.parquet", *fit, "--json").stdout)
    assert summary["targets"][0]["elimination"]
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, expected, atol=1e-5)


def test_a_shift_loses_nothing_where_levels_link_every_cross():
    """Each worker links firms, so their factorisation is dense. Only what float64 misses brings on double-double."""
    rng = np.random.default_rng(4)
    worker, firm, x = np.arange(4400) % 1100, rng.integers(0, 100, 4400), rng.normal(size=4400)
    y = rng.normal(size=1100)[worker] + rng.normal(size=100)[firm] * x + 0.1 * rng.normal(size=4400)
    rows = pd.DataFrame({"worker": worker, "firm": firm, "x": x + 1e6, "y": y})
    within = pd.DataFrame(np.c_[y, np.eye(100)[firm], np.eye(100)[firm] * (rows.x.to_numpy()[:, None] - 1e6)])
    within = (within - within.groupby(worker).transform("mean")).to_numpy()
    residuals = within[:, 0] - within[:, 1:] @ np.linalg.lstsq(within[:, 1:], within[:, 0], rcond=1e-10)[0]

    rows.to_parquet("t.parquet")
    command_fit("-i", "t.parquet", "--formula", "y ~ worker + firm + firm:x", "--categorical", "worker,firm", "-l", 0)
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, y - residuals, atol=1e-7)


@pytest.mark.parametrize("method", ["by-term", "evidence", "gcv", "cv"])
@pytest.mark.parametrize(("shift", "ids"), [(1e3, 1), (1e8, 1), (1e3, 1001), (1e8, 1001)])
def test_each_search_for_lambda_finds_the_slopes(method, shift, ids):
    rng = np.random.default_rng(5)
    g, x = rng.integers(0, 4, 8000), rng.normal(size=8000)
    rows = pd.DataFrame({"g": g, "id": np.arange(8000) % ids, "x": x + shift, "y": 3 * g * x + rng.normal(size=8000)})
    rows.to_parquet("t.parquet")
    # So many ids have the levels eliminated. Their factor keeps them out of the fit at any lambda.
    options = ["--categorical", "g,id", "--penalty-factor", "id=1e30", "-l", method]
    model = command_fit("-i", "t.parquet", "--formula", "y ~ g * x + id", *options)
    assert model["targets"][0]["rmse"] == pytest.approx(1, abs=0.03)


def rows_with_gaps(count=600):
    """The town `rare` never has a year, and the first rows have none either."""
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"town": rng.choice(["a", "b", "c"], count), "shop": rng.choice(["p", "q"], count)})
    rows = rows.assign(yr=rng.integers(2000, 2011, count) + 3.0 * (rows.shop == "p"), u=rng.uniform(1, 3, count))
    rows = rows.assign(z=rng.normal(size=count), w=rng.uniform(0.5, 2, count), fold=np.arange(count) % 3)
    rows["t"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(count) // 150, unit="D")
    rows["born"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 9000, count), unit="D")
    slope = rows.town.map({"a": -1, "b": 0, "c": 1}) + rows.u
    rows["y"] = slope * (rows.yr - 2005) + np.abs(rows.z) * rows.u + rng.normal(size=count)
    for name in ("yr", "u", "z", "born"):
        rows.loc[rng.random(count) < 0.15, name] = None
    rows.loc[:20, "yr"] = None
    rows.loc[[5, count - 5], ["town", "yr"]] = ["rare", None]
    return rows


EVERY_KIND = (
    f"yr * town + yr:u + log(u):z:yr + town:u:yr + s(z, {KNOTS}):sqrt(u) + s(u, [1, 2, 3]) + year(born):shop"
    " + month(born) + missing(z) + I(yr - 2000):C(fold) + poly(z, 2):shop"
)


@pytest.mark.parametrize("formula", ["yr * town", "yr:u + town:log(u)", EVERY_KIND])
@pytest.mark.parametrize("penalty", [0.01, None])
def test_every_route_gives_one_model(formula, penalty):
    routes = by_every_route(rows_with_gaps(), f"y ~ {formula}", penalty)
    _, first = next(routes)
    expected = command_predict("-i", "t.csv").prediction
    for route, model in routes:
        assert model["features"] == first["features"], route
        np.testing.assert_allclose(model["crossed_fills"], first["crossed_fills"], rtol=1e-12, err_msg=route)
        found = command_predict("-i", "t.csv").prediction
        # The search for each term's lambda stops near their optimum.
        np.testing.assert_allclose(found, expected, atol=1e-7 if penalty else 1e-2, err_msg=route)


class Oracle:
    """Ridge regression on the design of `FORMULA`, with its gaps filled by the weighted means of the training rows."""

    FORMULA = f"y ~ yr * town + yr:u + log(u):z:yr + shop:u:yr + s(z, {KNOTS}):sqrt(u)"

    def __init__(self, rows, penalty, towns=None, cell_scales=None):
        self.rows, self.towns = rows, towns or sorted(set(rows.town))
        numbers, cells = self.blocks(rows)
        spreads = np.sqrt(np.average((numbers - self.mean(numbers)) ** 2, axis=0, weights=rows.w))
        self.cell_scales = cell_scales or [1.0] + [self.mean((block**2).sum(axis=1)) for block in cells[1:]]
        scales = np.r_[0, spreads**2, *(np.full(b.shape[1], s) for b, s in zip(cells, self.cell_scales, strict=True))]
        x = self.design(rows) * np.sqrt(rows.w.to_numpy())[:, None]
        self.inverse_root = np.linalg.inv(np.linalg.qr(np.r_[x, np.diag(np.sqrt(penalty * scales))], mode="r"))
        self.theta = self.inverse_root @ ((x @ self.inverse_root).T @ (rows.y * np.sqrt(rows.w)))

    def mean(self, values):
        return np.average(values, axis=0, weights=self.rows.w)

    def blocks(self, rows):
        def filled(function):
            known = function(self.rows).dropna()
            return function(rows).fillna(np.average(known, weights=self.rows.w[known.index])).to_numpy()[:, None]

        yr, u, z = (filled(lambda rows, name=name: rows[name]) for name in ("yr", "u", "z"))
        log, root = filled(lambda rows: np.log(rows.u)), filled(lambda rows: np.sqrt(rows.u))
        town, shop = rows.town.to_numpy()[:, None] == self.towns, rows.shop.to_numpy()[:, None] == ["p", "q"]
        hats = np.nan_to_num(np.column_stack([np.interp(rows.z, KNOTS, own) for own in np.eye(3)]))
        return np.c_[yr, yr * u, log * z * yr, rows.z.isna()], [1.0 * town, town * yr, shop * u * yr, hats * root]

    def design(self, rows):
        numbers, cells = self.blocks(rows)
        return np.column_stack([np.ones(len(rows)), numbers, *cells])

    def predict(self, rows):
        return self.design(rows) @ self.theta

    def variances(self, rows):
        return ((self.design(rows) @ self.inverse_root) ** 2).sum(axis=1)


# A bound that binds nothing has the fit solved by elimination.
SOLVERS = [[], ["--precise"], ["--bounds", "yr=-1e9:"]]


def fit_oracles_formula(rows, *options):
    rows.to_parquet("t.parquet", row_group_size=16)
    return command_fit("-i", "t.parquet", "--formula", Oracle.FORMULA, "--weight", "w", *options)


def on_sqlite(rows):
    assert run("export", "--format", "sql", "--table", "t", "-o", "model.sql").returncode == 0
    database = sqlite3.connect(":memory:")
    rows.drop(columns=["t", "born"]).to_sql("t", database)
    return [value for (value,) in database.execute(Path("model.sql").read_text())]


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_gaps_take_their_means_in_one_pass_and_wherever_the_model_is_used(solver):
    rows = rows_with_gaps()
    oracle = Oracle(rows, 0.5)
    model = fit_oracles_formula(rows, "-l", 0.5, "--posterior", *solver)
    assert {column["name"]: column["missing"] for column in model["columns"]}["yr"] == rows.yr.isna().sum()
    expected = oracle.predict(rows)
    found = command_predict("-i", "t.parquet", "--interval", 0.9, "--explain")
    np.testing.assert_allclose(found.prediction, expected, atol=1e-8)
    np.testing.assert_allclose(on_sqlite(rows), expected, atol=1e-8)

    freedom = len(rows) - (rows.w * oracle.variances(rows)).sum()
    unit = (rows.w * (rows.y - expected) ** 2).sum() / freedom
    reach = scipy.stats.t.ppf(0.95, freedom) * np.sqrt(unit * (1 / rows.w.mean() + oracle.variances(rows)))
    np.testing.assert_allclose(found.prediction_upper, expected + reach, atol=1e-7)
    slopes = oracle.blocks(rows)[1][1] @ oracle.theta[9:13]
    np.testing.assert_allclose(found["effect_yr:town"], slopes - oracle.mean(slopes), atol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
def test_held_out_rows_take_the_means_of_the_others(solver):
    rows = rows_with_gaps()
    whole = Oracle(rows, 0.5)

    def squared_errors(is_training, is_scored, cell_scales=None):
        scored = rows[is_scored]
        oracle = Oracle(rows[is_training], 0.5, whole.towns, cell_scales)
        return (scored.w * (scored.y - oracle.predict(scored)) ** 2).sum()

    def held_out(*options):
        return fit_oracles_formula(rows, "--lambda-grid", 0.5, *options, *solver)["targets"][0]["held_out_rmse"] ** 2

    folds = sum(squared_errors(rows.fold != k, rows.fold == k, whole.cell_scales) for k in range(3))
    assert held_out("-l", "cv", "--folds", 3, "--fold-column", "fold") == pytest.approx(folds / rows.w.sum(), rel=1e-8)
    left_out = (rows.y - whole.predict(rows)) / (1 - rows.w * whole.variances(rows))
    assert held_out("-l", "loo") == pytest.approx(whole.mean(left_out**2), rel=1e-8)

    model = fit_oracles_formula(rows, "-l", 0.5, "--time-column", "t", "--backtest", "1d", *solver)
    days = sorted(set(rows.t))[1:]
    expected = [np.sqrt(squared_errors(rows.t < day, rows.t == day) / rows.w[rows.t == day].sum()) for day in days]
    np.testing.assert_allclose([day["rmse"] for day in model["targets"][0]["insight"]["backtest"]], expected, rtol=1e-8)


def test_each_group_takes_its_own_means():
    rows = rows_with_gaps().assign(part=lambda rows: np.where(rows.yr > 2006, "late", rows.fold))
    fit_oracles_formula(rows, "-l", 0.5, "--by", "part")
    expected = pd.concat(pd.Series(Oracle(own, 0.5).predict(own), own.index) for _, own in rows.groupby("part"))
    expected = expected.sort_index()
    np.testing.assert_allclose(command_predict("-i", "t.parquet").prediction, expected, atol=1e-8)
    np.testing.assert_allclose(on_sqlite(rows), expected, atol=1e-8)
    for route, _ in by_every_route(rows, Oracle.FORMULA, 0.5, "--weight", "w", "--by", "part"):
        np.testing.assert_allclose(command_predict("-i", "t.csv").prediction, expected, atol=1e-8, err_msg=route)


@pytest.mark.parametrize("solver", ["closed-form", "dual", "gradient"])
def test_each_solver_fills_a_product_alike(solver):
    rows = rows_with_gaps(200)[["u", "z", "yr", "y"]]
    fit = ["--formula", "y ~ u + u:z + z:yr:u", "-l", 3, "--solver"]
    rows.fillna(rows.mean()).to_parquet("filled.parquet")
    expected = answer(command_fit("-i", "filled.parquet", *fit, "closed-form"))
    rows.to_parquet("t.parquet")
    tolerance = ["--tolerance", 1e-14] if solver == "gradient" else []
    np.testing.assert_allclose(answer(command_fit("-i", "t.parquet", *fit, solver, *tolerance)), expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["dual", "gradient"])
@pytest.mark.parametrize("options", [[], ["--time-column", "t", "--half-life", "2d", "--no-intercept"]])
def test_each_solver_fits_crosses_of_levels_with_gaps_alike(solver, options):
    rows = rows_with_gaps(200).assign(yr=lambda rows: rows.yr - 2005)
    expected = fit_oracles_formula(rows, "-l", 3, *options)
    tolerance = ["--tolerance", 1e-14] if solver == "gradient" else []
    model = fit_oracles_formula(rows, "-l", 3, *options, "--solver", solver, *tolerance)
    assert (model["solver"], model["features"]) == (solver, expected["features"])
    np.testing.assert_allclose(answer(model), answer(expected), atol=1e-5 if tolerance else 1e-10)
    np.testing.assert_allclose(model["crossed_fills"], expected["crossed_fills"], rtol=1e-12)
    if not options:
        found = command_predict("-i", "t.parquet").prediction
        np.testing.assert_allclose(found, Oracle(rows, 3).predict(rows), atol=1e-5 if tolerance else 1e-9)


def test_a_product_of_constants_stays_constant_whatever_its_gaps():
    rows = pd.DataFrame({"a": [None] * 20 + [0.3] * 20, "b": 0.7, "x": np.arange(40.0)}).assign(y=lambda rows: rows.x)
    rows.to_parquet("t.parquet", row_group_size=10)
    model = command_fit("-i", "t.parquet", "--formula", "y ~ x + a:b", "-l", 0)
    np.testing.assert_allclose(answer(model), [1, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        ["--formula", "y ~ yr * town + yr:u", "--time-column", "t", "--half-life", "1d"],
        ["--formula", "y ~ yr:town + yr:u - 1"],
        ["--formula", "shop ~ yr * town + yr:u"],
    ],
)
def test_a_file_that_lacks_a_crossed_number_is_filled_as_its_rows_would_be(options):
    rows = rows_with_gaps()
    rows.loc[:199, "yr"] = None
    rows[:200].drop(columns="yr").to_parquet("1.parquet")
    rows[200:].to_parquet("2.parquet")
    weights = 2.0 ** (rows.t.dt.day * ("--half-life" in options))
    means = {name: np.average(rows[name].dropna(), weights=weights[rows[name].notna()]) for name in ("yr", "u")}
    rows.fillna(means).to_parquet("filled.parquet")
    expected = answer(command_fit("-i", "filled.parquet", *options, "-l", 0.1))
    found = answer(command_fit("-i", "1.parquet", "2.parquet", *options, "-l", 0.1))
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("formula", ["y ~ yr * g", "y ~ g / yr", "y ~ g * year(date)"])
@pytest.mark.parametrize("options", [[], ["--lambda", "0"], ["--by", "region"]])
def test_an_unseen_level_is_an_average_one_in_the_years_of_training(formula, options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"k": rng.integers(0, 4, 800), "yr": rng.integers(2010, 2025, 800)})
    frame["region"] = np.where(frame.k == 3, "south", rng.choice(["north", "south"], 800))
    frame["g"], frame["date"] = "g" + frame.k.astype(str), pd.to_datetime(frame.yr.astype(str))
    frame["y"] = 100 + frame.k + (1 + frame.k) * (frame.yr - 2017) / 4 + rng.normal(0, 0.1, 800)
    frame.to_parquet("t.parquet")
    command_fit("-i", "t.parquet", "--formula", formula, *options)

    # The north never had g3.
    new = pd.DataFrame({"g": ["g0", "g1", "g2", "g3", "new"] * 2, "region": ["south"] * 5 + ["north"] * 5, "yr": 2023})
    new["date"] = pd.Timestamp("2023-01-01")
    new.to_parquet("new.parquet")
    found = command_predict("-m", "ridge-model.json", "-i", "new.parquet").prediction.to_numpy()
    np.testing.assert_allclose(found[4], found[:4].mean(), rtol=1e-5)
    if "--by" in options:
        np.testing.assert_allclose(found[8:], found[5:8].mean(), rtol=1e-5)
    sql = run("export", "--format", "sql", "--table", "new", "-o", "-").stdout
    np.testing.assert_allclose(duckdb.sql(sql).df().prediction, found, rtol=1e-10)


@pytest.mark.parametrize("levels", [20, 340])
def test_the_posterior_under_by_term_is_that_of_the_centred_crosses(levels):
    rng = np.random.default_rng(6)
    g, x = np.arange(6 * levels) % levels, rng.normal(size=6 * levels)
    y = (rng.normal(size=(levels, 3))[g] * np.vander(x, 3)).sum(axis=1) + rng.normal(size=len(g))
    rows = pd.DataFrame({"g": [f"g{level:03}" for level in g], "x": x + 30, "y": y})
    rows.to_parquet("t.parquet")
    fitted = command_fit("-i", "t.parquet", "--formula", "y ~ g + g:x + g:I(x^2)", "--posterior")["targets"][0]
    found = command_predict("-i", "t.parquet", "--interval", 0.9)

    # Orthogonal polynomials, each with a mean square of 1, and the matrix that turns their coefficients into raw ones.
    basis, triangle = np.linalg.qr(np.vander(rows.x, 3, increasing=True))
    design = np.c_[np.ones(len(g)), *(np.eye(levels)[g] * column[:, None] for column in basis.T * np.sqrt(len(g)))]
    to_raw = np.kron(np.linalg.inv(triangle) * np.sqrt(len(g)), np.eye(levels))
    inverse = np.linalg.inv(design.T @ design + np.diag([0, *np.repeat(list(fitted["lambdas"].values()), levels)]))
    np.testing.assert_allclose(found.prediction, design @ inverse @ design.T @ y, atol=1e-6)
    variances = 1 + ((design @ inverse) * design).sum(axis=1)
    np.testing.assert_allclose(found.prediction_std**2, fitted["noise_variance"] * variances, rtol=1e-6)
    errors = np.sqrt(fitted["noise_variance"] * np.diag(to_raw @ inverse[1:, 1:] @ to_raw.T))
    np.testing.assert_allclose([error for error in fitted["std_errors"] if error], errors, rtol=1e-5)
