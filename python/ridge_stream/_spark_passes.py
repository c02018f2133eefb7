"""One pass over the rows as a Spark job: tasks run a request, and a tree of tasks merges their results.

It uses only frames, so it is the same on classic Spark and on Spark Connect.
"""

import itertools
import pickle
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow
from pyspark.sql import DataFrame, SparkSession, functions

from . import _native
from ._data import Data, Paths, Table
from .errors import InputError, RidgeStreamError, StorageError

# A task merges the results of about this many others, and the driver those of no more.
_FAN_IN = 16
# A frame does not say how many partitions it has. They are taken to be many if there are this many features,
# as a merge then costs more than a stage.
_MANY_FEATURES = 1000
_TASKS_PER_CORE = 4
_MOST_CORES = 100_000
_LEAST_SHARE_BYTES = 64 << 20
_RESULTS = "result binary"


def with_plain_names(data: DataFrame) -> DataFrame:
    """`mapInArrow` takes a dot in a column's name for the way into a struct."""
    return data.toDF(*(f"c{j}" for j in range(len(data.columns))))


def _folded(name: str) -> str:
    """Names that the library may take for the same are the same in this form."""
    return unicodedata.normalize("NFC", name.removeprefix("# ")).casefold()


def _reported(work: Callable[[], bytes | None]) -> Iterator[Any]:
    """A task's one row: its result, or the error that its rows gave. Spark would turn a raised one into text."""
    result: bytes | RidgeStreamError | None
    try:
        result = work()
    except StorageError:
        # Spark tries the task again, which may well succeed.
        raise
    except RidgeStreamError as error:
        result = error
    if result is not None:
        yield pyarrow.record_batch({"result": [pickle.dumps(result)]})


def _results(batches: Iterable[Any]) -> Iterator[bytes]:
    for batch in batches:
        for value in batch["result"]:
            if isinstance(result := pickle.loads(value.as_buffer()), RidgeStreamError):
                raise result
            yield result


def _merged(request: _native.Request, results: DataFrame, tasks: int) -> bytes:
    """Results are sent on by the number of their task, so a task that is run again sends its own to the same place."""

    def merge(batches: Iterable[Any]) -> Iterator[Any]:
        return _reported(lambda: request.merge(_results(batches)))

    while tasks > _FAN_IN:
        tasks = -(-tasks // _FAN_IN)
        numbered = results.withColumn("task", functions.spark_partition_id())
        results = numbered.repartition(tasks, "task").mapInArrow(merge, _RESULTS)
    if (total := request.merge(_results(results.toArrow().to_batches()))) is None:
        raise InputError("the input has no rows")
    return total


class Passes:
    """Makes the passes of one fit. `resources` has the threads and the memory of a task."""

    def __init__(self, resources: dict[str, Any]) -> None:
        self.resources = resources

    def run(self, request: _native.Request) -> bytes:
        raise NotImplementedError

    def close(self) -> None:
        """Frees what it has kept on the executors."""


class File(NamedTuple):
    name: str
    size: int
    # What stands for its entry in the log of its table, if it is in one.
    entry: int | None = None


class _Task(NamedTuple):
    """Whole files, or one of so many shares of the row groups of one."""

    files: list[File]
    share: int = 0
    shares: int = 1

    def run(self, request: _native.Request, resources: dict[str, Any]) -> bytes:
        """A table's log says which rows are deleted, so the task must find the entries that the driver did."""
        paths, entries = Paths([file.name for file in self.files]), Counter(file.entry for file in self.files)
        if set(entries) != {None} and entries != Counter(entry for *_, entry in _native.files(paths, resources)):
            raise InputError("the Delta table has changed during the fit, or is a shallow clone; give it as a frame")
        return request.run(paths, resources, self.share, self.shares)


def _tasks(files: list[File], cores: int) -> list[_Task]:
    """A few tasks for each core, of about equal size."""
    wanted = max(sum(file.size for file in files) / (_TASKS_PER_CORE * cores), 1)
    tasks: list[_Task] = []
    room = 0.0
    for file in files:
        name, size, _ = file
        shares = int(size / max(wanted, _LEAST_SHARE_BYTES)) if name.lower().endswith(".parquet") else 1
        if shares > 1:
            tasks += [_Task([file], share, shares) for share in range(shares)]
            room = 0
        elif room > size / 2:
            tasks[-1].files.append(file)
            room -= size
        else:
            tasks.append(_Task([file]))
            room = wanted - size
    return tasks


class OverFiles(Passes):
    """Each task reads its files itself."""

    def __init__(self, session: SparkSession, files: list[File], resources: dict[str, Any]) -> None:
        super().__init__(resources)
        # A range has a partition for each core.
        cores = session.range(_MOST_CORES).select(functions.spark_partition_id()).distinct().count()
        self.session, self.tasks = session, _tasks(files, cores)

    def run(self, request: _native.Request) -> bytes:
        tasks, resources = self.tasks, self.resources

        def read(batches: Iterable[Any]) -> Iterator[Any]:
            (task,) = (tasks[number] for batch in batches for number in batch["id"].to_pylist())
            return _reported(lambda: task.run(request, resources))

        return _merged(request, self.session.range(0, len(tasks), 1, len(tasks)).mapInArrow(read, _RESULTS), len(tasks))


class OverFrame(Passes):
    """Each task is given a partition. Rows that are `kept` are the same in every pass, even if they are random."""

    def __init__(self, data: DataFrame, resources: dict[str, Any], *, kept: bool, more_columns: list[str]) -> None:
        super().__init__(resources)
        self.data, self.kept, self.more_columns = data, kept, more_columns
        # The columns that the first request has named, and a frame of them alone.
        self.used: list[str] = []
        self.rows: DataFrame | None = None

    def _select(self, request: _native.Request) -> DataFrame:
        """A field such as `s.a` travels inside its struct."""
        read: set[str] = set()
        for name in request.columns() + self.more_columns:
            read.update(itertools.accumulate(_folded(name).split("."), lambda outer, field: f"{outer}.{field}"))
        used = [name for name in self.data.columns if _folded(name) in read]
        if self.rows is None or not set(used) <= set(self.used):
            self.close()
            self.used = used
            self.rows = with_plain_names(self.data.select(*("`" + name.replace("`", "``") + "`" for name in used)))
            if self.kept:
                self.rows.persist()
        return self.rows

    def run(self, request: _native.Request) -> bytes:
        self.kept |= request.is_iterated()
        rows = self._select(request)
        used, resources = self.used, self.resources

        def read(batches: Iterable[Any]) -> Iterator[Any]:
            rest = (batch.rename_columns(used) for batch in batches if batch.num_rows)
            if (head := next(rest, None)) is None:
                return iter(())
            data: Data = Table(pyarrow.RecordBatchReader.from_batches(head.schema, itertools.chain([head], rest)))
            return _reported(lambda: request.run(data, resources, 0, 1))

        tasks = _FAN_IN ** (3 if request.dense_features() >= _MANY_FEATURES else 2)
        return _merged(request, rows.mapInArrow(read, _RESULTS), tasks)

    def close(self) -> None:
        if self.rows is not None and self.kept:
            self.rows.unpersist()
