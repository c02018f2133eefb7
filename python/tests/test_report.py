"""The report and the plots: their curves against scikit-learn's, their sizes, and names that must stay text."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from conftest import command_fit, run
from ridge_stream import Ridge, RidgeClassifier
from sklearn.inspection import partial_dependence

matplotlib.use("agg")
MARKUP = "<img src=x onerror=alert(1)>'\"&amp;$a$"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


class Page(HTMLParser):
    """The tags of some HTML, the names of their attributes, and its pieces of text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)

    def caption(self, title):
        """The text that follows the last heading with this title."""
        place = max(
            place for place, text in enumerate(self.texts) if text == title and "The lowest" in self.texts[place + 1]
        )
        return self.texts[place + 1]


def houses(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"area": rng.uniform(1, 5, rows), "town": rng.choice(["Ayr", "Bath", "Cork"], rows)})
    frame["rooms"] = frame.area + rng.normal(0, 0.7, rows)
    frame["shop"] = rng.choice(["north", "south"], rows)
    signal = np.sin(2 * frame.area) + 0.2 * frame.area * frame.rooms + (frame.town == "Bath") * frame.area / 2
    frame["y"] = np.exp((signal + (frame.shop == "north") * frame.rooms / 3) / 4 + rng.normal(0, 0.1, rows))
    frame.loc[rng.random(rows) < 0.05, "rooms"] = np.nan
    return frame


def drawn(axes):
    """The points and the values of a plot's line, or of its bars."""
    if levels := [label.get_text() for label in axes.get_yticklabels() if axes.yaxis_inverted()]:
        return np.array(levels, object), np.array([bar.get_x() + bar.get_width() for bar in axes.patches])
    return axes.lines[0].get_data()


CROSSED = "s(area) + rooms + area:rooms + town * area"


@pytest.mark.parametrize(
    "keywords",
    [
        {"formula": f"y ~ {CROSSED}"},
        {"formula": f"log(y) ~ {CROSSED} + I(area^2)"},
        {"formula": "y ~ town + kernel(area, rooms)"},
        {"formula": "y ~ s(area) + rooms + (1 | town)"},
        {"formula": f"y ~ {CROSSED}", "by": "shop"},
        {"formula": f"y ~ {CROSSED}", "loss": "gamma"},
        {"degree": 2, "exclude": "shop"},
        {"formula": f"y ~ {CROSSED}", "loss": "logistic"},
    ],
    ids=str,
)
def test_each_panel_is_scikit_learns_partial_dependence(keywords):
    train, rows = houses(), houses(700, seed=1)
    is_of_classes = keywords.get("loss") == "logistic"
    if is_of_classes:
        train["y"], rows["y"] = (np.where(frame.y > 1.9, "sold", "open") for frame in (train, rows))
    model = (RidgeClassifier if is_of_classes else Ridge)(**keywords).fit(train, target="y")
    model.save("model.json")
    rows.to_parquet("rows.parquet")
    assert run("report", "-m", "model.json", "-i", "rows.parquet", "-o", "report.html").returncode == 0
    page = Page(Path("report.html").read_text())
    assert any("averaged over the 700 given rows" in text for text in page.texts)

    X = rows.drop(columns="y")
    for column in ["area", "rooms", "town", *["shop"] * ("by" in keywords)]:
        points, values = drawn(model.plot(column, X))
        levels = [column] if points.dtype == object else None
        options = {"custom_values": {column: points}, "categorical_features": levels, "method": "brute"}
        expected = partial_dependence(model, X, [column], **options)["average"][0]
        np.testing.assert_allclose(values, expected, rtol=1e-9)
        stated = [float(value) for value in re.findall(r"est is ([\d.]+)%?,", page.caption(column))[:2]]
        extremes = np.array([expected.min(), expected.max()]) * (100 if is_of_classes else 1)
        np.testing.assert_allclose(stated, extremes, rtol=6e-3, atol=0.06 if is_of_classes else 0)


def test_without_rows_a_panel_is_averaged_over_the_models_summaries():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.uniform(0, 4, 5000), "b": rng.normal(3, 1, 5000), "g": rng.choice(["p", "q", "q"], 5000)}
    )
    frame["y"] = np.sin(frame.a) + frame.a * frame.b + 2 * (frame.g == "q") * frame.a
    model = Ridge(formula="y ~ s(a) + a * b + g * a").fit(frame, target="y")
    axes = model.plot("a")
    points, values = drawn(axes)
    np.testing.assert_allclose(values, np.sin(points) + (3 + 4 / 3) * points, atol=0.2)
    assert "summaries" in axes.get_title("right") and "made up from the model's summaries" in " ".join(
        Page(model.report()).texts
    )


