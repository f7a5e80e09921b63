"""Time `read_table` on simulated loan files of 25 columns, and measure its peak memory.

    python benchmarks/reading.py [--rows 100000 1000000] [--forms csv parquet]

Each file is read in a fresh process, so that the peak is that read's alone. Needs Linux.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from selective_eval.tables.read import read_table

FORMS = ("csv", "csv.gz", "decimal-comma", "with-footer", "parquet", "stata", "jsonl", "xlsx")
MOST_WORKBOOK_ROWS = 100_000  # Writing a larger one takes many minutes.


def simulate(rows: int) -> pd.DataFrame:
    """Make ten decimal, eight whole-number, five text, one date and one partly empty column."""
    rng = np.random.default_rng(0)
    table = {f"amount_{i}": rng.lognormal(8, 1, rows).round(2) for i in range(10)}
    table |= {f"count_{i}": rng.poisson(3, rows) for i in range(8)}
    table |= {f"group_{i}": rng.choice(["north", "south", "None"], rows) for i in range(4)}
    table["officer"] = np.char.zfill(rng.integers(0, 2000, rows).astype(str), 4)
    table["filed"] = (np.datetime64("2020-01-01") + rng.integers(0, 1500, rows)).astype(str)
    table["failed"] = rng.choice([0, 1, np.nan], rows)
    return pd.DataFrame(table)


def write(table: pd.DataFrame, form: str, path: Path) -> None:
    """Save ``table`` in one of the FORMS."""
    if form == "parquet":
        table.to_parquet(path)
    elif form == "stata":
        table.to_stata(path, write_index=False)
    elif form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    elif form == "xlsx":
        table.to_excel(path, index=False)
    else:
        pyarrow.csv.write_csv(pa.table(table), path)
        content = path.read_bytes()
        if form == "csv.gz":
            content = gzip.compress(content, compresslevel=1)
        elif form == "decimal-comma":
            content = content.replace(b",", b";").replace(b".", b",")
        elif form == "with-footer":
            content += b"Source: simulated\n"
        path.write_bytes(content)


def measure(path: Path) -> str:
    """Read ``path`` and return the wall time, CPU time and peak memory as table cells."""
    wall, cpu = time.perf_counter(), time.process_time()
    table = read_table(path, text_columns=["officer"])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if table.select_dtypes("number").shape[1] != 19:
        raise SystemExit(f"{path.name} was misread:\n{table.dtypes}")
    # getrusage would report the parent's peak, which a child inherits.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return f"{len(table):,} | {wall:.1f} | {cpu:.1f} | {int(peak) / 1000:,.0f}"


def main() -> None:
    """Print one Markdown row for each form and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(measure(arguments.measure))
        return
    print("| Form | File (MB) | Rows | Wall (s) | CPU (s) | Peak (MB) |\n" + "|---" * 6 + "|")
    for rows in arguments.rows:
        table = simulate(rows)
        for form in arguments.forms:
            if form == "xlsx" and rows > MOST_WORKBOOK_ROWS:
                continue
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"loans.{form}"
                write(table, form, path)
                command = [sys.executable, __file__, "--measure", str(path)]
                figures = subprocess.check_output(command, text=True).strip()
                print(f"| {form} | {path.stat().st_size / 1e6:,.0f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
