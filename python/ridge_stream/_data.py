"""The three forms in which data reaches the library."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._frames import Usage, from_pandas, from_polars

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


class NotPathsError(OSError, ValueError):
    """Strings that name no files. They may be mistyped paths, or values that belong in a frame."""


def is_masked(data: Any) -> bool:
    """Whether it is a NumPy masked array, or a list of rows of which any is one."""
    rows = data if isinstance(data, list | tuple) else [data]
    return any(isinstance(row, np.ma.MaskedArray) for row in rows)


def unmasked(data: Any) -> Any:
    """A masked array with NaN or None for each masked value, as NumPy and scikit-learn would drop the mask."""
    if not is_masked(data):
        return data
    values, mask = np.ma.getdata(array := np.ma.array(data)), np.ma.getmask(array)
    if not mask.any():
        return values
    if values.dtype.kind not in "biuf":
        return np.where(mask, np.array(None), values.astype(object))
    filled = values.astype(values.dtype if values.dtype in _FLOATS else np.float64)
    filled[mask] = np.nan
    return filled


def as_column(data: Any, name: str) -> Any:
    """A Series, an Arrow array or a vector of texts as a table of one column, called `name` unless it has a name."""
    if hasattr(data, "to_frame") and len(getattr(data, "shape", ())) == 1:
        return data.to_frame(name=data.name if isinstance(data.name, str) and data.name else name)
    is_texts = isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "OTU"
    if is_texts or hasattr(data, "to_pylist") and hasattr(data, "type"):
        import pyarrow

        return pyarrow.table({name: pyarrow.array(data.astype(object), from_pandas=True) if is_texts else data})
    return data


def as_table(data: Any, usage: Usage) -> Table | None:
    """A table with named columns. A pandas frame whose columns are only numbered is a matrix."""
    package, kind = type(data).__module__.partition(".")[0], type(data).__name__
    if hasattr(data, "iloc"):
        if data.ndim != 2 or not all(isinstance(name, str) for name in data.columns):
            return None
        return Table(from_pandas(data, usage), in_memory=True)
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    if package == "polars" and kind == "DataFrame":
        return Table(from_polars(data, usage), in_memory=True)
    return Table(data, in_memory=package == "pyarrow" and kind in ("Table", "RecordBatch"))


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
