"""What a running task knows of its surroundings: its cores, and its counter on the progress bar."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from selective_eval.core.arrays import Ints

DONE, STOP = range(2)


@dataclass(frozen=True, eq=False)
class TaskContext:
    """The conditions under which one task runs.

    Attributes
    ----------
    counter
        The steps ``DONE``, and a flag to ``STOP``. On one machine the caller shares this memory.
    """

    cores: int
    counter: Ints

    def run(self, call: Callable[[], Any]) -> Any:
        """Make the call, which can find this context with :func:`current_context`."""
        token = _CURRENT.set(self)
        try:
            with one_blas_thread():
                return call()
        finally:
            _CURRENT.reset(token)

    def step(self) -> None:
        """Count one step, and give up if the caller has been interrupted."""
        if self.counter[STOP]:
            raise InterruptedError("The run was stopped.")
        self.counter[DONE] += 1


_CURRENT: ContextVar[TaskContext | None] = ContextVar("context", default=None)


def current_context() -> TaskContext | None:
    """The context of the task that is running, if one is."""
    return _CURRENT.get()


class _SharedLimit:
    """The limit holds for the whole process, so the last thread to leave must lift it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Leave the cores to the tasks. Sums then also come out alike on any number of cores."""
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limits.enter_context(threadpool_limits(1))
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limits.close()


one_blas_thread = _SharedLimit()
