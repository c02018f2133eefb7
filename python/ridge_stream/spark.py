"""Fits on Apache Spark: executors run a request on their rows, a tree merges their moments, and the driver solves."""

import itertools
import os
import pickle
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import first
from pyspark.sql.types import DoubleType, NumericType, StructField, StructType

from . import _native
from ._data import Data, Paths, Table, as_paths
from ._losses import name_of
from ._warnings import warn_of_skipped
from .errors import InputError, OptionsError, RidgeStreamError, StorageError, TooLargeError

if TYPE_CHECKING:
    from ._estimator import Ridge

__all__ = ["fit", "predict"]

# Spark cannot send a value of 2 GB, which the moments of a little more than this many features are.
MAX_FEATURES = 20_000
_TOO_WIDE = "this is too wide for the closed form, which is all that runs on Spark; fit it on one machine with Ridge()"
_SAMPLE_ROWS = 64
_FORMULA_ROWS = 131_072
_FORMULA_VALUES = 2_600_000


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _with_plain_names(data: DataFrame) -> DataFrame:
    """`mapInArrow` takes a dot in a column's name for the way into a struct."""
    return data.toDF(*(f"c{j}" for j in range(len(data.columns))))


# The moments of some rows, or the error that those rows gave. Spark would turn a raised one into text.
_Outcome = bytes | RidgeStreamError


def _reworded(error: RidgeStreamError, kind: type[RidgeStreamError]) -> RidgeStreamError:
    """A refusal for want of memory, with the way out."""
    reworded = kind(f"{_TOO_WIDE} ({error})")
    vars(reworded).update(vars(error))
    return reworded


def _run(request: bytes, data: Data, resources: dict[str, Any]) -> _Outcome:
    """A task."""
    try:
        scan = _native.Request(request).run(data, resources)
    except StorageError:
        # Spark tries the task again, which may well succeed.
        raise
    except RidgeStreamError as error:
        return _reworded(error, TooLargeError) if isinstance(error, TooLargeError) else error
    scan.forget_sources()
    return scan.to_bytes()


def _merged(left: _Outcome | None, right: _Outcome | None) -> _Outcome | None:
    if right is None or isinstance(left, RidgeStreamError):
        return left
    if left is None or isinstance(right, RidgeStreamError):
        return right
    scan = _native.Scan(left)
    try:
        scan.merge(_native.Scan(right))
    except RidgeStreamError as error:
        return error
    return scan.to_bytes()


def _plan(sample: Data, keywords: dict[str, Any]) -> _native.Request:
    """Checks the job on the driver, and fixes its terms, knots and words."""
    if (loss := name_of(keywords["loss"])) != "squared":
        refusal = OptionsError(
            f"Spark fits in one pass, and under loss={loss!r} each Newton step reads all the rows again; "
            "fit it on one machine with Ridge()"
        )
        refusal.options = ("loss",)
        raise refusal
    is_refused = {
        "solver": keywords["solver"] not in ("auto", "closed-form"),
        "alpha": keywords["alpha"] == "loo",
        "state": bool(keywords["state"]),
        "robust": bool(keywords["robust"]),
        "cluster": bool(keywords["cluster"]),
    }
    if any(is_refused.values()):
        refusal = OptionsError(
            "Spark fits by the closed form in one pass: no other solver, no loo, and no state, robust or cluster"
        )
        refusal.options = tuple(keyword for keyword in is_refused if is_refused[keyword])
        raise refusal
    try:
        request = _native.Request.plan(sample, keywords)
    except TooLargeError as error:
        raise _reworded(error, InputError) from None
    if (features := request.dense_features()) > MAX_FEATURES:
        raise InputError(f"with {features} features {_TOO_WIDE}")
    return request


def _columns_read(data: DataFrame, request: _native.Request) -> list[str]:
    """Names match in any letter case, and a field such as `s.a` travels inside its struct."""
    read: set[str] = set()
    for name in request.columns():
        read.update(itertools.accumulate(name.casefold().split("."), lambda outer, field: f"{outer}.{field}"))
    return [name for name in data.columns if name.casefold() in read]


