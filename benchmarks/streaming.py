"""A random slope on rows streamed from Parquet, beside just reading those columns.

Each side runs in a process of its own, on one thread, so that the peak memory is the fit's alone.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import Timing, Workload

FORMULA = "math ~ homework + (homework | school)"
COLUMNS = ["math", "homework", "school"]
ROWS_IN_A_FILE = 5_000_000
MOST_BYTES = 2e9


def write_pupils(rows: int, schools: int, shuffled: bool) -> tempfile.TemporaryDirectory[str]:
    """The folder is deleted when the result is dropped."""
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    intercepts, slopes = rng.normal(size=(2, schools)) * [[2.0], [0.5]]
    for start in range(0, rows, ROWS_IN_A_FILE):
        place = np.arange(start, min(start + ROWS_IN_A_FILE, rows))
        school = rng.integers(schools, size=len(place)) if shuffled else place * schools // rows
        homework = rng.normal(size=len(place))
        math = 50 + intercepts[school] + (2 + slopes[school]) * homework + 5 * rng.normal(size=len(place))
        table = pa.table({"math": math, "homework": homework, "school": school})
        pq.write_table(table, Path(folder.name) / f"pupils-{start // ROWS_IN_A_FILE:03}.parquet")
    os.sync()  # or the writing would go on while the first side is timed
    return folder


def read(folder: Path) -> Callable[[], object]:
    """File by file with pyarrow, keeping nothing."""
    pq.read_table(min(folder.iterdir()), columns=[])
    return lambda: [pq.read_table(path, columns=COLUMNS).num_rows for path in sorted(folder.iterdir())]


def gather(folder: Path) -> Callable[[], object]:
    """Into one Arrow table."""
    pq.read_table(min(folder.iterdir()), columns=[])
    return lambda: pq.read_table(folder, columns=COLUMNS)


def load(folder: Path) -> Callable[[], object]:
    """Into one frame, as a fit in memory would have to begin."""
    pd.read_parquet(min(folder.iterdir()), columns=[])
    return lambda: pd.read_parquet(folder, columns=COLUMNS)


def fit(folder: Path) -> Callable[[], object]:
    import umgpy as umg

    with tempfile.TemporaryDirectory() as small:
        first = next(pq.ParquetFile(min(folder.iterdir())).iter_batches(100_000))
        pq.write_table(pa.table(first).set_column(2, "school", [np.arange(len(first)) % 50]), Path(small) / "a.parquet")
        umg.fit(FORMULA, small).tidy()
    return lambda: umg.fit(FORMULA, folder).tidy()


def peak_bytes() -> int:
    """On Linux, getrusage would count the parent's memory at the time of the fork."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def apart(side: str, folder: tempfile.TemporaryDirectory[str]) -> Timing:
    """The median of five new processes."""
    command = [sys.executable, __file__, side, folder.name]
    seconds, peak = sorted(json.loads(subprocess.check_output(command)) for _ in range(5))[2]
    return Timing(seconds, note=f"peak memory {peak / 1e9:.2f} GB, {'under' if peak < MOST_BYTES else 'OVER'} 2 GB")


def workload(rows: int, schools: int, shuffled: bool = False, target: float | None = None) -> Workload:
    name = f"streamed, {rows:,} rows, {schools:,} {'shuffled ' * shuffled}clusters, random slope"
    data = partial(write_pupils, rows, schools, shuffled)
    peers = {"the bare read": "read", "pyarrow.parquet.read_table": "gather", "pandas.read_parquet": "load"}
    runners = {peer: partial(apart, side) for peer, side in peers.items()}
    return Workload(name, data, partial(apart, "fit"), runners, target, against="the bare read")


WORKLOADS = [
    workload(100_000_000, 500_000, target=1 / 3),
    workload(100_000_000, 500_000, shuffled=True),
    workload(10_000_000, 50_000),
    workload(10_000_000, 50_000, shuffled=True),
]

if __name__ == "__main__":
    pa.set_cpu_count(1)
    work = {"read": read, "gather": gather, "load": load, "fit": fit}[sys.argv[1]](Path(sys.argv[2]))
    started = time.process_time()
    work()
    print(json.dumps([time.process_time() - started, peak_bytes()]))
