"""Exact ridge regression on data too big for memory."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._estimator import Ridge

__all__ = ["Ridge"]


def __getattr__(name: str) -> Any:
    # The command and Spark's executors start without waiting for scikit-learn to load.
    if name == "Ridge":
        from ._estimator import Ridge

        return Ridge
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
