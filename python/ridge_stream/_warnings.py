"""What the command says in its summary, as warnings."""

import warnings
from collections.abc import Sequence

_Counts = Sequence[tuple[str, int]]

_MOST_LISTED = 10
# From here: the function below, the estimator's method, and then the user's call.
_USERS_CALL = 3


def _listed(items: Sequence[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def warn_of_skipped(columns: Sequence[tuple[str, str, bool]], lines: int) -> None:
    """`columns` has the reason for each column that is not used. `lines` were left out of CSV files."""
    if columns:
        reasons = [f"{name!r} ({reason})" for name, reason, _ in columns]
        warnings.warn(f"these columns were skipped: {_listed(reasons)}", stacklevel=_USERS_CALL)
    if lines:
        warnings.warn(f"lines of totals, comments or repeated headers were skipped: {lines}", stacklevel=_USERS_CALL)


def _by_column(counts: _Counts) -> str:
    return _listed([f"{count} in {name!r}" for name, count in counts])


def warn_of_unseen(unseen: tuple[_Counts, int, _Counts, int, Sequence[str]]) -> None:
    """`unseen` has the unseen values, the rows that got the pooled model, far values, their rows, and shifts."""
    counts, pooled, far_values, far_rows, shifts = unseen
    if shifts:
        warnings.warn(f"the rows differ grossly from training's: {_listed(shifts)}", stacklevel=_USERS_CALL)
    if far_rows:
        message = f"rows have a value far outside training's range: {far_rows} ({_by_column(far_values)})"
        warnings.warn(message, stacklevel=_USERS_CALL)
    if pooled:
        message = f"rows got the pooled model, as their group is unseen or was too small: {pooled}"
        warnings.warn(message, stacklevel=_USERS_CALL)
    if counts:
        message = f"values with a level unseen in training, and unseen words, contribute 0: {_by_column(counts)}"
        warnings.warn(message, stacklevel=_USERS_CALL)