def test_a_time_is_drawn_by_dates_and_by_the_names_of_its_cycles():
    days = pd.date_range("2021-01-01", periods=900)
    frame = pd.DataFrame({"day": days, "y": np.arange(900) / 100 + 3 * (days.day_of_week == 5) + (days.month == 12)})
    model = Ridge(formula="y ~ day + weekday(day) + month(day)").fit(frame, target="y")
    weekdays, values = drawn(model.plot("weekday(day)", frame))
    assert list(weekdays[[0, 5, 6]]) == ["Monday", "Saturday", "Sunday"]
    assert values[5] - values[4] == pytest.approx(3, abs=0.01)
    texts = Page(model.report(X=frame)).texts
    assert texts.index("January") < texts.index("February") < texts.index("December")
    assert any(re.match(r"The lowest .*2021.*highest .*2023", text) for text in texts)


@pytest.mark.parametrize(
    "keywords", [{}, {"by": f"group{MARKUP}"}, {"loss": "logistic"}, {"cluster": f"level{MARKUP}"}], ids=list
)
def test_names_stay_text(keywords):
    frame = houses().rename(columns=lambda name: {"town": "level", "shop": "group"}.get(name, name) + MARKUP)
    area, level, rooms, group, target = frame.columns
    frame[level], frame[group] = "<b>" + frame[level] + MARKUP, "<em>" + frame[group] + MARKUP
    if "loss" in keywords:
        frame[target] = pd.qcut(frame[target], 3, ["<u>low", "<u>middle", "<u>high"]).astype(str)
    formula = f"`{target}` ~ s(`{area}`) + `{area}` * `{rooms}` + `{level}` * `{area}`"
    model = (RidgeClassifier if "loss" in keywords else Ridge)(formula=formula, **keywords).fit(frame, target=target)
    for html in (model.report(X=frame), model.report(), model._repr_html_()):
        page = Page(html)
        assert not page.tags & {"img", "script", "em", "u"} and not page.attributes & {"onerror", "src"}
        assert "svg" in page.tags and any(text.startswith("<b>Bath") for text in page.texts)
    axes = model.plot(level, frame)
    axes.figure.canvas.draw()
    assert axes.get_ylabel() == level.replace("$", r"\$")


@pytest.mark.parametrize("kind", ["levels", "columns"])
def test_the_page_does_not_grow_with_the_model(kind):
    rng = np.random.default_rng(0)
    if kind == "levels":
        frame = pd.DataFrame({"id": rng.permutation(200_000) % 100_000, "x": rng.normal(size=200_000)})
        options = ["--categorical", "id", "--max-levels", 100_000]
    else:
        frame, options = pd.DataFrame(rng.normal(size=(1000, 2000))).add_prefix("x"), []
    frame.assign(y=np.sin(frame.iloc[:, 0]) + frame.iloc[:, 1]).to_parquet("rows.parquet")
    command_fit("-i", "rows.parquet", "--lambda", 1, *options)
    for rows in ([], ["-i", "rows.parquet"]):
        assert run("report", "-m", "ridge-model.json", "-o", "report.html", *rows).returncode == 0
        html = Path("report.html").read_text()
        assert "What each column does" in html and len(html) < 200_000


def test_under_groups_the_headline_is_that_of_their_models():
    frame = houses()
    frame["y"] = np.where(frame.shop == "north", 1, -1) * (frame.area - 3) + np.random.default_rng(0).normal(
        0, 0.1, len(frame)
    )
    model = Ridge(by="shop", features="area").fit(frame, target="y")
    assert json.dumps(model.summary_["targets"][0]["r2"]).startswith("0.0")
    for html in (model.report(), model.report(X=frame), model._repr_html_()):
        assert float(re.search(r"([\d.]+)% less error", html)[1]) == pytest.approx(
            100 * (1 - 0.1 / frame.y.std()), abs=1
        )


def test_a_cross_is_drawn_only_for_the_target_that_has_it():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=["a", "b", "sum", "product"])
    frame["sum"], frame["product"] = (
        frame.a + frame.b + frame["sum"] / 10,
        3 * frame.a * frame.b + frame["product"] / 10,
    )
    html = Ridge(interactions=True).fit(frame, target=["sum", "product"]).report(X=frame)
    assert ["Columns that act together" in part for part in html.split("<h2 class='target'>")[1:]] == [False, True]


@pytest.mark.parametrize("keywords", [{}, {"formula": "log(y) ~ area"}, {"fit_intercept": False}], ids=str)
def test_a_baseline_is_called_the_mean_only_if_it_is(keywords):
    frame = houses()[["area", "y"]]
    model = Ridge(**keywords).fit(frame, target="y")
    for html, fitted in [
        (model.report(X=frame), frame.y),
        (model.report(), np.log(frame.y) if "formula" in keywords else frame.y),
    ]:
        value, label = re.search(r"<b>([\d.]+)</b><span>RMSE (of the mean alone|with no features)", html).groups()
        assert (float(value) == pytest.approx(fitted.std(), rel=5e-3)) == (label == "of the mean alone")
