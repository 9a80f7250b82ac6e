"""Measure what a job costs apart from its rows: planning, scheduling and commit, per split.

The input is one local file with a line to a split, so the tasks do next to nothing.
"""

import argparse
import contextlib
import resource
import tempfile
import time
from pathlib import Path

from distributed import Client

import etl
from tests.services.dask_processes import DaskProcesses


def measure(splits: int, folder: Path, out: str, client: Client | None) -> dict[str, float]:
    (folder / "in.txt").write_bytes(b"1234567\n" * splits)
    lines = etl.read_text(folder / "in.txt", split_size=8)
    busy = -client.run_on_scheduler(time.process_time) if client else 0.0
    started = time.time()
    result = lines.write_text(out, mode="overwrite")
    assert result.rows == len(result.files) == splits
    first = min(task.start for task in result.tasks)
    last = max(task.stop for task in result.tasks)
    figures = {
        "planning and graph, s": first - started,
        "tasks, s": last - first,
        "commit, s": started + result.seconds - last,
        "client's peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    if client:
        figures["scheduler's CPU, s"] = busy + client.run_on_scheduler(time.process_time)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--splits", type=int, default=100_000)
    parser.add_argument("--cluster", action="store_true", help="on a scheduler and two workers")
    parser.add_argument("--out", help="where to write, such as an hdfs:// URL (default: local)")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etl-overhead-")))
        client = None
        if options.cluster:
            dask = stack.enter_context(DaskProcesses(folder / "dask"))
            for _ in range(2):
                dask.add_worker()
            client = stack.enter_context(etl.connect(dask.address))
        figures = measure(options.splits, folder, options.out or str(folder / "out"), client)
    for name, value in figures.items():
        print(f"{value:10.1f}  {name}")


if __name__ == "__main__":
    main()
