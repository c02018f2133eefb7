"""Fits on Apache Spark: executors fold their rows to moments, a tree merges those, and the driver solves."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import DoubleType, StructField, StructType

from . import _native
from ._data import Data, Paths, Table, as_paths
from ._options import flags
from ._warnings import warn_of_skipped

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


def _fold(data: Data, options: list[str], like: _native.Model | None) -> bytes:
    if like is not None:
        # The driver's file may be out of an executor's reach.
        with tempfile.TemporaryDirectory() as folder:
            like.save(f"{folder}/like.json")
            return _fold(data, [*options, f"--like={folder}/like.json"], None)
    try:
        scan = _native.scan(data, options)
    except MemoryError as error:
        raise MemoryError(f"{_TOO_WIDE} ({error})") from None
    scan.forget_sources()
    return scan.to_bytes()


def _merged(left: bytes | None, right: bytes | None) -> bytes | None:
    if left is None or right is None:
        return left or right
    scan = _native.Scan(left)
    scan.merge(_native.Scan(right))
    return scan.to_bytes()


def _plan(sample: Data, keywords: dict[str, Any]) -> tuple[dict[str, Any], list[str], dict[str, str]]:
    """Checks the job on the driver.

    Returns the keywords for the tasks, the columns of a frame that they need, and why each skipped one is.
    """
    if (
        keywords["solver"] not in ("auto", "closed-form")
        or keywords["alpha"] in ("loo", "holdout")
        or keywords["state"]
    ):
        raise ValueError("Spark fits by the closed form in one pass: no other solver, no loo or holdout, and no state")
    try:
        plan = json.loads(_native.preview(sample, flags(keywords | {"solver": "closed-form"})))
    except MemoryError as error:
        raise ValueError(f"{_TOO_WIDE} ({error})") from None
    if (numbers := plan["features"] - plan["levels"]) > MAX_FEATURES:
        raise ValueError(f"with {numbers} features {_TOO_WIDE}")
    roles = {column["name"]: column["role"] for column in plan["columns"]}
    targets = keywords["target"] or [name for name, role in roles.items() if role.startswith("target")]
    keywords = keywords | {"target": targets}
    if keywords["formula"] is not None:
        keywords |= {"formula": plan["pinned_formula"], "features": None}
    if isinstance(sample, Paths):
        return keywords, [], {}
    # A list that is null throughout the sample may have values further on.
    features = [name for name, role in roles.items() if role.startswith(("feature", "skipped: no values"))]
    used = [name for name, role in roles.items() if name in features or not role.startswith(("skipped", "left out"))]
    skipped = {
        name: role.removeprefix("skipped: ")
        for name, role in roles.items()
        if role.startswith("skipped") and name not in features
    }
    # A field such as `s.a` travels inside its struct.
    stored = sample.stream.column_names if isinstance(sample, Table) else []
    fields = [name for name in used if name not in stored]
    needed = [name for name in stored if name in used or any(field.startswith(f"{name}.") for field in fields)]
    if keywords["like"] is not None:
        return keywords, stored if keywords["exclude"] else needed, skipped
    return keywords | {"features": None if keywords["formula"] else features or None, "exclude": None}, needed, skipped


def _sample_of(data: DataFrame, estimator: "Ridge") -> Table:
    """The rows that the driver plans with. A formula's knots and terms need some from all over the frame."""
    if estimator.formula is None:
        rows = data.limit(_SAMPLE_ROWS)
    else:
        wanted = min(_FORMULA_ROWS, max(_SAMPLE_ROWS, _FORMULA_VALUES // len(data.columns)))
        rows = data.sample(fraction=min(1.0, wanted / max(data.count(), 1)), seed=estimator.seed or 0)
    return Table(_in_zone(rows.toArrow(), data.sparkSession.conf.get("spark.sql.session.timeZone")), in_memory=True)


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
    sample = paths or _sample_of(data, estimator)
    keywords, used, skipped = _plan(sample, estimator.get_params())
    threads = estimator.threads or int(session.conf.get("spark.task.cpus", "1") or 1)
    folding = flags(keywords | {"threads": threads, "like": None})
    like = None if estimator.like is None else _native.Model.load(estimator.like)

    def fold_files(names: Iterable[str]) -> Iterator[bytes]:
        if names := list(names):
            yield _fold(Paths(names), folding, like)

    def fold_batches(batches: Iterable[Any]) -> Iterator[Any]:
        rest = (batch.rename_columns(used) for batch in batches if batch.num_rows)
        if (first := next(rest, None)) is not None:
            reader = pyarrow.RecordBatchReader.from_batches(first.schema, itertools.chain([first], rest))
            yield pyarrow.record_batch({"moments": [_fold(Table(reader), folding, like)]})

    if paths:
        names, context = _absolute(_native.files(paths, folding)), session.sparkContext
        scans = context.parallelize(names, min(len(names), 4 * context.defaultParallelism)).mapPartitions(fold_files)
    else:
        folded = _with_plain_names(data.select(*map(_quoted, used))).mapInArrow(fold_batches, "moments binary")
        scans = folded.rdd.map(lambda row: bytes(row[0]))
    total = scans.treeAggregate(None, _merged, _merged, depth=3)
    if total is None:
        raise ValueError("the input has no rows")
    scan = _native.Scan(total)
    model, summary = scan.solve(flags(keywords))
    empty, lines = estimator._adopt(model, summary, scan)._skipped()
    warn_of_skipped(skipped | empty, lines)
    return estimator


def _absolute(names: list[str]) -> list[str]:
    """Executors run in folders of their own."""
    return [name if name.startswith("s3://") else os.path.abspath(name) for name in names]


def predict(model: "Ridge", data: DataFrame, column: str = "prediction") -> DataFrame:
    """`data` with one more column, or with `<column>_<target>` for each of several targets."""
    targets = [target[0] for target in model._model.targets()]
    names = [column] if len(targets) == 1 else [f"{column}_{target}" for target in targets]
    if taken := set(names) & set(data.columns):
        raise ValueError(f"the data has a column {taken.pop()!r} already; give another column=")
    shared = data.sparkSession.sparkContext.broadcast(model._model)
    # One batch is too small a sample to call a column lost.
    options = flags({"threads": 1, "missing": "error" if model.missing == "error" else "mean"})

    own_names, plain = data.columns, _with_plain_names(data)
    schema = StructType([*plain.schema, *(StructField(f"p{k}", DoubleType()) for k in range(len(names)))])
    plain_names = schema.names

    def add(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            values, _, _ = shared.value.predict(Table(batch.rename_columns(own_names), in_memory=True), options, False)
            yield pyarrow.record_batch([*batch.columns, *values.T], names=plain_names)

    return plain.mapInArrow(add, schema).toDF(*own_names, *names)
