"""What the estimators need to know of a loss, and the methods that only some losses have."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

import scipy.special

from ._data import Floats
from .errors import OptionsError

Method = TypeVar("Method", bound=Callable[..., Any])


def name_of(loss: Any) -> str:
    """The `loss` keyword as the library spells it."""
    return str(loss or "squared").strip().lower()


def tweedie_power(loss: str) -> float | None:
    """Under the log link, the power of the mean that the variance is in proportion to."""
    family, _, parameter = loss.partition(":")
    if family != "tweedie":
        return {"poisson": 1.0, "gamma": 2.0}.get(family)
    try:
        return float(parameter)
    except ValueError:
        # The fit says what is wrong with it.
        return None


def probabilities_of(scores: Floats) -> Floats:
    """Each class's probability under the logistic loss. With two classes, each score is its class's log odds."""
    probabilities: Floats = scipy.special.expit(scores) if scores.shape[1] == 2 else scipy.special.softmax(scores, 1)
    return probabilities


class NotUnderThisLossError(OptionsError, AttributeError):
    """A method is not there under the estimator's loss. As an `AttributeError`, it makes `hasattr` false."""


class _Conditional:
    """A method that is there only under some losses. scikit-learn's `available_if` would hide the reason."""

    def __init__(self, method: Callable[..., Any], why_not: Callable[[Any], str | None]) -> None:
        self._method, self._why_not = method, why_not
        update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is not None and (reason := self._why_not(estimator)):
            error = NotUnderThisLossError(reason)
            error.options = ("loss",)
            raise error
        return self._method.__get__(estimator, owner)


def unavailable_if(why_not: Callable[[Any], str | None]) -> Callable[[Method], Method]:
    """Hides a method from any estimator for which `why_not` gives a reason."""

    def decorate(method: Method) -> Method:
        return cast("Method", _Conditional(method, why_not))

    return decorate


def needs_many_passes(estimator: Any) -> str | None:
    for loss in (name_of(estimator.loss), estimator._loss()):
        if loss != "squared":
            reason = "each Newton step reads all the rows again, and partial_fit keeps none"
            return f"partial_fit cannot go with loss={loss!r}, as {reason}; use fit"
    return None


def lacks_probabilities(estimator: Any) -> str | None:
    if estimator._loss() == "logistic":
        return None
    return "only the logistic loss gives probabilities; fit with loss='logistic'"
