import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client


@contextmanager
def process(module, *arguments):
    started = subprocess.Popen(
        [sys.executable, "-m", f"distributed.cli.{module}", *arguments, "--no-dashboard"],
        stderr=subprocess.DEVNULL,
    )
    try:
        yield started
    finally:
        started.kill()
        started.wait()


@pytest.fixture
def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def cluster(free_address):
    """Start a scheduler and some workers on loopback, each in a process that can be killed."""
    here = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")

    def start(count):
        stack.enter_context(process("dask_scheduler", *here, "--port", free_address.split(":")[2]))
        client = stack.enter_context(Client(free_address, timeout=120, set_as_default=False))
        options = (free_address, *here, "--nthreads", "1", "--no-nanny")
        workers = {
            name: stack.enter_context(process("dask_worker", *options, "--name", name))
            for name in (f"worker-{k}" for k in range(count))
        }
        if count:
            client.wait_for_workers(count, timeout=120)
        return client, workers

    with ExitStack() as stack:
        yield start
