"""Tasks give the same results wherever they run, and finished ones are never lost."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

from selective_eval import InputError, backtest, evaluate, simulate_log
from selective_eval.cfbi.sampling import runner
from selective_eval.parallel.context import current_context
from selective_eval.parallel.tasks import Task
from selective_eval.parallel.workers import Workers

ROLES = {"decision": "accepted", "outcome": "failed", "decider": "decider", "features": ["x"]}
# On this seed, `balance` raises one of its false alarms.
ROLES |= {"random_assignment": True}
SWEEP = {"scores": "score", "methods": "cfbi-probit", "rho": (0, 0.6), "progress": False}


@pytest.fixture(scope="module")
def table():
    return simulate_log(cases=1_200, deciders=12, seed=5)


@pytest.fixture(scope="module")
def on_one_core(table):
    return evaluate(table, **ROLES, **SWEEP, sampler={"chains": 2, "cores": 1})


def assert_same(found, expected):
    assert found.posterior.equals(expected.posterior)
    pd.testing.assert_frame_equal(found.sensitivity, expected.sensitivity, check_exact=True)


def tasks_that_sign(folder, count, deaths=0):
    """Each leaves a mark when it starts. The last kills its process the first few times."""

    def work(number):
        import os  # Workers cannot import a test module, so this function travels alone.

        marks = folder / f"{number}.txt"
        with marks.open("a") as stream:
            stream.write("x")
        if number == count - 1 and len(marks.read_text()) <= deaths:
            while len(list(folder.glob("kept/finished-*"))) < count - 1:
                time.sleep(0.01)
            os._exit(1)
        return {"number": np.array(number), "process": np.array(os.getpid())}

    return [Task(partial(work, number), number) for number in range(count)]


def starts(folder):
    return [len(path.read_text()) for path in sorted(folder.glob("*.txt"))]


def test_long_tasks_get_processes_and_brief_ones_threads(tmp_path):
    for brief in (False, True):
        results = Workers(2).run(tasks_that_sign(tmp_path, 3), brief=brief)
        assert [result["number"] for result in results] == [0, 1, 2]
        assert all((result["process"] == os.getpid()) == brief for result in results)


def test_spare_cores_go_to_the_tasks():
    tasks = [Task(lambda: current_context().cores, number) for number in range(2)]
    assert Workers(5).run(tasks, brief=True) == [2, 2]


def test_a_dead_process_costs_only_its_own_task(tmp_path, capsys):
    results = Workers(2, checkpoints=tmp_path / "kept").run(tasks_that_sign(tmp_path, 4, deaths=1))
    assert [result["number"] for result in results] == [0, 1, 2, 3]
    assert starts(tmp_path) == [1, 1, 1, 2]
    assert "A worker died" in capsys.readouterr().err


def test_a_task_that_always_kills_its_process_ends_in_a_plain_error(tmp_path):
    with pytest.raises(InputError, match="lack of memory"):
        Workers(2, checkpoints=tmp_path / "kept").run(tasks_that_sign(tmp_path, 2, deaths=99))


def test_a_damaged_checkpoint_is_made_again(tmp_path, capsys):
    workers, tasks = Workers(1, checkpoints=tmp_path / "kept"), tasks_that_sign(tmp_path, 2)
    workers.run(tasks)
    damaged = tasks[1].path_in(tmp_path / "kept")
    damaged.write_bytes(damaged.read_bytes()[:-30])
    assert [result["number"] for result in workers.run(tasks)] == [0, 1]
    assert starts(tmp_path) == [1, 2]
    assert "damaged" in capsys.readouterr().err


def test_processes_give_the_draws_of_one_core(table, on_one_core, monkeypatch, capsys):
    monkeypatch.setattr(runner, "_WORTH_PROCESSES", 0)
    options = SWEEP | {"sampler": {"chains": 2, "cores": 2}, "progress": True}
    assert_same(evaluate(table, **ROLES, **options), on_one_core)
    assert "Sampling 100%" in capsys.readouterr().err


def test_a_restart_samples_only_what_is_unfinished(table, on_one_core, tmp_path, monkeypatch):
    real, calls = runner.draws_of, []

    def interrupted_once(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(runner, "draws_of", interrupted_once)
    options = ROLES | SWEEP | {"sampler": {"chains": 2, "cores": 1}, "checkpoints": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        evaluate(table, **options)
    assert_same(evaluate(table, **options), on_one_core)
    assert len(calls) == 10 + 1
    evaluate(table.assign(x=table["x"].round(2)), **options | {"rho": ()})
    assert len(calls) == 10 + 1 + 2


def test_a_cluster_gives_the_same_draws_though_a_worker_is_killed(table, on_one_core, cluster):
    client, workers = cluster(2)
    options = {"sampler": {"chains": 2}, "scheduler": client.scheduler.address}
    with ThreadPoolExecutor(1) as background:
        running = background.submit(evaluate, table, **ROLES, **SWEEP, **options)
        # Only the chains are numerous enough to give one worker two tasks.
        while not (busy := [w for w, tasks in client.processing().items() if len(tasks) > 1]):
            assert not running.done(), running.result()
            time.sleep(0.01)
        workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()
        assert_same(running.result(timeout=300), on_one_core)
    assert len(client.nthreads()) == 1
    options = {"outcome": "true_failed", "features": "x", "repeats": 2, "methods": "imputation"}
    here = backtest(table, **options, sampler={"cores": 1})
    there = backtest(table, **options, scheduler=client.scheduler.address)
    pd.testing.assert_frame_equal(here._curves, there._curves, check_exact=True)


def test_one_core_does_the_work_and_a_run_ends_when_it_leaves(cluster, tmp_path, monkeypatch):
    client, workers = cluster(1)
    results = Workers(scheduler=client.scheduler.address).run(tasks_that_sign(tmp_path, 2))
    assert {int(result["process"]) for result in results} == {workers["worker-0"].pid}
    monkeypatch.setattr("selective_eval.parallel.cluster._PATIENCE", 2)
    with pytest.raises(InputError, match="has no workers"):
        Workers(scheduler=client.scheduler.address).run([Task(partial(os._exit, 1), 0)])


def test_an_absent_or_empty_cluster_is_named(cluster, free_address, tmp_path, monkeypatch):
    monkeypatch.setattr("selective_eval.parallel.cluster._PATIENCE", 1)
    workers, tasks = Workers(scheduler=free_address), tasks_that_sign(tmp_path, 1)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        workers.run(tasks)
    cluster(0)
    with pytest.raises(InputError, match="has no workers"):
        workers.run(tasks)


@pytest.mark.parametrize("command", ["evaluate", "backtest"])
def test_the_commands_go_to_the_scheduler(
    command, run_cli, table, free_address, tmp_path, monkeypatch
):
    monkeypatch.setattr("selective_eval.parallel.cluster._PATIENCE", 1)
    table.to_csv(tmp_path / "log.csv", index=False)
    flags = ["--decision", "accepted", "--outcome", "failed", "--features", "x"]
    flags += ["--method", "cfbi-probit", "--scheduler", free_address, "--out", tmp_path / "out"]
    done = run_cli(command, tmp_path / "log.csv", *flags)
    assert done.status == 2
    assert "No Dask scheduler answers" in done.stderr
