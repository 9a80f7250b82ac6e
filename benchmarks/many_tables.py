"""Compare a sync of 200 small tables with a sync of one. The target is at most 10 times as long.

Each is timed as a whole process and inside this one, on a first night and on one with no change.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import sqlalchemy as sa

import etl
from etl.storage import resolve_writable

TARGET = 10
ROWS = 100


@contextlib.contextmanager
def small_tables(url: str, count: int) -> Iterator[list[str]]:
    prefix = f"small_{uuid.uuid4().hex[:8]}"
    names = [f"{prefix}_{number}" for number in range(count)]
    values = ", ".join(f"({n}, 'name {n}', {n}.25)" for n in range(ROWS))
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    try:
        with engine.begin() as connection:
            for name in names:
                columns = "id INTEGER PRIMARY KEY, name VARCHAR(40), price DECIMAL(12, 2)"
                connection.exec_driver_sql(f"CREATE TABLE {name} ({columns})")
                connection.exec_driver_sql(f"INSERT INTO {name} VALUES {values}")
        yield names
    finally:
        with engine.begin() as connection:
            for name in names:
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")


def cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def as_process(file: Path) -> None:
    subprocess.run([sys.executable, "-m", "etl", "sync", file], check=True, capture_output=True)


def measure(
    url: str, names: list[str], file: Path, lake: str, run: Callable[[Path], object]
) -> dict[str, tuple[float, float]]:
    """Return the seconds of each night: by the clock, and of CPU time outside the servers."""
    file.write_text(f"source = '{url}'\ntarget = '{lake}/{{table}}'\ninclude = {names!r}")
    store, path = resolve_writable(lake)
    seconds = {}
    try:
        for night in ("first night", "no change"):
            started, busy = time.perf_counter(), cpu_seconds()
            run(file)
            seconds[night] = time.perf_counter() - started, cpu_seconds() - busy
        assert all(etl.verify(f"{lake}/{name}").rows == ROWS for name in names)
    finally:
        store.delete(path)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.many_tables", description=__doc__)
    parser.add_argument("--url", help="a database in which to make the tables (default: SQLite)")
    parser.add_argument("--out", help="a folder to write in, such as an hdfs:// URL")
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="etl-tables-"))
    url = options.url or f"sqlite:///{folder}/shop.db"
    lake = f"{options.out or folder}/lake-{uuid.uuid4().hex[:8]}"
    times = defaultdict(list)
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        names = stack.enter_context(small_tables(url, options.tables))
        measure(url, names[:1], folder / "shop.toml", lake, etl.sync)  # This loads the modules.
        for _ in range(options.runs):
            for how, run in (("whole process", as_process), ("in process", etl.sync)):
                for some in (names[:1], names):
                    for night, took in measure(url, some, folder / "shop.toml", lake, run).items():
                        times[how, night, len(some)].append(took)
    for how, night in dict.fromkeys(key[:2] for key in times):
        print(f"{how}, {night}")
        for i, kind in enumerate(("clock", "CPU")):
            one, all_ = (
                statistics.median(t[i] for t in times[how, night, n]) for n in (1, len(names))
            )
            each, ratio = 1000 * (all_ - one) / (len(names) - 1), all_ / one
            line = (
                f"{kind:>7}: {one:.2f} s and {all_:.2f} s, {ratio:.1f} times, {each:.0f} ms a table"
            )
            is_target = (how, kind) == ("whole process", "clock")
            print(line + (f": {'met' if ratio <= TARGET else 'missed'}" if is_target else ""))


if __name__ == "__main__":
    main()
