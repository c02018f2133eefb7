"""What a fitted estimator does beside predicting: evaluation, the report, plots, SQL, and its view in a notebook."""

import json
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
from sklearn.utils.validation import check_consistent_length

from . import _native
from ._base import Columns, Estimator, Path
from ._data import Arrays, Data, Paths, Table, unmasked


def _listed(columns: Columns) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns or ())


class UsableEstimator(Estimator):
    def evaluate(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        interval: float | None = None,
        by: Columns = None,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> Any:
        """What `ridge-stream evaluate --json` prints, for `X` and `y`, or for paths or a table that hold the target."""
        data = self._rows_with_targets(X, y, sample_weight, _listed(by))
        keywords = self._scoring_keywords() | {"by": by, "since": since, "until": until}
        return json.loads(_native.evaluate(self._model, data, keywords, interval))

    def report(
        self,
        path: Path | None = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> str | None:
        """Writes the page of `ridge-stream report` to `path`, or else returns it. It takes rows as `evaluate` does."""
        if path is not None and not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise TypeError("the first argument is the file to write; give the rows as X= and y=")
        data = None if X is None else self._rows_with_targets(X, y, sample_weight)
        return _native.report(self._model, data, self._scoring_keywords() | {"since": since, "until": until}, path)

    def to_sql(
        self,
        table: str = "data",
        *,
        dialect: str = "duckdb",
        keep: Columns = None,
        interval: float | None = None,
        scores: bool = False,
    ) -> str:
        """The query of `ridge-stream export --format sql`, which scores the rows of `table` inside a database."""
        return _native.to_sql(self._model, table, dialect, _listed(keep), interval, scores)

    def plot(self, column: str, X: Any = None, *, ax: Any = None) -> Any:
        """Draws the partial dependence on one column with matplotlib, and returns the axes.

        It is averaged over the rows of `X`, or else over the model's own summaries of its columns. A time gives an
        array of axes, for its trend and for each cycle. Name one, as `"weekday(day)"`, to draw only that.
        """
        from ._plot import draw

        model = self._model
        data = None if X is None else self._scoring_data(unmasked(X), model)
        parts = json.loads(_native.partial_dependence(model, data, self._scoring_keywords(), str(column)))
        if model.classes() is None:
            quantity = "probability" if model.loss() == "logistic" else "prediction"
        else:
            quantity = "probability" if model.loss() == "logistic" else "score"
        return draw(parts, quantity, ax)

    def _repr_html_inner(self) -> str:
        """A fitted estimator shows its summary and its main effects. Any other has scikit-learn's diagram."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_html_inner()  # type: ignore[no-any-return]
        return _native.overview(self._model, self._scoring_keywords())

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        return bundle | {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else bundle

    def _target_arrays(self, y: Any, count: int) -> list[Any]:
        """An array for each of the model's target columns. Those of numbers are floats."""
        values = np.asarray(unmasked(y), np.float64).reshape(len(y), -1)
        if values.shape[1] != count:
            raise ValueError(f"y has {values.shape[1]} columns, and the model has {count} targets")
        return list(values.T)

    def _rows_with_targets(self, X: Any, y: Any, sample_weight: Any, more: Sequence[str] = ()) -> Data:
        import pyarrow

        model = self._model
        targets, weight, time = model.other_columns()
        if sample_weight is not None and weight is None:
            raise ValueError("only a model that was fitted with weights is evaluated with them; drop sample_weight")
        if sorted(map(str, getattr(y, "columns", ()))) == sorted(targets):
            y = y[sorted(y.columns, key=lambda name: targets.index(str(name)))]
        given = dict(zip(targets, self._target_arrays(y, len(targets)), strict=True)) if y is not None else {}
        if weight is not None and sample_weight is not None:
            given[weight] = np.asarray(sample_weight, np.float64).reshape(-1)
        data = self._scoring_data(unmasked(X), model, [name for name in (*targets, weight, time, *more) if name])
        if not given:
            return data
        if isinstance(data, Paths):
            raise ValueError("strings in X name files, which hold their own target and weights; drop y")
        if isinstance(data, Arrays):
            table = pyarrow.table({f"x{j}": column for j, column in enumerate(data.x.T)})
        elif not data.in_memory and model.classes() is None:
            return data._replace(extra=list(given.items()))
        else:
            table = pyarrow.table(data.stream)
        table = table.drop_columns([name for name in given if name in table.column_names])
        for name, values in given.items():
            check_consistent_length(range(table.num_rows), values)
            table = table.append_column(name, pyarrow.array(values, from_pandas=True))
        return Table(table, in_memory=True)
