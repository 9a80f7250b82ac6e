"""Measure what a job costs apart from its rows: planning, scheduling and commit, per split.

The input is one local file with a line to a split, so the tasks do next to nothing. On a cluster,
the command fails if the scheduler's CPU for a split misses its target.
"""

import argparse
import contextlib
import resource
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client

import etl
from tests.services.dask_processes import DaskProcesses

SCHEDULER = "scheduler's CPU, ms a split"
TARGET, AIM = 0.5, 0.25


def write(lines: etl.Dataset, out: str, splits: int) -> dict[str, float]:
    started = time.time()
    result = lines.write_text(out, mode="overwrite")
    assert result.rows == len(result.files) == splits
    first = min(task.start for task in result.tasks)
    last = max(task.stop for task in result.tasks)
    return {
        "planning and graph, s": first - started,
        "tasks, s": last - first,
        "commit, s": started + result.seconds - last,
    }


def count(lines: etl.Dataset, out: str, splits: int) -> dict[str, float]:
    assert lines.count() == splits
    return {}


def groupby(lines: etl.Dataset, out: str, splits: int) -> dict[str, float]:
    groups = lines.groupby("line").agg(n=("line", "count")).to_arrow()
    assert (len(groups), sum(groups["n"].to_pylist())) == (min(splits, 10), splits)
    return {}


JOBS = {job.__name__: job for job in (write, count, groupby)}


def measure(job: str, splits: int, folder: Path, out: str, client: Client | None) -> dict:
    (folder / "in.txt").write_text("".join(f"{i % 10:07d}\n" for i in range(splits)))
    lines = etl.read_text(folder / "in.txt", split_size=8)
    busy = client.run_on_scheduler(time.process_time) if client else 0.0
    started, own = time.time(), time.process_time()
    figures = JOBS[job](lines, out, splits) | {
        "whole job, s": time.time() - started,
        "client's CPU, s": time.process_time() - own,
        "client's peak MB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    if client:
        figures[SCHEDULER] = 1000 * (client.run_on_scheduler(time.process_time) - busy) / splits
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--splits", type=int, default=100_000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--cluster", action="store_true", help="on a scheduler and two workers")
    parser.add_argument("--out", help="where to write, such as an hdfs:// URL (default: local)")
    options = parser.parse_args()
    missed = []
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etl-overhead-")))
        client = None
        if options.cluster:
            dask = stack.enter_context(DaskProcesses(folder / "dask"))
            for _ in range(2):
                dask.add_worker()
            client = stack.enter_context(etl.connect(dask.address))
        out = options.out or str(folder / "out")
        for job in options.jobs:
            figures = measure(job, options.splits, folder, out, client)
            print(job)
            for name, value in figures.items():
                goal = f" (target {TARGET}, aim {AIM})" if name == SCHEDULER else ""
                print(f"{value:10.2f}  {name}{goal}", flush=True)
            if figures.get(SCHEDULER, 0) > TARGET:
                missed.append(job)
    if missed:
        sys.exit(f"The scheduler's CPU misses its target for: {', '.join(missed)}")


if __name__ == "__main__":
    main()
