"""Decide where tasks run, and see that none is lost."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count

from selective_eval.core import InputError, Ints, notify
from selective_eval.core.outputs import prepare_folder
from selective_eval.parallel import local
from selective_eval.parallel.context import DONE, STOP, TaskContext, counters_for, current_context
from selective_eval.parallel.tasks import Task

_MOST_LOSSES = 3
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Where independent tasks run. No setting here changes a result.

    Attributes
    ----------
    cores
        How many of this machine's cores to use. By default, all.
    scheduler
        The address of a Dask scheduler, whose cluster then does the work.
    checkpoints
        A folder that keeps each finished task's result, and from which it is taken again.
    """

    cores: int | None = None
    scheduler: str | None = None
    checkpoints: str | Path | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.scheduler, str | None):
            raise InputError(
                f"The scheduler is {self.scheduler!r}. Give its address, as in "
                "scheduler=client.scheduler.address."
            )
        if self.scheduler is not None and not find_spec("distributed"):
            raise InputError("--scheduler needs Dask. Run: pip install distributed")

    def run(self, tasks: Sequence[Task], label: str | None = None, *, brief: bool = False) -> list:
        """Give the tasks' results, in their order.

        ``brief`` tasks would be over before a new process had started, so here they get threads.
        """
        folder = None if self.checkpoints is None else prepare_folder(self.checkpoints, ())
        recalled = {k: task.recall(folder) for k, task in enumerate(tasks) if folder}
        results = {k: result for k, result in recalled.items() if result is not None}
        if results and label:
            notify(f"{len(results)} of {len(tasks)} are kept from an earlier run.", self.progress)
        shown = label if self.progress and len(results) < len(tasks) else None
        with counters_for([task.steps for task in tasks], shown) as counters:
            counters[list(results), DONE] = [tasks[k].steps for k in results]
            waiting = {k: task for k, task in enumerate(tasks) if k not in results}
            with closing(self._until_done(waiting, counters, brief)) as finished:
                for k, result in finished:
                    results[k], counters[k, DONE] = result, tasks[k].steps
                    if folder:
                        tasks[k].format.save(result, tasks[k].path_in(folder))
        return [results[k] for k in range(len(tasks))]

    def _until_done(self, waiting: dict[int, Task], counters: Ints, brief: bool) -> local.Results:
        """Yield results as they come. After a loss, only unfinished tasks start again."""
        # The pool keeps its size, or a lone task that had killed a worker would next run here.
        losses, size = 0, len(waiting)
        while waiting:
            results, lost_worker = self._start(waiting, counters, size, brief)
            try:
                for k, result in results:
                    del waiting[k]
                    yield k, result
            except lost_worker as error:
                losses += 1
                _report_loss(losses, len(waiting), error)
            finally:
                results.close()

    def _start(
        self, tasks: dict[int, Task], counters: Ints, size: int, brief: bool
    ) -> tuple[local.Results, Any]:
        """Give the numbered results to come, and the errors that mean a worker has died."""
        if self.scheduler is not None:
            from selective_eval.parallel.cluster import LOST_WORKER, run_on_cluster

            unshared = TaskContext(1, np.zeros(2, np.int64))
            calls = [partial(_numbered, k, unshared, task) for k, task in tasks.items()]
            return run_on_cluster(self.scheduler, calls), LOST_WORKER
        # Inside a task, the cores are those that it was given, and no more processes start.
        outer = current_context()
        cores = outer.cores if outer else self.cores or cpu_count()
        jobs = min(cores, size)
        contexts = {k: TaskContext(cores // jobs, counters[k]) for k in tasks}
        calls = [partial(_numbered, k, contexts[k], task) for k, task in tasks.items()]
        if jobs == 1:
            return local.in_turn(calls), ()
        if brief or outer:
            return local.in_threads(calls, jobs, lambda: counters[:, STOP].fill(1)), ()
        return local.in_processes(calls, jobs), BrokenExecutor


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], cores: int | None
) -> list[Result]:
    """Share out work on arrays that are too large to send to another process."""
    return Workers(cores).run([Task(partial(function, item), None) for item in items], brief=True)


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """In a task with a core to spare, make each item, never None, while the last is in use."""
    if (context := current_context()) is None or context.cores < 2:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _numbered(number: int, context: TaskContext, task: Task) -> tuple[int, Any]:
    return number, context.run(task.call)


def _report_loss(losses: int, unfinished: int, error: BaseException) -> None:
    if losses >= _MOST_LOSSES:
        raise InputError(
            f"Workers died {losses} times, most likely for lack of memory. Give each more, or "
            "use fewer with --cores. Checkpoints, if any were kept, still hold the finished fits."
        ) from error
    notify(f"A worker died. Starting the {unfinished} unfinished fits again.")
