"""The three forms in which data reaches the library."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Paths(NamedTuple):
    paths: list[str]


class Arrays(NamedTuple):
    x: NDArray[np.floating[Any]]
    y: Floats | None = None
    weights: Floats | None = None


class Table(NamedTuple):
    """Anything with `__arrow_c_stream__`, and columns to put beside it."""

    stream: Any
    extra: Sequence[tuple[str, Floats]] = ()
    in_memory: bool = False


Data = Paths | Arrays | Table


def is_plain_array(data: Any, dimensions: tuple[int, ...] = (2,)) -> bool:
    """Whether it is an array that the library reads as it is, and whose values it checks as it reads them."""
    return (
        type(data) is np.ndarray
        and data.ndim in dimensions
        and data.dtype in _FLOATS
        and data.size > 0
        and data.flags.aligned
    )


def is_frame_of_floats(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2 and all(kind in _FLOATS for kind in set(data.dtypes))


def as_paths(data: Any) -> Paths | None:
    items = data if isinstance(data, list | tuple) else [data]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return Paths([os.fspath(item) for item in items])
    return None


def _with_named_bands(frame: Any) -> Any:
    """The frame with each interval, as from `pd.cut`, replaced by the text that a CSV file would have for it."""
    import pandas

    def holds_bands(dtype: Any) -> bool:
        values = dtype.categories.dtype if isinstance(dtype, pandas.CategoricalDtype) else dtype
        return isinstance(values, pandas.IntervalDtype)

    names = [name for name, dtype in frame.dtypes.items() if holds_bands(dtype)]
    frame = frame.copy(deep=False) if names else frame
    for name in names:
        frame[name] = frame[name].astype("category").cat.rename_categories(str)
    return frame


def as_table(data: Any) -> Table | None:
    """A table with named columns. A pandas frame whose columns are only numbered is a matrix."""
    package, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if hasattr(data, "iloc"):
        if data.ndim != 2 or not all(isinstance(name, str) for name in data.columns):
            return None
        import pyarrow

        return Table(pyarrow.Table.from_pandas(_with_named_bands(data), preserve_index=False), in_memory=True)
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    return Table(data, in_memory=package in ("pyarrow", "polars") and kind in ("Table", "RecordBatch", "DataFrame"))


def sparse_table(matrix: Any) -> Table:
    """A CSR matrix as the column `x` of Spark's sparse vectors."""
    import pyarrow

    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    (rows, size), offsets = matrix.shape, matrix.indptr.astype(np.int64)
    parts = [np.zeros(rows, np.int8), np.full(rows, size, np.int32)]
    lists = [pyarrow.LargeListArray.from_arrays(offsets, values) for values in (matrix.indices, matrix.data)]
    vectors = pyarrow.StructArray.from_arrays([*parts, *lists], names=["type", "size", "indices", "values"])
    return Table(pyarrow.table({"x": vectors}), in_memory=True)
