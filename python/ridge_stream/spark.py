"""Fits and predicts on Spark and Spark Connect. The driver plans and solves, and the executors make each pass."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any

import pyarrow
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import first
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DoubleType, NumericType, StructField, StructType

from . import _native
from ._data import Table, as_paths
from ._losses import probabilities_of
from ._spark_passes import File, OverFiles, OverFrame, Passes, with_plain_names
from ._warnings import warn_of_skipped
from .errors import InputError, RidgeStreamError, TooLargeError

# Executors load this module too, and must not wait for scikit-learn.
if TYPE_CHECKING:
    from . import Ridge, RidgeClassifier

__all__ = ["fit", "predict"]

# Spark cannot send a value of 2 GB, which the moments of a little more than this many features are.
MAX_FEATURES = 20_000
_TOO_WIDE = "this is too wide for the closed form, which is all that runs on Spark; fit it on one machine with Ridge()"
_SAMPLE_ROWS = 64
_FORMULA_ROWS = 131_072
_FORMULA_VALUES = 2_600_000


def _reworded(error: RidgeStreamError, kind: type[RidgeStreamError]) -> RidgeStreamError:
    """A refusal for want of memory, with the way out."""
    reworded = kind(f"{_TOO_WIDE} ({error})")
    vars(reworded).update(vars(error))
    return reworded


def _with_values(sample: pyarrow.Table, data: DataFrame) -> pyarrow.Table:
    """Adds a row with a value for each column that has none in the sample, as only a value shows its kind and width."""
    empty = [
        place
        for place, field in enumerate(data.schema)
        if sample[place].null_count == len(sample) > 0 and not isinstance(field.dataType, NumericType)
    ]
    if not empty:
        return sample
    values = with_plain_names(data).agg(*(first(f"c{place}", ignorenulls=True) for place in empty)).toArrow()
    row = sample.slice(0, 1)
    for place, value in zip(empty, values.columns, strict=True):
        row = row.set_column(place, sample.field(place), value.cast(sample.field(place).type))
    return pyarrow.concat_tables([sample, row])


def _sample_of(data: DataFrame, estimator: "Ridge | RidgeClassifier") -> Table:
    """The rows that the driver plans with. A formula's knots and terms need some from all over the frame."""
    if estimator.formula is None:
        rows = data.limit(_SAMPLE_ROWS)
    else:
        wanted = min(_FORMULA_ROWS, max(_SAMPLE_ROWS, _FORMULA_VALUES // len(data.columns)))
        rows = data.sample(fraction=min(1.0, wanted / max(data.count(), 1)), seed=estimator.seed or 0)
    zone = data.sparkSession.conf.get("spark.sql.session.timeZone")
    return Table(_in_zone(_with_values(rows.toArrow(), data), zone), in_memory=True)


def _in_zone(table: pyarrow.Table, zone: str | None) -> pyarrow.Table:
    """Tasks get their timestamps in the session's zone, but the driver gets them in UTC."""
    for place, field in enumerate(table.schema):
        if pyarrow.types.is_timestamp(field.type) and field.type.tz is not None:
            kind = pyarrow.timestamp(field.type.unit, zone)
            table = table.set_column(place, field.with_type(kind), table.column(place).cast(kind))
    return table


def _passes(data: Any, estimator: "Ridge | RidgeClassifier") -> Passes:
    paths = as_paths(data)
    session = SparkSession.active() if paths else data.sparkSession
    threads = estimator.threads or int(session.conf.get("spark.task.cpus", "1") or 1)
    resources = {"threads": threads, "memory": estimator.memory}
    if paths:
        listed = _native.files(paths, estimator._params())
        # Executors run in folders of their own.
        files = [File(name if "://" in name else os.path.abspath(name), size, entry) for name, size, entry in listed]
        return OverFiles(session, files, resources | {"instance_credentials": estimator.instance_credentials})
    kept = bool(estimator.posterior or estimator.robust or estimator.cluster or estimator.alpha == "loo")
    clusters = estimator.cluster.split(",") if isinstance(estimator.cluster, str) else list(estimator.cluster or ())
    return OverFrame(data, resources, kept=kept, more_columns=clusters)


def fit(data: Any, target: Any = None, *, classes: bool = False, **options: Any) -> "Ridge | RidgeClassifier":
    """Fits a Spark DataFrame, or paths that every executor can read. The options are those of `Ridge`.

    A target of text gives a `RidgeClassifier`, and so does any other under `classes=True`.
    """
    from . import Ridge, RidgeClassifier

    estimator = (RidgeClassifier if classes else Ridge)(target=target, **options)
    if getattr(estimator, "class_weight", None) is not None:
        raise ValueError("class_weight needs y; give a column of weights with weight=")
    sample, passes = as_paths(data) or _sample_of(data, estimator), _passes(data, estimator)
    has_begun = False

    def run(request: _native.Request) -> bytes:
        nonlocal has_begun
        has_begun = True
        if (features := request.dense_features()) > MAX_FEATURES:
            raise InputError(f"with {features} features {_TOO_WIDE}")
        return passes.run(request)

    try:
        with closing(passes):
            model, summary, scan = _native.fit_on(run, sample, estimator._params())
    except TooLargeError as error:
        raise _reworded(error, TooLargeError if has_begun else InputError) from None
    if model.classes() is not None:
        estimator = RidgeClassifier(target=target, **options)
    warn_of_skipped(*estimator._adopt(model, summary, scan)._skipped())
    return estimator


def _added_fields(model: _native.Model, column: str, interval: float | None) -> list[StructField]:
    """The names are those of `ridge-stream predict`."""
    targets = [target[0] for target in model.targets()]
    if (classes := model.classes()) is None:
        names = [column] if len(targets) == 1 else [f"{column}_{target}" for target in targets]
        ends = [""] if interval is None else ["", "_lower", "_upper"]
        return [StructField(name + end, DoubleType()) for end in ends for name in names]
    if interval is not None:
        raise ValueError("a class label has no interval; drop interval")
    label = StructField(column, from_arrow_type(pyarrow.array(classes).type))
    return [
        label,
        *(StructField(f"probability_{name}", DoubleType()) for name in targets if model.loss() == "logistic"),
    ]


def _added_columns(model: _native.Model, rows: Table, options: dict[str, Any], interval: float | None) -> list[Any]:
    values, _, _ = model.predict(rows, options, False)
    if (classes := model.classes()) is not None:
        labels = pyarrow.array(classes).take(values.argmax(axis=1))
        return [labels, *probabilities_of(values).T] if model.loss() == "logistic" else [labels]
    bounds = () if interval is None else model.predict_interval(rows, options, interval)[:2]
    return [column for matrix in (values, *bounds) for column in matrix.T]


def predict(
    model: "Ridge | RidgeClassifier", data: DataFrame, column: str = "prediction", *, interval: float | None = None
) -> DataFrame:
    """`data` with one more column, or with `<column>_<target>` for each of several targets.

    A classifier gives its label, and under the logistic loss each `probability_<class>`. With the probability of
    an `interval`, each prediction also has a `_lower` and an `_upper` bound.
    """
    fitted = model._model
    added = _added_fields(fitted, column, interval)
    if taken := {field.name for field in added} & set(data.columns):
        raise ValueError(f"the data has a column {taken.pop()!r} already; rename it, or give another column=")
    # One batch is too small a sample to call a column lost.
    options = {"threads": 1, "missing": "error" if model.missing == "error" else "mean"}

    own_names, plain = data.columns, with_plain_names(data)
    schema = StructType([*plain.schema, *(StructField(f"p{k}", field.dataType) for k, field in enumerate(added))])
    plain_names = schema.names

    def add(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            more = _added_columns(fitted, Table(batch.rename_columns(own_names), in_memory=True), options, interval)
            yield pyarrow.record_batch([*batch.columns, *more], names=plain_names)

    return plain.mapInArrow(add, schema).toDF(*own_names, *(field.name for field in added))
