"""Time every reader, verb, sink and mode beside its peers, and sort the jobs by ratio."""

import argparse
import json
import logging
import os
import random
import sys
from contextlib import ExitStack

from benchmarks import data, report
from benchmarks.breadth import published, ranking
from benchmarks.breadth.inputs import Inputs
from benchmarks.breadth.jobs import JOBS, LEVEL
from benchmarks.breadth.race import OURS, race
from tests.services import servers

SERVERS = {
    name: servers.SERVERS[name] for name in ("postgres", "mariadb", "mysql8", "hdfs", "metastore")
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.breadth", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="WORD", help="only the jobs whose names hold one of these")
    add("--seed", type=int, help="default: a new one, or to publish some jobs, that of the rest")
    add("--sizes", type=float, nargs="+", default=[1, 1000], metavar="MB", help="as CSV")
    add("--runs", type=int, default=3, help="how many runs each median is of")
    add("--cluster", action="store_true", help="also run the largest file jobs on two workers")
    add("--publish", action="store_true", help="put the figures in docs/benchmarks.md")
    options = parser.parse_args()
    if unknown := [word for word in options.jobs if not any(word in name for name in JOBS)]:
        parser.error(f"no job's name holds {unknown[0]!r}; they are: {'; '.join(JOBS)}")
    if options.publish and options.jobs:
        seed = published.seed(report.PAGE.read_text())
        if options.seed not in (None, seed):
            parser.error(f"the other jobs' figures are of seed {seed}; leave out --seed")
        options.seed = seed
    if options.seed is None:
        options.seed = random.randrange(10**4)
    return options


def start_cluster(stack: ExitStack) -> str:
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, silence_logs=logging.ERROR, **loopback
    )
    return stack.enter_context(cluster).scheduler_address


def measure(options: argparse.Namespace, size: int, scheduler: str | None) -> dict[str, dict]:
    races = {}
    for name, job in JOBS.items():
        if any(word in name for word in options.jobs or [name]):
            print(f"\n{name}, seed {options.seed}, {size / 1e6:g} MB", flush=True)
            inputs = Inputs(options.seed, int(size * job.share))
            try:
                cluster = scheduler if job.target == LEVEL else None
                races[name] = race(job, inputs, options.runs, cluster)
            except data.MissingError as error:
                print(f"Skipped: {error}.")
    return races


def main() -> int:
    options = parse()
    results = {"seed": options.seed, "runs": options.runs, "machine": report.machine(), "sizes": {}}
    with ExitStack() as stack:
        started = stack.enter_context(servers.borrowed(list(SERVERS.values())))
        os.environ.update(started | os.environ)
        for size in sorted(options.sizes):
            is_largest = size == max(options.sizes)
            scheduler = start_cluster(stack) if options.cluster and is_largest else None
            results["sizes"][int(size * 1e6)] = measure(options, int(size * 1e6), scheduler)
    (data.DATA / f"breadth-{options.seed}.json").write_text(json.dumps(results))
    print(f"\n{ranking.figures(results)}")
    if options.publish:
        figures = ranking.figures(results)
        if options.jobs:
            figures = published.merged(published.section(report.PAGE.read_text()), figures)
        report.publish("breadth", figures)
    races = [each for races in results["sizes"].values() for each in races.values()]
    return any("failed" in each.get(name, ()) for each in races for name in OURS)


if __name__ == "__main__":
    sys.exit(main())
