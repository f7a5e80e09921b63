"""One progress bar for tasks in many threads or processes."""

import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from selective_eval.core.arrays import Ints
from selective_eval.parallel.context import DONE, STOP

_BAR = "{desc} {percentage:3.0f}%|{bar:30}| {elapsed}, about {remaining} to go"


@contextmanager
def counters_for(steps: Sequence[int], label: str | None) -> Iterator[Ints]:
    """Give each task a counter, and with a ``label`` show their sum as a bar."""
    with ExitStack() as stack:
        counters = np.zeros((len(steps), 2), dtype=np.int64)
        if label:
            # joblib hands a mapped file to its local processes by reference.
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            counters = np.memmap(Path(folder) / "steps", np.int64, "w+", shape=counters.shape)
            stack.enter_context(_bar(counters, steps, label))
        try:
            yield counters
        finally:
            # Threads cannot be killed, so after an interrupt they must be asked to stop.
            counters[:, STOP] = 1


@contextmanager
def _bar(counters: Ints, steps: Sequence[int], label: str) -> Iterator[None]:
    finished, pause = threading.Event(), 0.25 if sys.stderr.isatty() else 2.0

    def refresh() -> None:
        while True:
            is_last = finished.wait(pause)
            bar.update(int(np.minimum(counters[:, DONE], steps).sum()) - bar.n)
            if is_last:
                return

    with tqdm(total=sum(steps), desc=label, bar_format=_BAR, miniters=0, smoothing=0) as bar:
        thread = threading.Thread(target=refresh, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()
