"""Run calls on this machine's threads or processes, and leave none of them running afterwards."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from typing import Any

import psutil
from joblib import Parallel, delayed

Calls = Sequence[Callable[[], Any]]
Results = Generator[Any, None, None]


def in_turn(calls: Calls) -> Results:
    """Yield each result, from this thread."""
    return (call() for call in calls)


def in_threads(calls: Calls, jobs: int, ask_to_stop: Callable[[], None]) -> Results:
    """Yield the results as they come. Python crashes if it exits under a running sampler."""
    pool = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(call) for call in calls]):
            yield future.result()
    except BaseException:
        ask_to_stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def in_processes(calls: Calls, jobs: int) -> Results:
    """Yield the results as they come. joblib kills the workers if the caller gives up."""
    options = {"return_as": "generator_unordered", "batch_size": 1, "pre_dispatch": "all"}
    watching = {"initializer": end_with_parent, "initargs": (os.getpid(),)}
    with _current_folder_off_the_path():
        pool = Parallel(jobs, backend="loky", max_nbytes=None, **options, **watching)
        with closing(pool([delayed(call)() for call in calls])) as results:
            yield from results


def end_with_parent(parent: int) -> None:
    """Have this process exit once its parent is gone. A killed parent cannot tell it to."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _current_folder_off_the_path() -> Iterator[None]:
    """A new worker would import from there first, and so run a random.py beside the data."""
    was_set = "PYTHONSAFEPATH" in os.environ
    os.environ.setdefault("PYTHONSAFEPATH", "1")
    try:
        yield
    finally:
        if not was_set:
            os.environ.pop("PYTHONSAFEPATH", None)
