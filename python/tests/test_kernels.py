"""`kernel(...)` against NumPy, with the centres that the model stores."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import command_fit, command_predict, run, timed_rows
from ridge_stream import Ridge
from scipy.linalg import block_diag, cholesky
from scipy.spatial.distance import cdist

FORMULA = "y ~ b + city + kernel(a, log(b), city, hour(t), v, 30)"
NAME = "kernel(a, log(b), city, hour(t), v)"


def draw(count=900):
    rows = timed_rows(count)
    rng = np.random.default_rng(1)
    pairs = rng.normal(size=(count, 2))
    rows = rows.assign(v=list(pairs), w=rng.uniform(0.5, 2, count), store=rng.choice(["east", "west"], count))
    rows = rows.assign(y=rows.y + np.tanh(pairs[:, 0] * pairs[:, 1]), fold=np.arange(count) % 3)
    return rows.assign(city=rows.city.replace("a\x1fb", "Lima"), kind=np.digitize(rows.y, [1, 1.8]))


def fit(rows, *options, formula=FORMULA):
    rows.to_parquet("t.parquet")
    return command_fit("-i", "t.parquet", "--formula", formula, *options)


def matern(points, centres):
    d = cdist(points, centres)
    return (1 + d + d * d / 3) * np.exp(-d)


class Oracle:
    """The features of a model of `FORMULA`, and their penalty."""

    def __init__(self, model, rows):
        [basis] = model["kernels"]
        centres = np.array(basis["centres"])
        inputs = [rows.a, np.log(rows.b), rows.city, rows.t.dt.hour, np.stack(rows.v)]
        points = np.zeros((len(rows), centres.shape[1]))
        for number in basis["numbers"]:
            x = np.reshape(np.asarray(inputs[number["input"]], float), (len(rows), -1))[:, number["element"]]
            points += np.outer(np.nan_to_num(np.interp(x, number["knots"], number["values"])), number["direction"])
        for levels in basis["levels"]:
            for name, point in zip(levels["names"], levels["points"], strict=True):
                points[(inputs[levels["input"]] == name).to_numpy(bool)] += point
        named = [name.split("=") for name in model["features"] if "=" in name]
        indicators = [rows[column].fillna("(missing)") == level for column, level in named]
        self.x = np.column_stack([rows.b, *indicators, matern(points, centres), np.ones(len(rows))])
        self.levels = len(indicators)
        self.among = matern(centres, centres) + 1e-6 * np.eye(len(centres))

    def stacked(self, lambdas, weights):
        """The weighted rows over a root of the penalty. `lambdas` are for the number, the levels and the kernel."""
        of_b, of_levels, of_kernel = np.sqrt(np.broadcast_to(lambdas, 3))
        spread = np.sqrt(np.cov(self.x[:, 0], aweights=weights, ddof=0))
        root = block_diag(of_b * spread, of_levels * np.eye(self.levels), of_kernel * cholesky(self.among), 0)
        return np.vstack([self.x * np.sqrt(weights)[:, None], root])

    def system(self, lambdas, weights):
        stacked = self.stacked(lambdas, weights)
        return stacked.T @ stacked

    def predictions(self, y, lambdas, weights=None):
        """A row of weight 0 is left out. The normal equations would lose more digits than the fit itself does."""
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        right = np.r_[np.sqrt(weights) * np.asarray(y), np.zeros(self.x.shape[1])]
        return self.x @ np.linalg.lstsq(self.stacked(lambdas, weights), right, rcond=None)[0]


def assert_near(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


def predicted(*options):
    return command_predict("-i", "t.parquet", *options)


@pytest.mark.parametrize("options", [[], ["--precise"], ["--weight", "w"], ["--precision", "single"]])
def test_a_given_lambda_gives_numpys_fit(options):
    rows = draw()
    model = fit(rows, "-l", 0.05, *options)
    assert model["features"][-1] == f"{NAME}[29]"
    expected = Oracle(model, rows).predictions(rows.y, 0.05, rows.w if "w" in options else None)
    assert_near(predicted().prediction, expected)
    if "w" not in options:
        assert_near(model["targets"][0]["rmse"], np.sqrt(np.mean((rows.y - expected) ** 2)))


@pytest.mark.parametrize("beside", [".", "s(a) + s(b)", "b"])
def test_a_column_can_be_in_a_kernel_and_beside_it(beside):
    rows = draw(600)[["a", "b"]].dropna()
    rows = rows.assign(y=np.sin(rows.a * rows.b / 2))
    model = fit(rows, formula=f"y ~ {beside} + kernel(., 60)")
    assert {number["input"] for number in model["kernels"][0]["numbers"]} == {0, 1}
    assert model["targets"][0]["r2"] > 0.95


def test_eliminated_levels_and_two_targets():
    rows = draw(2200)
    rows = rows.assign(city=rows.city.where(rows.index < 1000, [f"c{k % 1100}" for k in rows.index]), z=rows.y**2)
    model = fit(rows, "-l", 0.5, "--categorical", "city", formula=FORMULA.replace("y ~", "cbind(y, z) ~"))
    oracle = Oracle(model, rows)
    assert oracle.levels > 1000
    assert_near(predicted(), np.column_stack([oracle.predictions(rows[name], 0.5) for name in "yz"]))


@pytest.mark.parametrize("centres", [30, 200])
def test_the_kernel_gets_a_lambda_of_its_own_where_the_evidence_is_greatest(centres):
    rows = draw(1500)
    model = fit(rows, formula=FORMULA.replace("30", str(centres)))
    oracle, target = Oracle(model, rows), model["targets"][0]
    assert len(oracle.among) == centres
    lambdas = np.array([target["lambdas"][name] for name in ["(numbers)", "city", NAME]])
    assert_near(predicted().prediction, oracle.predictions(rows.y, lambdas), 1e-5)

    def log_evidence(factor):
        tried = lambdas * [1, 1, factor]
        objective = rows.y @ (rows.y - oracle.predictions(rows.y, tried))
        determinant = np.linalg.slogdet(oracle.system(tried, np.ones(len(rows))))[1] - centres * np.log(tried[2])
        return -((len(rows) - 1) * np.log(objective) + determinant) / 2

    assert log_evidence(1) > max(log_evidence(0.5), log_evidence(2))


@pytest.mark.parametrize("effect", ["| city", "+ (1 | city)"])
def test_beside_a_bar_the_kernel_keeps_its_lambda_and_a_slope_has_none(effect):
    rows = draw().dropna().reset_index(drop=True)
    model = fit(rows, formula=f"{FORMULA.replace('+ city', '')} {effect}")
    target = model["targets"][0]
    assert "(numbers)" not in target["lambdas"]
    oracle, lambdas = Oracle(model, rows), [0, target["lambdas"].get("city", 0), target["lambdas"][NAME]]
    assert_near(predicted().prediction, oracle.predictions(rows.y, lambdas))
    variance = np.linalg.pinv(oracle.system(lambdas, np.ones(len(rows))), 1e-15, True)[0, 0] / target["noise_precision"]
    assert target["std_errors"][0] == pytest.approx(np.sqrt(variance), rel=1e-3)


@pytest.mark.parametrize("factor", [[], ["--bounds", "b=-100:"]], ids=["spectrum", "elimination"])
@pytest.mark.parametrize("method", ["cv", "loo"])
def test_held_out_errors_are_numpys(method, factor):
    rows = draw()
    folds = ["--folds", 3, "--fold-column", "fold"] * (method == "cv")
    model = fit(rows, "--lambda", method, "--lambda-grid", "0.01,1", *folds, *factor)
    oracle, target = Oracle(model, rows), model["targets"][0]
    chosen = target["lambda"]
    if method == "cv":
        fits = [oracle.predictions(rows.y, chosen, rows.fold != fold) for fold in range(3)]
        errors = rows.y - np.choose(rows.fold, fits)
    else:
        leverages = (oracle.x * np.linalg.solve(oracle.system(chosen, np.ones(len(rows))), oracle.x.T).T).sum(1)
        errors = (rows.y - oracle.predictions(rows.y, chosen)) / (1 - leverages)
    assert_near(target["held_out_rmse"], np.sqrt(np.mean(errors**2)))


def test_a_backtest_scores_each_period_by_the_earlier_ones():
    rows = draw()
    model = fit(rows, "-l", 0.1, "--time-column", "t", "--backtest", "200d")
    last = model["targets"][0]["insight"]["backtest"][-1]
    is_earlier = rows.t < pd.Timestamp(last["start"], tz="UTC")
    errors = rows.y - Oracle(model, rows).predictions(rows.y, 0.1, is_earlier)
    assert_near(last["rmse"], np.sqrt(np.mean(errors[~is_earlier] ** 2)))


def test_groups_share_the_centres_and_have_their_own_coefficients():
    rows = draw()
    oracle = Oracle(fit(rows, "-l", 0.1, "--by", "store"), rows)
    east, west = (oracle.predictions(rows.y, 0.1, rows.store == store) for store in ["east", "west"])
    assert_near(predicted().prediction, np.where(rows.store == "east", east, west))


def test_classes():
    rows = draw()
    oracle = Oracle(fit(rows, "-l", 0.1, "--classes", formula=FORMULA.replace("y ~", "kind ~")), rows)
    scores = [oracle.predictions(np.where(rows.kind == kind, 1, -1), 0.1) for kind in range(3)]
    assert predicted().prediction.tolist() == np.argmax(scores, 0).tolist()


def test_the_posterior_and_its_intervals():
    rows = draw()
    model = fit(rows, "-l", 0.1, "--posterior")
    oracle, target = Oracle(model, rows), model["targets"][0]
    noise = target["noise_variance"]
    covariance = noise * np.linalg.inv(oracle.system(0.1, np.ones(len(rows))))
    np.testing.assert_allclose(
        [*target["std_errors"], target["intercept_std_error"]], np.sqrt(np.diag(covariance)), rtol=1e-4
    )
    expected = np.sqrt(noise + (oracle.x @ covariance * oracle.x).sum(1))
    assert_near(predicted("--interval", 0.9).prediction_std, expected)


@pytest.mark.parametrize("options", [["--robust"], ["--cluster", "group"]])
@pytest.mark.parametrize("penalty", [["-l", 0.1], []], ids=["spectrum", "elimination"])
def test_other_terms_get_sandwich_errors_and_centres_get_none(options, penalty):
    rows = draw().assign(group=np.arange(900) % 45)
    model = fit(rows, *penalty, *options)
    oracle, target = Oracle(model, rows), model["targets"][0]
    lambdas = 0.1 if penalty else [target["lambdas"][name] for name in ["(numbers)", "city", NAME]]
    influence = np.linalg.solve(oracle.system(lambdas, np.ones(len(rows))), oracle.x.T)
    scores = influence[0] * (rows.y - oracle.predictions(rows.y, lambdas))
    left = len(rows) - np.trace(influence @ oracle.x)
    robust = scores @ scores * len(rows) / left
    clustered = (scores.groupby(rows.group).sum() ** 2).sum() * (len(rows) - 1) / left * 45 / 44
    assert target["std_errors"][0] == pytest.approx(np.sqrt(robust if "--robust" in options else clustered), rel=1e-5)
    assert target["std_errors"][-30:] == [None] * 30
    assert f"{NAME}[" not in run("-i", "t.parquet", "--formula", FORMULA, *penalty, *options).stdout


def test_intervals_from_held_out_errors_cover_new_rows():
    rows = draw(3000)
    fit(rows[:1500], "--posterior", formula=FORMULA.replace("30", "100"))
    rows[1500:].to_parquet("t.parquet")
    table, y = predicted("--interval", 0.9), rows.y[1500:].to_numpy()
    assert 0.86 < np.mean((table.prediction_lower <= y) & (y <= table.prediction_upper)) < 0.94


def test_the_gate_keeps_a_kernel_from_being_replaced_by_a_worse_one():
    rows = draw(1500)
    rows[900:].to_parquet("later.parquet")
    first = fit(rows[:900], "--validate", "later.parquet")
    Path("first.json").write_text(json.dumps(first))
    again = ["-i", "t.parquet", "--like", "first.json", "--validate", "later.parquet", "--json"]
    done = run(*again, "-l", 1e4)
    assert done.returncode != 0 and json.loads(Path("ridge-model.json").read_text()) == first
    rows[:880].to_parquet("t.parquet")
    done = run(*again)
    assert done.returncode == 0 and 0 < json.loads(done.stdout)["movement"][0]["change"] < 0.2


def test_a_kernel_is_one_effect_and_the_report_draws_its_columns():
    rows = draw()
    model = fit(rows, "-l", 0.1)
    table = predicted("--explain")
    effect = Oracle(model, rows).x[:, -31:-1] @ model["targets"][0]["coefficients"][-30:]
    assert_near(table[f"effect_{NAME}"], effect - effect.mean())
    assert_near(table.drop(columns="prediction").sum(axis=1), table.prediction)
    assert run("report", "-o", "report.html").returncode == 0
    report = Path("report.html").read_text()
    assert "the effect of a" in report and f"{NAME}[" not in report


def test_like_state_scan_and_a_stream_keep_the_centres():
    rows = draw().drop(columns="t").assign(v=lambda rows: np.stack(rows.v)[:, 0])
    formula = "y ~ b + kernel(a, b, city, v, 30)"
    first = fit(rows, "-l", 0.1, formula=formula)
    Path("ridge-model.json").rename("first.json")
    expected = predicted("-m", "first.json")

    def check(*arguments, **options):
        Path("ridge-model.json").unlink(missing_ok=True)
        assert command_fit(*arguments, "-l", 0.1, **options)["kernels"] == first["kernels"]
        assert_near(predicted(), expected)

    check("-i", "-", "--like", "first.json", input=rows.to_csv(index=False))
    Path("days").mkdir()
    rows[:500].to_parquet("days/1.parquet")
    command_fit("-i", "days", "--like", "first.json", "--state", "state")
    rows[500:].to_parquet("days/2.parquet")
    check("-i", "days", "--like", "first.json", "--state", "state")
    for day in "12":
        assert run("scan", "-i", f"days/{day}.parquet", "--like", "first.json", "-o", f"{day}.moments").returncode == 0
    check("-i", "1.moments", "-i", "2.moments")
    assert run("scan", "-i", "days/2.parquet", "--formula", formula, "-o", "2.moments").returncode == 0
    assert "different centres" in run("-i", "1.moments", "-i", "2.moments").stderr


def test_the_bytes_are_the_same_on_any_number_of_threads():
    rows = draw(1500)
    models = [fit(rows, "--threads", threads, formula=FORMULA.replace("30", "200")) for threads in (1, 8, 64)]
    assert models[0] == models[1] == models[2]
    alone = predicted().prediction[1001:]
    rows[1001:].to_parquet("t.parquet")
    assert_near(predicted().prediction, alone, 1e-9)


def test_gaps_and_unseen_levels_are_counted_and_add_nothing_to_a_point():
    rows = draw()
    model = fit(rows, formula="y ~ kernel(a, b, city, 30)")
    assert {column["name"]: column["missing"] for column in model["columns"]} == rows[
        ["a", "b", "city"]
    ].isna().sum().to_dict()
    new = pd.DataFrame({"a": [0.5, 0.5, None, 1e6, 1e9], "b": 2.0, "city": [None, "Quito", "Oslo", "Oslo", "Oslo"]})
    new.to_parquet("t.parquet")
    found = predicted().prediction
    assert found[0] == found[1] and found[3] == found[4]
    summary = json.loads(run("predict", "-i", "t.parquet", "-o", "predictions.parquet", "--json").stdout)
    counts = {column["name"]: (column["filled"], column["unseen"]) for column in summary["columns"]}
    assert counts == {"a": (1, 0), "city": (0, 1)}


def test_a_kernel_outlives_a_column_that_is_excluded_or_has_no_values():
    rows = draw()[["a", "b", "k", "y"]]
    first = fit(rows, formula="y ~ . + kernel(. - k, k=20)")
    Path("ridge-model.json").rename("first.json")
    rows.assign(a=np.nan).to_parquet("empty.parquet")
    found = []
    for options in (["-i", "empty.parquet"], ["-i", "t.parquet", "--exclude", "a"]):
        model = command_fit(*options, "--like", "first.json", "-l", 1)
        assert model["formula_terms"] == ["b", "k", "kernel(b, 20)"]
        assert model["kernels"][0]["centres"] == first["kernels"][0]["centres"]
        found.append(predicted().prediction)
    assert_near(*found)


def test_python_fits_pickles_and_goes_on_with_the_first_centres():
    rows = draw()
    x = rows.drop(columns="y")
    model = Ridge(0.1, formula=FORMULA).partial_fit(x[:500], rows.y[:500])
    model = pickle.loads(pickle.dumps(model)).partial_fit(x[500:], rows.y[500:])
    model.save("model.json")
    oracle = Oracle(json.loads(Path("model.json").read_text()), rows)
    assert_near(model.predict(x), oracle.predictions(rows.y, 0.1))
    fit(rows, "-l", 0.1)
    assert_near(Ridge(0.1, formula=FORMULA).fit(x, rows.y).predict(x), predicted().prediction)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("kernel(a, b, 50000)", ["--memory", "1G"], "a kernel of 50,000 centres, on its own, needs a budget of"),
        ("kernel(a, b)", ["--l1", 1], "a kernel cannot go with --l1"),
        ("kernel(a, b)", ["--solver", "dual"], "a kernel cannot go with --solver dual"),
        ("kernel(a, b)", ["-i", "-"], "give --like"),
        ("kernel(a, b):city", [], "a kernel cannot be crossed"),
        ("kernel(s(a), b)", [], "a kernel takes numbers, levels, times and lists"),
        ("log(kernel(a, b))", [], "kernel cannot be inside another function"),
        ("kernel(a, y)", [], "'y' is the target"),
        ("kernel(30)", [], "kernel needs a column"),
        ("kernel(a, 0)", [], "a whole number from 1"),
        ("kernel(a, 10, centers=20)", [], "two counts of centres"),
        ("kernel(a, gamma=2)", [], "no argument named 'gamma'"),
        ("kernel(a, 10) + kernel(a, 20)", [], "with different centres"),
    ],
)
def test_refusals(formula, options, message):
    text = timed_rows(50).to_csv(index=False)
    Path("t.csv").write_text(text)
    done = run("--formula", f"y ~ {formula}", *options, *["-i", "t.csv"] * ("-i" not in options), input=text)
    assert done.returncode != 0 and message in done.stderr


@pytest.mark.parametrize(
    "damage",
    [
        lambda basis: basis["centres"].pop(),
        lambda basis: basis["centres"][0].pop(),
        lambda basis: basis["numbers"][0].update(input=9),
        lambda basis: basis["numbers"][0].update(element=2),
        lambda basis: basis["numbers"][0]["knots"].reverse(),
        lambda basis: basis["levels"][0].update(input=0),
        lambda basis: basis["levels"][0]["points"].pop(),
    ],
)
def test_a_damaged_basis_is_refused(damage):
    model = fit(draw(300), "-l", 1)
    damage(model["kernels"][0])
    Path("ridge-model.json").write_text(json.dumps(model))
    assert "do not line up" in run("predict", "-i", "t.parquet", "-o", "predictions.parquet").stderr
