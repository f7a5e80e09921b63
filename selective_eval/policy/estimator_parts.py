"""Look inside a user's estimator: what it is made of, and which parts have learnt something."""

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

BOOSTERS = ("catboost", "lightgbm", "xgboost")
LIBRARIES = (*BOOSTERS, "optbinning", "statsmodels")


def library(part: Any) -> str | None:
    """Which of the libraries that depart from scikit-learn's protocol it comes from, if any."""
    packages = (base.__module__.partition(".")[0] for base in type(part).__mro__)
    return next((package for package in packages if package in LIBRARIES), None)


def is_model(part: Any) -> bool:
    """Whether it predicts, or will once fitted: a stack hides its methods until then."""
    methods = ("predict", "predict_proba")
    return any(_has(part, name) or hasattr(type(part), name) for name in methods)


def parts(estimator: Any) -> list[Any]:
    """The estimator and all that it holds, at any depth: models, settings and functions."""
    found, waiting = {}, [estimator]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            waiting.extend(_contents(part))
    return list(found.values())


def entry_parts(part: Any) -> Iterator[Any]:
    """The estimator, and then the models inside it that get its columns unchanged."""
    if isinstance(part, list | tuple):
        inner = list(part)
    elif isinstance(part, Pipeline):
        yield part
        inner = _steps(part)[:1]
    elif is_model(part):
        yield part
        held = getattr(part, "__dict__", {})
        inner = [value for name, value in held.items() if not name.startswith("final_estimator")]
    elif _has(part, "fit"):
        yield part
        inner = [getattr(part, "estimator", None)]
    else:
        return
    for value in inner:
        yield from entry_parts(value)


def last_step(model: Any) -> Any:
    """The end of a pipeline, or else the model itself."""
    return last_step(_steps(model)[-1]) if isinstance(model, Pipeline) and _steps(model) else model


def is_unfitted(given: Any) -> bool:
    """Whether it is an estimator that has yet to be fitted."""
    model = last_step(given)
    if not _has(model, "fit"):
        return False
    # A model's own flag comes first, as check_is_fitted only guesses from its attributes' names.
    for name in ("_is_fitted", "is_fitted"):
        if (flag := getattr(model, name, None)) is not None:
            return not (flag() if callable(flag) else flag)
    if isinstance(model, BaseEstimator):
        try:
            check_is_fitted(model)
        except NotFittedError:
            return True
    return False


def fitted_parts(estimator: Any) -> list[Any]:
    """The models in it, at any depth, that have already learnt from some data."""
    return [part for part in parts(estimator) if has_learnt(part)]


def has_learnt(part: Any) -> bool:
    """Whether it is a fitted model. A step that needs no fit is not one."""
    if not _has(part, "get_params"):
        return is_model(part)
    if is_unfitted(part):
        return False
    return is_unfitted(type(part)(**part.get_params(deep=False)))


def _contents(part: Any) -> Iterable[Any]:
    if isinstance(part, dict):
        return [*part, *part.values()]
    if isinstance(part, list | tuple):
        return part
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if inspect.ismethod(part):
        return [part.__self__]
    if inspect.isfunction(part):
        used = inspect.getclosurevars(part)
        return used.nonlocals, used.globals, part.__defaults__
    is_holder = _has(part, "fit") or _has(part, "__call__")
    return getattr(part, "__dict__", {}).values() if is_holder else ()


def _steps(pipeline: Pipeline) -> list[Any]:
    return [step for _, step in pipeline.steps if not isinstance(step, str | None)]


def _has(part: Any, method: str) -> bool:
    is_instance = not inspect.isclass(part) and not inspect.ismodule(part)
    return is_instance and callable(getattr(part, method, None))
