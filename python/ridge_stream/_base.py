"""What the two scikit-learn estimators share: their keywords, the way to the library, and the fitted attributes."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from . import _native
from ._data import (
    Arrays,
    Data,
    Floats,
    NotPathsError,
    Paths,
    Table,
    as_column,
    as_paths,
    as_table,
    is_frame_of_floats,
    is_masked,
    is_plain_array,
    sparse_table,
    unmasked,
)
from ._frames import Usage, is_mentioned
from ._losses import name_of, needs_many_passes, unavailable_if
from ._options import keywords_of
from ._warnings import warn_of_skipped, warn_of_unseen

if TYPE_CHECKING:
    from typing import Self

Columns = str | Sequence[str] | None
Path = str | os.PathLike[str]

_MATRIX: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_TARGETS: dict[str, Any] = {"ensure_2d": False, "dtype": np.float64, "ensure_all_finite": "allow-nan"}
_PREDICTING = (
    "delimiter",
    "encoding",
    "decimal",
    "date_order",
    "na_values",
    "rename",
    "instance_credentials",
    "threads",
    "memory",
)


@dataclass(eq=False, repr=False)
class Estimator(BaseEstimator):
    alpha: float | str = "auto"
    alpha_grid: Sequence[float] | None = None
    df: float | None = None
    max_norm: float | None = None
    l1: float | str | None = None
    fit_intercept: bool = True
    standardize: bool = True
    frequency_weights: bool = False
    posterior: bool = False
    target: Columns = None
    features: Columns = None
    exclude: Columns = None
    weight: str | None = None
    categorical: Columns = None
    hash: Mapping[str, int] | Columns = None
    max_levels: int | None = None
    missing: str | None = None
    degree: int | None = None
    interactions: bool = False
    folds: int | None = None
    fold_column: str | None = None
    seed: int | None = None
    precise: bool = False
    solver: str = "auto"
    tolerance: float | None = None
    max_passes: int | None = None
    temp_dir: Path | None = None
    time_column: str | None = None
    since: str | date | None = None
    until: str | date | None = None
    half_life: str | None = None
    state: Path | None = None
    target_file: Path | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    na_values: Columns = None
    instance_credentials: bool = False
    threads: int | None = None
    memory: int | str | None = None
    encoding: str | None = None
    penalty_factor: Mapping[str, float] | Columns = None
    bounds: Mapping[str, tuple[float | None, float | None] | str] | Columns = None
    formula: str | None = None
    like: Path | None = None
    rename: Mapping[str, str] | Columns = None
    backtest: str | None = None
    precision: str | None = None
    by: Columns = None
    min_group_rows: int | None = None
    time_zone: str | None = None
    robust: bool = False
    cluster: Columns = None
    loss: str | None = None
    offset: str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_scan" in vars(self)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, target: Columns = None) -> "Self":
        """Fits to `X` and `y`, or to paths or a table that hold the `target` themselves.

        As in scikit-learn, a `sample_weight` of whole numbers stands for repeated rows.
        """
        self._forget()
        data, keywords = self._training_data(X, y, sample_weight, target)
        model, summary, scan = _native.fit(data, keywords)
        self._check(model)
        self._scan, self._keywords = scan, keywords
        self._solved: tuple[_native.Model, _native.Summary] | None = (model, summary)
        warn_of_skipped(*self._skipped())
        return self

    @unavailable_if(needs_many_passes)
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, target: Columns = None) -> "Self":
        """Adds rows. The model is exactly that of all rows so far, and is solved when it is next used."""
        if self.robust or self.cluster:
            raise ValueError("robust and cluster read the rows twice, and partial_fit keeps none; use fit")
        earlier = vars(self).get("_scan")
        if earlier is None and self.__sklearn_is_fitted__():
            cause = "it was loaded, or not fitted by the closed form"
            raise ValueError(f"this model has no moments to add to: {cause}; fit it with solver='closed-form'")
        data, keywords = self._training_data(X, y, sample_weight, target)
        if earlier is not None:
            keywords["precise"] = earlier.is_precise()
        # The first rows have settled a formula's terms, with their knots and words.
        scan_rows = _native.scan if earlier is None or self.formula is None else earlier.scan_more
        scan = scan_rows(data, keywords)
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
            warn_of_skipped(scan.columns_skipped(), 0)
        return self

    def _predictions(self, X: Any, with_deviations: bool) -> tuple[Floats, Floats | None, "_native.Unseen"]:
        """A column for each target or class, the same of deviations, and what training never saw."""
        model, X = self._model, unmasked(X)
        if not with_deviations and (products := self._product(X, model)) is not None:
            return products[0], None, products[1]
        return model.predict(self._scoring_data(X, model), self._scoring_keywords(), with_deviations)

    def explain(self, X: Any, by: Literal["term", "column"] = "term") -> Any:
        """A frame of a `baseline` and each term's or column's `effect_<name>`. They add up to the linear predictor."""
        import pandas

        if by not in ("term", "column"):
            raise ValueError(f"by is 'term' or 'column', not {by!r}")
        model = self._model
        data = self._scoring_data(unmasked(X), model)
        columns, unseen = model.explain(data, self._scoring_keywords(), by == "column")
        warn_of_unseen(unseen)
        index = X.index if isinstance(X, pandas.DataFrame | pandas.Series) else None
        return pandas.DataFrame(dict(columns), index=index, copy=False)

    def _score(self, metric: Callable[..., Any], X: Any, y: Any, sample_weight: Any) -> float:
        """The metric over the rows in which no target is masked."""
        predictions, weights = self.predict(X), unmasked(sample_weight)
        if is_masked(y):
            y = np.ma.array(y)
            check_consistent_length(y, predictions, weights)
            is_known = ~np.ma.getmaskarray(y).reshape(len(y), -1).any(axis=1)
            y, predictions = y.data[is_known], predictions[is_known]
            weights = None if weights is None else np.asarray(weights)[is_known]
        return float(metric(y, predictions, sample_weight=weights))

    def save(self, path: Path) -> None:
        """Writes the command line's model file."""
        self._model.save(path)

    @classmethod
    def load(cls, path: Path) -> "Self":
        """Reads the command line's model file. The estimator's keywords are the options that it was fitted with."""
        model = _native.Model.load(path)
        summary, options = model.description()
        keywords = keywords_of(json.loads(options) or {})
        estimator = cls(**{name: value for name, value in keywords.items() if name in cls.__dataclass_fields__})
        return estimator._adopt(model, _native.Summary(summary), None)

    def retrain(
        self,
        X: Any,
        output: Path,
        *,
        target: Columns = None,
        validate: Path | Sequence[Path] | None = None,
        max_regression: float | None = None,
        force: bool = False,
    ) -> "Self":
        """Fits to paths or a table that hold the `target`, and publishes the model at `output`, as the command does.

        With `validate`, the model must pass the quality gate on those files. If it does not,
        `errors.RejectedError` is raised with the fit's `summary`, and `output` and this estimator stay as they were.
        """
        if validate is not None and as_paths(validate) is None:
            raise TypeError("validate names files; write these rows to one, and give its path")
        fresh = clone(self)
        data, keywords = fresh._training_data(X, None, None, target)
        gate = {"validate": validate, "max_regression": max_regression, "force": force}
        model, summary, failure = _native.retrain(data, keywords | gate, output)
        if failure is not None:
            failure.summary = json.loads(summary.json())
            raise failure
        self._forget()
        self._adopt(model, summary, None)
        warn_of_skipped(*self._skipped())
        return self

    @property
    def coef_(self) -> Floats:
        """The coefficients, in the data's own units: a row for each target if there are several."""
        return self._lined_up(np.array([target[3] for target in self._model.targets()]))

    def _lined_up(self, found: Floats, absent: float = 0.0) -> Floats:
        """The model's coefficients or their errors, with a place for each of `feature_names_`."""
        names = self._model.features()
        if (every := self.feature_names_) != names:
            by_name = dict(zip(names, found.T, strict=True))
            found = np.array([by_name.get(name, np.full(len(found), absent)) for name in every]).T
        return self._shaped(found)  # type: ignore[no-any-return]

    @property
    def feature_names_(self) -> list[str]:
        """The features. A column of plain numbers keeps its place even if it had no values."""
        names = self._model.features()
        given = self._column_names()
        if names != self._model.columns() or len(given) <= len(names):
            return names
        empty = {name for name, _, has_no_values in self._skipped()[0] if has_no_values}
        return given if [name for name in given if name not in empty] == names else names

    @property
    def intercept_(self) -> Any:
        return self._shaped(np.array([target[2] for target in self._model.targets()]))

    @property
    def alpha_(self) -> Any:
        return self._shaped(np.array([target[1] for target in self._model.targets()]))

    @property
    def variances_(self) -> dict[str, Any]:
        """The variance of each random effect, and that of the noise as `(residual)`. Other models have none."""
        by_target = [dict(variances) for variances in self._model.variances()]
        names = dict.fromkeys(name for variances in by_target for name in variances)
        return {name: self._shaped(np.array([found.get(name, np.nan) for found in by_target])) for name in names}

    @property
    def groups_(self) -> dict[Any, dict[str, Any]]:
        """Under `by`, the `rows`, `alpha`, `intercept`, `coef` and any `std_errors` of each group with its own model.

        A key is the group's value as text, or a tuple of those. A missing value is None.
        """
        groups = {}
        std_errors = self._model.std_errors()
        for number, (values, rows, targets) in enumerate(self._model.groups(), start=1):
            key = tuple(value or None for value in values)
            alpha, intercept, coef = (np.array(part) for part in zip(*targets, strict=True))
            fit = {"alpha": self._shaped(alpha), "intercept": self._shaped(intercept), "coef": self._lined_up(coef)}
            if std_errors is not None:
                fit["std_errors"] = self._lined_up(np.array(std_errors[number]), np.nan)
            groups[key if len(key) > 1 else key[0]] = {"rows": rows} | fit
        return groups

    @property
    def formula_(self) -> str | None:
        """The formula, as it was given or chosen."""
        return self._model.formula()

    @property
    def summary_(self) -> Any:
        """What `--json` prints. A loaded model has the part of it that describes the fit, and not the run."""
        return json.loads(self._solution()[1].json())

    def _loss(self) -> str:
        """That of its model, which `like` may have given. Until it has one, that of the keyword."""
        solved = vars(self).get("_solved")
        return name_of(self.loss if solved is None else solved[0].loss())

    def _skipped(self) -> tuple[list["_native.Skipped"], int]:
        """The columns that were skipped, and the number of lines that were."""
        return self._solution()[1].skipped()

    def _params(self) -> dict[str, Any]:
        """As `get_params`, which takes longer than a small fit as it inspects the class."""
        return (
            {name: getattr(self, name) for name in self.__dataclass_fields__}
            if type(self).__module__.startswith("ridge_stream.")
            else self.get_params()
        )

    def _column_names(self) -> list[str]:
        """Those of the frame or the array that was fitted, if it was either."""
        count = self.n_features_in_ if "_is_of_array" in vars(self) else 0
        return list(vars(self).get("feature_names_in_", (f"x{j}" for j in range(count))))

    def _check(self, model: _native.Model) -> None:
        """Fails if the model is of the other estimator's kind."""
        raise NotImplementedError

    def _forget(self) -> None:
        for name in (
            "_scan",
            "_solved",
            "_keywords",
            "_is_of_array",
            "_is_matrix",
            "_labels",
            "_declared",
            "n_features_in_",
            "feature_names_in_",
        ):
            if name in vars(self):
                delattr(self, name)

    def _adopt(self, model: _native.Model, summary: _native.Summary, scan: _native.Scan | None) -> "Self":
        self._check(model)
        self._scan, self._keywords, self._solved = scan, self.get_params(), (model, summary)
        return self

    def _solution(self) -> tuple[_native.Model, _native.Summary]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._solved is None:
            assert self._scan is not None
            # The options that shape a pass have done their work, and may have differed from call to call.
            solved = self._scan.solve(self._keywords | dict.fromkeys(("target", "weight", "formula", "like")))
            self._check(solved[0])
            self._solved = solved
        return self._solved

    @property
    def _model(self) -> _native.Model:
        return self._solution()[0]

    def _shaped(self, by_target: Floats) -> Any:
        return by_target if len(by_target) > 1 or vars(self).get("_is_matrix") else by_target[0]

    def _scoring_keywords(self) -> dict[str, Any]:
        missing = None if self.missing == "drop" else self.missing
        return {name: getattr(self, name) for name in _PREDICTING} | {"missing": missing}

    def _training_data(self, X: Any, y: Any, sample_weight: Any, target: Columns) -> tuple[Data, dict[str, Any]]:
        keywords: dict[str, Any] = self._params() | ({} if target is None else {"target": target})
        is_first, paths, has_masked_targets = not self.__sklearn_is_fitted__(), as_paths(X), is_masked(y)
        X, y, sample_weight = unmasked(X), unmasked(y), unmasked(sample_weight)
        if isinstance(y, str):
            y, keywords["target"] = None, y
        if y is not None and target is None and self._is_named_as_target(y):
            keywords["target"] = None
        if y is not None and keywords["target"] is not None:
            raise ValueError("give y or target, not both")
        if paths is not None:
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "strings in X name files, which hold their own target and weights; name those with target= and "
                    "weight=, or put texts in a frame"
                )
            return paths, keywords
        table = as_table(X, Usage(keywords))
        weights = None if sample_weight is None else _checked_weights(sample_weight, keywords)
        if weights is not None and self._has_frequency_weights(weights):
            keywords["frequency_weights"] = True
        if table is None:
            if (
                is_first
                and is_plain_array(X)
                and is_plain_array(y, (1, 2))
                and len(X) == len(y)
                and np.isfinite(y.sum())
            ):
                self.n_features_in_ = X.shape[1]
            elif has_masked_targets:
                X, y = validate_data(self, X, y, reset=is_first, validate_separately=(_MATRIX, _TARGETS))
                check_consistent_length(X, y)
            else:
                X, y = validate_data(self, X, y, reset=is_first, multi_output=True, y_numeric=True, **_MATRIX)
            self._is_matrix, targets = y.ndim == 2, np.asarray(y, np.float64).reshape(len(y), -1)
            if weights is not None and len(weights) != len(y):
                raise ValueError(f"sample_weight has {len(weights)} values for {len(y)} rows")
            if not scipy.sparse.issparse(X):
                self._is_of_array = True
                weight = {} if weights is None else {"weight": "weight"}
                return Arrays(np.require(X, requirements="A"), targets, weights), keywords | weight
            table, taken = sparse_table(X), ["x"]
        elif y is not None and table.in_memory:
            validate_data(self, X, reset=is_first, skip_check_array=True)
            taken = list(getattr(table.stream, "column_names", None) or X.columns)
        else:
            taken = []
        extra = [] if y is None else self._target_columns(y, taken)
        if extra:
            keywords["target"] = [name for name, _ in extra]
        if weights is not None:
            keywords["weight"] = _unused("sample_weight", taken)
            extra.append((keywords["weight"], weights))
        return table._replace(extra=extra), keywords

    def _has_frequency_weights(self, weights: Floats) -> bool:
        """Whole numbers are repeated rows, as in scikit-learn, but not for standard errors, as in pyfixest."""
        formula = self.formula if self.like is None else _native.Model.load(self.like).formula()
        is_for_inference = bool(self.robust or self.cluster) or "|" in (formula or "")
        return self.half_life is None and not is_for_inference and bool((weights == weights.round()).all())

    def _is_named_as_target(self, y: Any) -> bool:
        """Whether `y` has the name that the keyword `target` gives, as it may under a loaded model's keywords."""
        names = [name if isinstance(name, str) and name else "y" for name in self._target_names(y)]
        return names == ([self.target] if isinstance(self.target, str) else list(self.target or ()))

    def _target_names(self, y: Any) -> list[Any]:
        return list(getattr(y, "columns", [getattr(y, "name", None)]))

    def _target_columns(self, y: Any, taken: list[str]) -> list[tuple[str, Floats]]:
        values = check_array(y, input_name="y", **_TARGETS)
        self._is_matrix, columns = values.ndim == 2, values.reshape(len(values), -1).T
        names = self._target_names(y)
        are_named = len(names) == len(columns) and all(isinstance(name, str) and name for name in names)
        left_side = self.formula.partition("~")[0].strip() if self.formula and "~" in self.formula else ""
        if not are_named or (left_side and not any(is_mentioned(name, [left_side]) for name in names)):
            names = ["y"] if len(columns) == 1 else [f"y{k}" for k in range(len(columns))]
        for name in names:
            if name in taken and is_mentioned(name, [left_side]):
                raise ValueError(f"the formula's target {name!r} is both a column of X and the separate y; drop one")
        return [(_unused(name, taken), column) for name, column in zip(names, columns, strict=True)]

    def _product(self, X: Any, model: _native.Model) -> tuple[Floats, "_native.Unseen"] | None:
        """The predictions for a CSR matrix or a pandas frame of floats, if they take no more than a product."""
        if scipy.sparse.issparse(X) and X.format == "csr" and self._is_as_in_training(X):
            kinds = zip((X.indptr, X.indices, X.data), (np.int64, np.int32, np.float64), strict=True)
            starts, indices, entries = (np.ascontiguousarray(part, kind) for part, kind in kinds)
            values = model.predict_sparse(X.shape[1], (starts, indices, entries), self._scoring_keywords())
            return None if values is None else (values, ([], 0, [], 0, []))
        if is_frame_of_floats(X) and list(X.columns) == model.columns() and is_plain_array(array := X.to_numpy()):
            return model.predict_by_position(Arrays(array), self._scoring_keywords())
        return None

    def _is_as_in_training(self, X: Any) -> bool:
        """Whether it is a matrix of floats, with as many columns as the matrix that was fitted."""
        is_matrix = is_plain_array(X) or (scipy.sparse.issparse(X) and X.dtype.kind == "f" and X.shape[0] > 0)
        return (
            is_matrix and "feature_names_in_" not in vars(self) and X.shape[1:] == (vars(self).get("n_features_in_"),)
        )

    def _check_paths(self, paths: Paths, column: str) -> None:
        """Strings always name files, though to a model of one column they could be its values."""
        try:
            _native.files(paths, self._scoring_keywords())
        except (OSError, ValueError) as error:
            advice = f"Strings in X name files; to score values, give a Series, or a frame with the column {column!r}"
            raise NotPathsError(f"{error}. {advice}") from None

    def _scoring_data(self, X: Any, model: _native.Model, others: Sequence[str] = ()) -> Data:
        """`others` are the names or patterns of the columns that are read beside the model's features."""
        is_vector = model.is_of_vector()
        if is_plain_array(X) and self._is_as_in_training(X) and not is_vector:
            return Arrays(X)
        columns = model.columns()
        needed = list(dict.fromkeys(columns + model.group_columns()))
        if (paths := as_paths(X)) is not None:
            if len(needed) == 1:
                self._check_paths(paths, needed[0])
            return paths
        # Tables are matched by name. Anything else goes by position, as does a frame after a fit to a matrix.
        is_positional = "n_features_in_" in vars(self) and "feature_names_in_" not in vars(self)
        if len(needed) == 1 and not is_positional:
            X = as_column(X, needed[0])
        table = as_table(X, Usage({"features": [*needed, *others] or "*", "rename": self.rename}))
        if table is not None and not (is_positional and hasattr(X, "iloc")):
            return table
        X = validate_data(self, X, reset=False, **_MATRIX)
        if is_vector:
            return sparse_table(scipy.sparse.csr_matrix(X))
        X = X.toarray() if scipy.sparse.issparse(X) else np.require(X, requirements="A")
        names = self._column_names() or columns
        if len(names) != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but the model was fitted to {len(names)}")
        if names == [f"x{j}" for j in range(len(names))]:
            return Arrays(X)
        import pyarrow

        return Table(pyarrow.table(dict(zip(names, X.T, strict=True))), in_memory=True)


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _checked_weights(sample_weight: Any, keywords: dict[str, Any]) -> Floats:
    weights: Floats = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1 or keywords["weight"] is not None:
        raise ValueError("sample_weight must be one-dimensional, and cannot go with weight=")
    if not weights.any():
        raise ValueError("every sample weight is zero")
    return weights
