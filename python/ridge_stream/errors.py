"""The library's exceptions. Each is also the built-in exception that its cause suggests."""

from typing import Any


class RidgeStreamError(Exception):
    """Any error of the library. What does not apply to it is empty, or None."""

    #: The keywords that the message names, in its order.
    options: tuple[str, ...] = ()
    file: str | None = None
    column: str | None = None
    #: The row of a binary format, or the line of a text format, counted from 1.
    row: int | None = None
    line: int | None = None
    #: If `retrain` has fitted a model and not published it, the summary of that fit.
    summary: dict[str, Any] | None = None


class InputError(ValueError, RidgeStreamError):
    """The data is unusable or damaged, or lacks a column."""


class OptionsError(ValueError, RidgeStreamError):
    """A keyword is out of range, or conflicts with another."""


class StorageError(OSError, RidgeStreamError):
    """A file or an S3 object cannot be read or written."""


class TooLargeError(MemoryError, RidgeStreamError):
    """The job does not fit the memory budget."""


class NotConvergedError(RuntimeError, RidgeStreamError):
    """An iterative solver ran out of passes."""


class RejectedError(RuntimeError, RidgeStreamError):
    """The quality gate refused the model, and the published one is as it was."""


class StateInUseError(RuntimeError, RidgeStreamError):
    """Another run holds the state folder, or is publishing at the same output."""


class InternalError(RuntimeError, RidgeStreamError):
    """A fault in ridge-stream itself."""
