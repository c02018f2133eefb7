"""The scikit-learn regressor."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import d2_tweedie_score, r2_score

from . import _native
from ._base import Columns
from ._data import Data, Floats, unmasked
from ._losses import name_of, tweedie_power
from ._using import UsableEstimator
from ._warnings import warn_of_unseen

_FIGURES = ("coefficient", "std_error", "t", "p", "lower", "upper")
_NO_ERRORS = "this model has no standard errors; fit it with robust=True, cluster= or posterior=True"


@dataclass(eq=False, repr=False)
class Ridge(MultiOutputMixin, RegressorMixin, UsableEstimator):
    """Exact ridge regression on paths, arrays, sparse matrices, data frames and Arrow streams.

    Each keyword is the option of `ridge-stream fit` with that name, and has its default. `alpha` and
    `alpha_grid` are `--lambda` and `--lambda-grid`; `fit_intercept` and `standardize` are the opposites of
    `--no-intercept` and `--no-standardize`.

    A fit sets `coef_`, `intercept_`, `alpha_`, `feature_names_` (lined up with `coef_`) and `summary_`. One with
    standard errors also has `std_errors_` and `summary()`.
    """

    def __sklearn_tags__(self) -> Any:
        tags, loss = super().__sklearn_tags__(), name_of(self.loss)
        tags.target_tags.multi_output = loss == "squared"
        tags.target_tags.positive_only = loss == "logistic" or tweedie_power(loss) is not None
        # A quantile is not meant to lie near the mean.
        tags.regressor_tags.poor_score = loss.startswith("quantile")
        return tags

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """A prediction for each row. With `return_std`, also the deviation of a new observation about it."""
        values, deviations, unseen = self._predictions(X, return_std)
        warn_of_unseen(unseen)
        return (
            self._shaped(values.T).T if deviations is None else (self._shaped(values.T).T, self._shaped(deviations.T).T)
        )

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """The lower and the upper bound of each row's prediction interval of this probability. It needs `posterior`."""
        model = self._model
        data = self._scoring_data(unmasked(X), model)
        lower, upper, unseen = model.predict_interval(data, self._scoring_keywords(), level)
        warn_of_unseen(unseen)
        return self._shaped(lower.T).T, self._shaped(upper.T).T

    @property
    def std_errors_(self) -> Floats:
        """The standard errors, lined up with `coef_`. An absorbed level has NaN."""
        if (by_fit := self._model.std_errors()) is None:
            raise AttributeError(_NO_ERRORS)
        return self._lined_up(np.array(by_fit[0]), np.nan)

    def summary(self) -> Any:
        """The coefficient table, as a pandas frame that is indexed by feature. Absorbed levels are left out.

        Its columns are those of `ridge-stream export --format csv`.
        """
        import pandas

        if (rows := self._model.coefficient_table()) is None:
            raise ValueError(_NO_ERRORS)
        groups, targets, features, figures, bases = ([row[part] for row in rows] for part in range(5))
        columns: dict[str, Any] = {"target": targets}
        for place, name in enumerate(self._model.group_columns()):
            columns[f"group_{name}"] = [(values[place] or None) if values else "(pooled)" for values in groups]
        columns.update(zip(_FIGURES, np.array(figures, dtype=float).reshape(-1, len(_FIGURES)).T, strict=True))
        return pandas.DataFrame(columns | {"relative_to": bases}, index=pandas.Index(features, name="feature"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or under a log link D², the share of the deviance that is explained. A masked target is left out."""
        power = tweedie_power(self._loss())
        return self._score(r2_score if power is None else partial(d2_tweedie_score, power=power), X, y, sample_weight)

    def _training_data(self, X: Any, y: Any, sample_weight: Any, target: Columns) -> tuple[Data, dict[str, Any]]:
        """Only the squared loss takes several targets. Under another, a column is a vector, as in scikit-learn."""
        if name_of(self.loss) != "squared" and getattr(y, "shape", ())[1:] == (1,):
            message = (
                "A column-vector y was passed when a 1d array was expected. This loss has one target; give y.ravel()"
            )
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            y = y.iloc[:, 0] if hasattr(y, "iloc") else np.asanyarray(y).reshape(-1)
        return super()._training_data(X, y, sample_weight, target)

    def _check(self, model: _native.Model) -> None:
        if model.classes() is not None:
            raise ValueError("the target holds class labels, not numbers; use RidgeClassifier")
