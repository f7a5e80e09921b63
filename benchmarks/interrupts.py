"""Stop runs at random moments, and see that each leaves one whole result and no process.

python -m benchmarks.interrupts [--runs 20]     needs a system with signals
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import selective_eval as se
from benchmarks.measure import RESULTS
from selective_eval.core.outputs import write_csv

FLAGS = "--decision accepted --outcome failed --decider decider --features x --score score --quiet"
SAMPLER = "--method cfbi-probit --cores 2 --chains 2 --draws 1000"
KINDS = {"whole": "", "segments": "--by side"}
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


def start(log: Path, out: Path, kind: str, seed: int) -> subprocess.Popen:
    words = f"{FLAGS} {SAMPLER} {KINDS[kind]} --seed {seed}".split()
    return subprocess.Popen(
        [sys.executable, "-m", "selective_eval", "evaluate", log, *words, "--out", out],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        # A shell starts its background jobs deaf to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def visible_files(folder: Path) -> dict[Path, bytes]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_bytes() for name in names if name.parts[0][0] != "."}


def held_run(folder: Path, earlier: Path, later: Path) -> str:
    """Say which run the folder holds. A seed fixes every table, so they can be compared."""
    found = visible_files(folder)
    if found == visible_files(earlier):
        return "earlier"
    expected = visible_files(later)
    same = found.keys() == expected.keys() and all(
        se.load(folder / name).curve.equals(se.load(later / name).curve)
        if name.suffix == ".nc"
        else content == expected[name]
        for name, content in found.items()
    )
    return "later" if same else "mixed"


def survivors(session: int) -> int:
    count = 0
    for process in psutil.process_iter(["status"]):
        with suppress(OSError):
            count += os.getsid(process.pid) == session and process.info["status"] != "zombie"
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    runs, rng, rows = parser.parse_args().runs, np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as place:
        root, log = Path(place), Path(place) / "log.csv"
        write_csv(log, se.simulate_log(cases=4_000, deciders=10).assign(side=["a", "b"] * 2_000))
        start(log, root / "earlier", "whole", 0).wait()
        seconds = {}
        for kind in KINDS:
            began = time.monotonic()
            start(log, root / kind, kind, 1).wait()
            seconds[kind] = time.monotonic() - began
        for number in range(runs):
            kind, stop = list(KINDS)[number % 2], SIGNALS[number % 3]
            out, share = shutil.copytree(root / "earlier", root / str(number)), rng.uniform(0.05, 1)
            run = start(log, out, kind, 1)
            time.sleep(share * seconds[kind])
            # Ctrl-C reaches the whole group. A scheduler or the kernel may pick the parent alone.
            os.killpg(run.pid, stop) if stop == signal.SIGINT else run.send_signal(stop)
            status = run.wait()
            time.sleep(3)
            held = held_run(out, root / "earlier", root / kind)
            about = {"run": kind, "signal": stop.name, "share_of_run": round(share, 2)}
            rows.append(about | {"status": status, "holds": held, "left": survivors(run.pid)})
            print(json.dumps(rows[-1]), flush=True)
    write_csv(RESULTS / "interrupts.csv", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
