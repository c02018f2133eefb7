"""The options that a model records, as an estimator's keywords."""

from typing import Any

_RENAMED = {"lambda": "alpha", "lambda-grid": "alpha_grid"}
_OPPOSITES = {"no-intercept": "fit_intercept", "no-standardize": "standardize"}
# The keywords that take one column's name as well as a list.
_COLUMNS = ("target", "by", "cluster", "features", "exclude", "categorical")


def keywords_of(options: dict[str, Any]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for name, value in options.items():
        if name in _OPPOSITES:
            keywords[_OPPOSITES[name]] = not value
        else:
            is_one_column = name in _COLUMNS and len(value) == 1
            keywords[_RENAMED.get(name, name.replace("-", "_"))] = value[0] if is_one_column else value
    # The left side of a formula names the target itself.
    if keywords.get("formula", "").partition("~")[0].strip() and "~" in keywords["formula"]:
        keywords.pop("target", None)
    return keywords
