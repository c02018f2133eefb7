"""The scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from . import _native
from ._base import Columns
from ._data import Floats, is_masked, unmasked
from ._losses import lacks_probabilities, needs_many_passes, probabilities_of, unavailable_if
from ._using import UsableEstimator
from ._warnings import warn_of_unseen

if TYPE_CHECKING:
    from typing import Self


def _name_of(label: Any) -> str:
    """A label as the library spells it."""
    if isinstance(label, bool):
        return str(label).lower()
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


@dataclass(eq=False, repr=False)
class RidgeClassifier(ClassifierMixin, UsableEstimator):
    """A ridge fit of one target for each class, which is 1 in its rows and else -1. The highest score gives the label.

    With `loss="logistic"` it is logistic regression, which is multinomial for more than two classes, and has
    `predict_proba`.

    It takes the data and the keywords that `Ridge` does. All classes share one `alpha_`. `class_weight` is
    scikit-learn's, and needs `y`. A fit also sets `classes_`.
    """

    class_weight: Mapping[Any, float] | str | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, target: Columns = None) -> "Self":
        """Fits to `X` and the labels `y`, or to paths or a table that hold the `target` themselves."""
        if self._is_in_table(y):
            return super().fit(X, y, sample_weight, target=target)
        labels, codes, sample_weight = self._coded(y, sample_weight, None)
        if len(labels) == 1:
            raise ValueError(f"y has only one class, {labels[0]!r}, and a fit needs two or more")
        self._target_name = getattr(y, "name", None)
        super().fit(X, codes, sample_weight, target=target)
        self._declared: NDArray[Any] = labels
        self._name_classes()
        return self

    @unavailable_if(needs_many_passes)
    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None, *, target: Columns = None
    ) -> "Self":
        """Adds rows. With `y`, the first call lists every label in `classes`. Each counts from its first row."""
        declared, is_first = vars(self).get("_declared"), vars(self).get("_scan") is None
        if not is_first and self._is_in_table(y) != (declared is None):
            raise ValueError("the labels came as y in some calls and in the table in others; give them in one way")
        if self._is_in_table(y):
            if classes is not None:
                raise ValueError("classes goes with y; drop it, as a table's classes are found in its rows")
            return super().partial_fit(X, y, sample_weight, target=target)
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the labels at once; give each class's weight")
        if declared is None and classes is None:
            raise ValueError("the first call of partial_fit needs classes, with every label that will come")
        labels: Any = declared if classes is None else np.unique(classes)
        if declared is not None and not np.array_equal(labels, declared):
            raise ValueError(f"these classes differ from the earlier ones, {declared.tolist()}; leave them out")
        _, codes, sample_weight = self._coded(y, sample_weight, labels)
        if is_first:
            self._target_name = getattr(y, "name", None)
        super().partial_fit(X, codes, sample_weight, target=target)
        self._declared = labels
        return self

    def _is_in_table(self, y: Any) -> bool:
        if y is not None and not isinstance(y, str):
            return False
        if self.class_weight is not None:
            raise ValueError("class_weight needs y; give that, or a column of weights with weight=")
        return True

    def _coded(self, y: Any, sample_weight: Any, labels: NDArray[Any] | None) -> tuple[NDArray[Any], Any, Any]:
        """The sorted labels, each row's place among them, and its weight with that of its class."""
        is_known: Any = slice(None)
        if is_masked(y):
            y = np.ma.array(y)
            is_known = ~np.ma.getmaskarray(y).ravel()
        column = column_or_1d(y, warn=True)
        given = column[is_known]
        assert_all_finite(given, input_name="y")
        check_classification_targets(given)
        present, places = np.unique(given, return_inverse=True)
        if labels is None:
            labels = present
        elif others := [label for label in present.tolist() if label not in labels.tolist()]:
            raise ValueError(f"y has the label {others[0]!r}, which is not among the classes {labels.tolist()}")
        else:
            places = np.searchsorted(labels, present)[places]
        codes = np.full(len(column), np.nan)
        codes[is_known] = places
        if self.class_weight is not None:
            check_consistent_length(column, sample_weight)
            weights = np.ones(len(column))
            weights[is_known] = compute_class_weight(self.class_weight, classes=labels, y=given)[places]
            sample_weight = weights * (1 if sample_weight is None else unmasked(sample_weight))
        return labels, np.ma.masked_invalid(codes) if is_masked(y) else codes, sample_weight

    def _name_classes(self) -> None:
        """The library knows the labels of `y` by their places. A class that has no weight is not in its model."""
        model, summary = super()._solution()
        self._labels: NDArray[Any] = self._declared[[int(name) for name, *_ in model.targets()]]
        names = [_name_of(label) for label in self._labels.tolist()]
        self._solved = model.with_classes(names, self._declared.dtype.kind in "OSU"), summary

    def _solution(self) -> tuple[_native.Model, _native.Summary]:
        if "_declared" in vars(self) and self._solved is None:
            self._name_classes()
        return super()._solution()

    def decision_function(self, X: Any) -> Floats:
        """Each class's score, or with two classes that of the second. The scores are not probabilities."""
        scores, _, unseen = self._predictions(X, False)
        warn_of_unseen(unseen)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each row."""
        scores, _, unseen = self._predictions(X, False)
        warn_of_unseen(unseen)
        labels: NDArray[Any] = self.classes_[scores.argmax(axis=1)]
        return labels

    @unavailable_if(lacks_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each of `classes_`. It needs `loss="logistic"`."""
        scores, _, unseen = self._predictions(X, False)
        warn_of_unseen(unseen)
        return probabilities_of(scores)

    @unavailable_if(lacks_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of those, which stay finite where a probability rounds to 0."""
        scores, _, unseen = self._predictions(X, False)
        warn_of_unseen(unseen)
        logs: Floats = scipy.special.log_expit(scores) if scores.shape[1] == 2 else scipy.special.log_softmax(scores, 1)
        return logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A row with a masked label is left out."""
        return self._score(accuracy_score, X, y, sample_weight)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the scores."""
        model = self._model
        return self._labels if "_labels" in vars(self) else np.array(model.classes())

    @property
    def alpha_(self) -> Any:
        return self._model.targets()[0][1]

    @property
    def summary_(self) -> Any:
        """What `--json` prints. A loaded model has the part of it that describes the fit, and not the run."""
        summary = super().summary_
        if "_declared" in vars(self):
            names = [name for name, *_ in self._model.targets()]
            summary["classes"]["rows"] = dict(zip(names, summary["classes"]["rows"].values(), strict=True))
            summary["targets"] = [own | {"name": name} for own, name in zip(summary["targets"], names, strict=True)]
        return summary

    def _target_arrays(self, y: Any, count: int) -> list[Any]:
        labels = column_or_1d(unmasked(y), warn=True)
        return [labels.astype(object) if labels.dtype.kind in "SU" else labels]

    def _has_frequency_weights(self, weights: Floats) -> bool:
        """A class's weight says how much its rows matter, not how many there are."""
        return self.class_weight is None and super()._has_frequency_weights(weights)

    def _target_names(self, y: Any) -> list[Any]:
        return [self._target_name]

    def _params(self) -> dict[str, Any]:
        return super()._params() | {"classes": True, "class_weight": None}

    def _shaped(self, by_target: Floats) -> Any:
        """With two classes the first is minus the second, and is left out."""
        return by_target[1] if len(by_target) == 2 else by_target

    def _check(self, model: _native.Model) -> None:
        if model.classes() is None:
            raise ValueError("this model predicts numbers, not class labels; use Ridge")
