"""Keywords reach the library as typed values, and errors come back with their facts as attributes."""

import pickle
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import assert_same, command_fit, mixed
from ridge_stream import Ridge, errors


@pytest.mark.parametrize("keyword", Ridge().get_params())
def test_every_keyword_is_known_and_checks_its_value(keyword: str) -> None:
    default = Ridge().get_params()[keyword]
    model = Ridge(**{keyword: False if default is True else [[1], [2]]})
    if default is True:
        assert model.fit(mixed()).intercept_ != Ridge().fit(mixed()).intercept_
        return
    with pytest.raises(errors.OptionsError) as caught:
        model.fit(mixed())
    assert caught.value.options == (keyword,) and "is not a keyword" not in str(caught.value)


def test_values_of_numpys_and_pythons_types_are_the_commands() -> None:
    frame = mixed().assign(day=pd.date_range("2020-01-01", periods=len(mixed())))
    frame.to_parquet("t.parquet")
    flags = ["-l", "cv", "--lambda-grid", "1,30", "--folds", 3, "--exclude", "w", "--no-standardize", "--posterior"]
    expected = command_fit("-i", "t.parquet", *flags, "--time-column", "day", "--since", "2021-02-03")
    keywords: dict[str, Any] = {
        "alpha_grid": np.array([1, 30], np.float32),
        "folds": np.int8(3),
        "exclude": {"w"},
        "standardize": np.False_,
        "posterior": np.True_,
        "since": date(2021, 2, 3),
        "memory": 2e9,
        "temp_dir": Path(),
    }
    assert_same(Ridge(alpha="cv", time_column="day", **keywords).fit("t.parquet"), expected)


def test_a_name_in_a_mapping_may_hold_an_equals_sign() -> None:
    frame = mixed().rename(columns={"a": "a=b"})
    model = Ridge(rename={"a=b": "a"}).fit(frame)
    np.testing.assert_array_equal(model.coef_, Ridge().fit(mixed()).coef_)


def test_an_error_has_its_facts_as_attributes_and_keeps_them_in_a_pickle() -> None:
    Path("t.csv").write_text("x,y\n1,2\n,3\n4,5\n")
    with pytest.raises(errors.InputError) as caught:
        Ridge(missing="error").fit("t.csv")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.file, error.line, error.row, error.column) == ("t.csv", 3, None, "x")
        assert error.options == ("missing",)


@pytest.mark.parametrize(
    ("kind", "keywords", "named"),
    [
        (errors.OptionsError, {"alpha": 1, "df": 2}, ("df", "alpha")),
        (errors.TooLargeError, {"memory": "1M"}, ("memory",)),
        (
            errors.NotConvergedError,
            {"alpha": 1e-3, "solver": "gradient", "max_passes": 1},
            ("max_passes", "tolerance", "alpha"),
        ),
        (errors.StorageError, {"like": "absent.json"}, ()),
    ],
)
def test_each_cause_has_its_class(kind: type[errors.RidgeStreamError], keywords: dict[str, Any], named: Any) -> None:
    with pytest.raises(kind) as caught:
        Ridge(**keywords).fit(mixed())
    copy = pickle.loads(pickle.dumps(caught.value))
    assert type(copy) is kind and str(copy) == str(caught.value) and copy.options == named


def test_a_column_named_like_a_flag_is_never_rewritten() -> None:
    numbers = np.arange(1500.0)
    with pytest.raises(errors.InputError, match="column '--lambda'.*exclude=\"--lambda\"") as caught:
        Ridge().fit(pd.DataFrame({"--lambda": [f"u{k}" for k in numbers], "y": numbers % 7}))
    assert "alpha" not in caught.value.options
    with pytest.raises(errors.InputError, match=r"with target: the numeric columns are --lambda, --df$"):
        Ridge().fit(pd.DataFrame({"--lambda": numbers, "--df": numbers % 7}))


@pytest.mark.parametrize("name", ["--lambda", "my --seed 1", "users' --df 2"])
def test_the_names_of_other_files_and_columns_are_never_rewritten(name: str) -> None:
    frame = mixed()[["a", "b", "y"]]
    with pytest.raises(errors.InputError) as caught:
        Ridge(features=[name]).fit(frame)
    assert f"'{name}' of features" in str(caught.value) and caught.value.options == ("features",)

    frame.to_parquet(f"{name} .parquet")
    frame.rename(columns={"a": name}).to_parquet("z.parquet")
    with pytest.raises(errors.InputError) as caught:
        Ridge().fit([f"{name} .parquet", "z.parquet"])
    assert f"{name} .parquet lacks; give rename {name}=a" in str(caught.value)
    assert caught.value.options == ("rename", "exclude")


def test_an_empty_column_keeps_its_place_after_a_pickle() -> None:
    frame = mixed()[["a", "b"]].assign(empty=np.nan)
    with pytest.warns(UserWarning, match="no values"):
        model = Ridge().fit(frame, mixed().y)
    assert pickle.loads(pickle.dumps(model)).feature_names_ == ["a", "b", "empty"]