def _with_values(sample: pyarrow.Table, data: DataFrame) -> pyarrow.Table:
    """Adds a row with a value for each column that has none in the sample, as only a value shows its kind and width."""
    empty = [
        place
        for place, field in enumerate(data.schema)
        if sample[place].null_count == len(sample) > 0 and not isinstance(field.dataType, NumericType)
    ]
    if not empty:
        return sample
    values = _with_plain_names(data).agg(*(first(f"c{place}", ignorenulls=True) for place in empty)).toArrow()
    row = sample.slice(0, 1)
    for place, value in zip(empty, values.columns, strict=True):
        row = row.set_column(place, sample.field(place), value.cast(sample.field(place).type))
    return pyarrow.concat_tables([sample, row])


def _sample_of(data: DataFrame, estimator: "Ridge") -> Table:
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


def fit(data: Any, target: Any = None, **options: Any) -> "Ridge":
    """Fits a Spark DataFrame, or paths that every executor can read. The options are those of `Ridge`."""
    from ._estimator import Ridge

    estimator, paths = Ridge(target=target, **options), as_paths(data)
    session = SparkSession.active() if paths else data.sparkSession
    keywords = estimator.get_params()
    request = _plan(paths or _sample_of(data, estimator), keywords)
    used = [] if paths else _columns_read(data, request)
    threads = estimator.threads or int(session.conf.get("spark.task.cpus", "1") or 1)
    resources = {"threads": threads, "memory": estimator.memory}
    context = session.sparkContext
    shared = context.broadcast(request.to_bytes())

    def scan_files(names: Iterable[str]) -> Iterator[_Outcome]:
        if names := list(names):
            yield _run(shared.value, Paths(names), resources)

    def scan_batches(batches: Iterable[Any]) -> Iterator[Any]:
        rest = (batch.rename_columns(used) for batch in batches if batch.num_rows)
        if (head := next(rest, None)) is not None:
            reader = pyarrow.RecordBatchReader.from_batches(head.schema, itertools.chain([head], rest))
            outcome = _run(shared.value, Table(reader), resources)
            yield pyarrow.record_batch({"outcome": [pickle.dumps(outcome)]})

    if paths:
        names = _absolute(_native.files(paths, keywords))
        scans = context.parallelize(names, min(len(names), 4 * context.defaultParallelism)).mapPartitions(scan_files)
    else:
        scanned = _with_plain_names(data.select(*map(_quoted, used))).mapInArrow(scan_batches, "outcome binary")
        scans = scanned.rdd.map(lambda row: pickle.loads(row[0]))
    total = scans.treeAggregate(None, _merged, _merged, depth=3)
    if total is None:
        raise InputError("the input has no rows")
    if isinstance(total, RidgeStreamError):
        raise total
    scan = _native.Scan(total)
    model, summary = scan.solve(keywords)
    warn_of_skipped(*estimator._adopt(model, summary, scan)._skipped())
    return estimator


def _absolute(names: list[str]) -> list[str]:
    """Executors run in folders of their own."""
    return [name if "://" in name else os.path.abspath(name) for name in names]


def predict(model: "Ridge", data: DataFrame, column: str = "prediction") -> DataFrame:
    """`data` with one more column, or with `<column>_<target>` for each of several targets."""
    if model._model.classes() is not None and model._model.loss() != "squared":
        raise ValueError(
            "this would give the scores of classes, not their probabilities; export the model as Spark SQL"
        )
    targets = [target[0] for target in model._model.targets()]
    names = [column] if len(targets) == 1 else [f"{column}_{target}" for target in targets]
    if taken := set(names) & set(data.columns):
        raise ValueError(f"the data has a column {taken.pop()!r} already; give another column=")
    shared = data.sparkSession.sparkContext.broadcast(model._model)
    # One batch is too small a sample to call a column lost.
    options = {"threads": 1, "missing": "error" if model.missing == "error" else "mean"}

    own_names, plain = data.columns, _with_plain_names(data)
    schema = StructType([*plain.schema, *(StructField(f"p{k}", DoubleType()) for k in range(len(names)))])
    plain_names = schema.names

    def add(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            values, _, _ = shared.value.predict(Table(batch.rename_columns(own_names), in_memory=True), options, False)
            yield pyarrow.record_batch([*batch.columns, *values.T], names=plain_names)

    return plain.mapInArrow(add, schema).toDF(*own_names, *names)
