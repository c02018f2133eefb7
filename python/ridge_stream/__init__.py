"""Exact ridge regression on data too big for memory."""

from typing import TYPE_CHECKING, Any

from . import errors
from ._native import VERSION as __version__

if TYPE_CHECKING:
    from ._classifier import RidgeClassifier
    from ._estimator import Ridge

__all__ = ["Ridge", "RidgeClassifier", "__version__", "errors"]


def __getattr__(name: str) -> Any:
    # The command and Spark's executors start without waiting for scikit-learn to load.
    if name == "Ridge":
        from ._estimator import Ridge

        return Ridge
    if name == "RidgeClassifier":
        from ._classifier import RidgeClassifier

        return RidgeClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
