"""The scikit-learn regressor."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from . import _native
from ._base import Columns, Estimator
from ._options import flags
from ._warnings import warn_of_skipped, warn_of_unseen

if TYPE_CHECKING:
    from typing import Self


@dataclass(eq=False, repr=False)
class Ridge(MultiOutputMixin, RegressorMixin, Estimator):
    """Exact ridge regression on paths, arrays, sparse matrices, data frames and Arrow streams.

    Each keyword is the option of `ridge-stream fit` with that name, and has its default. `alpha` and
    `alpha_grid` are `--lambda` and `--lambda-grid`; `fit_intercept` and `standardize` are the opposites of
    `--no-intercept` and `--no-standardize`.

    A fit sets `coef_`, `intercept_`, `alpha_`, `feature_names_` (lined up with `coef_`) and `summary_`.
    """

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, target: Columns = None) -> "Self":
        """Adds rows. The model is exactly that of all rows so far, and is solved when it is next used."""
        earlier = vars(self).get("_scan")
        if earlier is None and self.__sklearn_is_fitted__():
            raise ValueError("this model has no moments to add to: it was loaded, or not fitted by the closed form")
        data, keywords = self._training_data(X, y, sample_weight, target)
        if earlier is not None:
            keywords["precise"] = earlier.is_precise()
            if self.formula is not None:
                # The first rows have settled the terms and their knots.
                keywords |= {"formula": earlier.pinned_formula(), "features": None}
        scan = _native.scan(data, flags(keywords))
        if earlier is not None:
            # Some calls may have weights and others none. They are counts only if all were.
            calls = [call for call in (self._keywords, keywords) if call["weight"] is not None]
            least = min(calls, key=lambda call: call["frequency_weights"], default=keywords)
            keywords |= {name: least[name] for name in ("weight", "frequency_weights")}
            if self.weight is None:
                earlier.forget_weight()
                scan.forget_weight()
            earlier.merge(scan)
        self._scan = earlier or scan
        self._keywords, self._solved = keywords, None
        if earlier is None:
            warn_of_skipped(dict(scan.columns_skipped()), 0)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """A prediction for each row. With `return_std`, also the deviation of a new observation about it."""
        values, deviations, unseen = self._predictions(X, return_std)
        warn_of_unseen(unseen)
        return (
            self._shaped(values.T).T if deviations is None else (self._shaped(values.T).T, self._shaped(deviations.T).T)
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². A row with a masked target is left out."""
        return self._score(r2_score, X, y, sample_weight)

    def _check(self, model: _native.Model) -> None:
        if model.classes() is not None:
            raise ValueError("the target holds class labels, not numbers; use RidgeClassifier")
