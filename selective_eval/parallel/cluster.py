"""Run tasks on a Dask cluster. Importing this needs the ``dask`` extra."""

import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from distributed import Client, KilledWorker, wait

from selective_eval.core import InputError
from selective_eval.parallel.tasks import source_hash

LOST_WORKER = (KilledWorker, CancelledError)
_PATIENCE = 10


def run_on_cluster(address: str, calls: Sequence[Callable[[], Any]]) -> Generator[Any, None, None]:
    """Yield the results as they come. Closing the client cancels whatever is left."""
    with _connect(address) as client:
        _require_workers(client, address)
        with warnings.catch_warnings():
            # The data travel with each task, as a copy kept by one worker would be lost with it.
            warnings.filterwarnings("ignore", "Sending large graph")
            waiting = {client.submit(call, pure=False) for call in calls}
        while waiting:
            try:
                with client.as_current():
                    done, waiting = wait(waiting, _PATIENCE, return_when="FIRST_COMPLETED")
            except TimeoutError:
                # Dask would wait for ever. A worker that is only restarting is given time.
                _wait_for_a_worker(client, address, 3 * _PATIENCE)
            else:
                yield from (future.result() for future in done)


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give --scheduler the address "
            "that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from error


def _wait_for_a_worker(client: Client, address: str, seconds: int) -> None:
    try:
        client.wait_for_workers(1, timeout=seconds)
    except TimeoutError as error:
        raise InputError(
            f"The cluster at {address} has no workers. Start some with `dask worker {address}`."
        ) from error


def _require_workers(client: Client, address: str) -> None:
    _wait_for_a_worker(client, address, _PATIENCE)
    for worker, found in client.run(source_hash, on_error="return").items():
        # A worker that cannot be reached is on its way out, and will get no tasks.
        if found != source_hash() and not isinstance(found, OSError):
            raise InputError(
                f"The Dask worker at {worker} lacks this version of selective-eval. "
                "Install the same version on the scheduler and on every worker."
            )
