"""Run jobs while breaking what they run on, resume them, and compare each output with its source.

The script starts a PostgreSQL, an HDFS and a Dask cluster of its own, on loopback, and harms
nothing else. The seed fixes each job, its fault and the fault's delay.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

import etl
from etl.storage import resolve
from etl.storage.staging import explain_missing, staging_root
from tests.services.dask_processes import DaskProcesses
from tests.services.hdfs import DATANODE_HOSTS, Hdfs
from tests.services.postgres import Postgres
from tests.support import numbers_in, put

ROWS = 60_000
SPLITS = 12
OLD = [-3, -2, -1]
FAULTS = ("worker", "client", "ctrl-c", "connections", "datanode")
MOST_RUNS = 5


@dataclass(frozen=True)
class Job:
    kind: str  # "table", "file" or "groupby"
    source: str
    out: str
    mode: str
    single_file: bool

    def run(self, scheduler: str, resume: bool) -> None:
        """Be the client. It runs in a process of its own, so that it can be killed."""
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (its failures are the point)
        if self.kind == "table":
            rows = etl.read_sql(self.source, "chaos", columns=["n"], splits=SPLITS)
        else:
            text = etl.read_text(self.source, split_size=ROWS * 6 // SPLITS)
            rows = text.select(n=pc.field("line").cast(pa.int64()))
        rows = rows.map_batches(lambda table: time.sleep(0.05) or table)
        if self.kind == "groupby":
            rows = rows.groupby("n", partitions=3).agg(size=("n", "size"))
            rows = rows.select(n=pc.field("n") * pc.field("size"))  # a doubled row would show
        with etl.connect(scheduler):
            rows.write_text(self.out, mode=self.mode, single_file=self.single_file, resume=resume)


@dataclass
class Rig:
    """The servers, and the ways to hurt them."""

    database: sa.Connection
    hdfs: Hdfs
    dask: DaskProcesses
    clients: multiprocessing.context.BaseContext

    def start(self, job: Job, resume: bool) -> multiprocessing.Process:
        client = self.clients.Process(target=job.run, args=(self.dask.address, resume))
        client.start()
        return client

    def hurt(self, fault: str, client: multiprocessing.Process, pick: int) -> None:
        if fault == "worker":
            self.dask.kill_worker(sorted(self.dask.workers)[pick % len(self.dask.workers)])
            self.dask.add_worker(threads=2, wait=False)
        elif fault == "datanode":
            self.hdfs.kill_datanode(DATANODE_HOSTS[pick % len(DATANODE_HOSTS)])
        elif fault == "connections":
            self.database.exec_driver_sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(client.pid, signal.SIGKILL if fault == "client" else signal.SIGINT)

    def heal(self, fault: str) -> None:
        if fault == "datanode":
            self.hdfs.start()
        self.dask.wait_for_workers()


def visible(out: str) -> list[int] | None:
    numbers = numbers_in(out)
    return numbers and sorted(numbers)


def trial(rig: Rig, job: Job, fault: str, delay: float, pick: int) -> Counter[str]:
    """Run one job through one fault to its end, and count what happened."""
    tally = Counter({"jobs": 1})
    before = None if job.mode == "error" else OLD
    after = OLD * (job.mode == "append") + list(range(ROWS))
    if before:
        put(job.out if job.single_file else f"{job.out}/part-m-00000", b"-3\n-2\n-1\n")
    store, path = resolve(job.out)

    for run in range(MOST_RUNS):
        client = rig.start(job, resume=run > 0)
        if run == 0:
            client.join(delay)
            if client.is_alive():
                tally[f"hit by: {fault}"] += 1
                rig.hurt(fault, client, pick)
        client.join(120)
        if client.is_alive():
            client.kill()
            tally["WRONG: hung"] += 1
        found = visible(job.out)
        set_aside = found is None and explain_missing(store, path)
        if found != after and (client.exitcode == 0 or not (found == before or set_aside)):
            tally["WRONG: partial output"] += 1
        # A client can die after its commit. Only a staging folder then leaves work to resume.
        unfinished = store.stat(staging_root(path)) and job.mode == "append"
        if client.exitcode == 0 or (found == after and not unfinished):
            break
        tally["runs that failed and were resumed"] += 1

    rows, wanted = Counter(visible(job.out) or ()), Counter(after)
    tally["WRONG: rows lost"] += (wanted - rows).total()
    tally["WRONG: rows doubled"] += (rows - wanted).total()
    if not job.single_file and rows:
        etl.verify(job.out)
    rig.heal(fault)
    return tally


def run(rig: Rig, url: str, jobs: int, seed: int) -> Counter[str]:
    rig.database.exec_driver_sql("CREATE TABLE chaos (n bigint PRIMARY KEY)")
    rig.database.exec_driver_sql(f"INSERT INTO chaos SELECT generate_series(0, {ROWS - 1})")
    text = f"{rig.hdfs.url}/chaos/in.txt"
    put(text, "".join(f"{n}\n" for n in range(ROWS)).encode())
    sources = {"table": url, "file": text, "groupby": text}

    seconds = {}
    for number, kind in enumerate([*sources] * 2):  # the second time, the workers are warm
        client = rig.start(Job(kind, sources[kind], f"{text}.{number}", "error", False), False)
        started = time.monotonic()
        client.join()
        seconds[kind] = time.monotonic() - started

    chance = random.Random(seed)
    tally = Counter({f"WRONG: {what}": 0 for what in ("partial output", "hung")})
    for number in range(jobs):
        fault = FAULTS[number % len(FAULTS)]
        kind = "table" if fault == "connections" else chance.choice([*sources])
        mode = chance.choice(["error", "overwrite", "append"])
        single_file = mode != "append" and chance.random() < 0.25
        job = Job(kind, sources[kind], f"{rig.hdfs.url}/chaos/{number}", mode, single_file)
        delay, pick = chance.random() * seconds[kind], chance.randrange(6)
        outcome = trial(rig, job, fault, delay, pick)
        while not outcome[f"hit by: {fault}"]:  # the job was over first, so strike it sooner
            tally.update({name: n for name, n in outcome.items() if name.startswith("WRONG")})
            job, delay = replace(job, out=f"{job.out}-again"), delay * 0.7
            outcome = trial(rig, job, fault, delay, pick)
        print(f"{number:3} {kind:8}{mode:10}{fault:12}{dict(+outcome)}", flush=True)
        tally.update(outcome)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    clients = multiprocessing.get_context("forkserver")
    clients.set_forkserver_preload(
        ["etl.dataset.readers.sql", "etl.engine.run.cluster", "__main__"]
    )

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="etl-chaos-")))
        folder.chmod(0o755)  # as root, PostgreSQL runs as another user
        postgres = Postgres(folder / "postgres")
        stack.callback(postgres.stop)
        postgres.start()
        url = postgres.environment()["ETL_POSTGRES_URL"]
        engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        database = stack.enter_context(engine.connect())
        hdfs = stack.enter_context(Hdfs(folder / "hdfs"))
        os.environ.update(hdfs.environment())
        dask = stack.enter_context(DaskProcesses(folder / "dask"))
        for _ in range(2):
            dask.add_worker(threads=2)
        tally = run(Rig(database, hdfs, dask, clients), url, options.jobs, options.seed)

    print("", *(f"{count:6} {name}" for name, count in sorted(tally.items())), sep="\n")
    return int(any(count for name, count in tally.items() if name.startswith("WRONG")))


if __name__ == "__main__":
    sys.exit(main())
