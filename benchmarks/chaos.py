"""Run jobs while breaking what they run on, resume them, and compare each output with its source.

The script starts a PostgreSQL, an HDFS, a Dask cluster and the target's servers, all its own and
on loopback, and harms nothing else. The seed fixes each job, its fault and the fault's moment.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import sqlalchemy as sa

from benchmarks.chaos_catalogs import HiveJob, IcebergJob
from benchmarks.chaos_jobs import NEW, RIVAL, Job, make_sources
from benchmarks.chaos_s3 import S3Job
from benchmarks.chaos_tables import TableJob
from tests.services.dask_processes import DaskProcesses
from tests.services.hdfs import DATANODE_HOSTS, Hdfs
from tests.services.postgres import Postgres
from tests.services.relay import Relay

FAULTS = ("worker", "client", "ctrl-c", "connections", "datanode")
# These strike when S3 or a catalog has done a call, and the caller does not know yet. A fault
# after a random delay would seldom fall between two steps of a commit.
CALL_FAULTS = ("lost reply", "client in a call")
TARGETS = {"hdfs": Job, "tables": TableJob, "hive": HiveJob, "iceberg": IcebergJob, "s3": S3Job}
RELAYED = ("AWS_ENDPOINT_URL", "ETL_METASTORE_URL", "ETL_ICEBERG_REST_URL")
MOST_RUNS = 5
# For minutes, a NameNode reserves a whole block for each write that was cut off.
SMALL_BLOCKS = (("dfs.blocksize", 1 << 20),)


@dataclass
class Rig:
    """The servers, and the ways to hurt them."""

    database: sa.Connection
    hdfs: Hdfs
    dask: DaskProcesses
    clients: multiprocessing.context.BaseContext
    relay: Relay
    seconds: dict[tuple[str, ...], float] = field(default_factory=dict)
    """How long each sort of job takes unharmed."""
    calls: int = 0
    """How many calls the last job's first run made through the relay."""

    def start(self, run: Callable[[str, bool], None], resume: bool) -> multiprocessing.Process:
        client = self.clients.Process(target=run, args=(self.dask.address, resume))
        client.start()
        return client

    @contextlib.contextmanager
    def watching_calls(self, strike: Callable[[int], None]) -> Iterator[None]:
        numbers = itertools.count()
        self.relay.on_reply = lambda request: strike(next(numbers))
        yield
        self.relay.on_reply = lambda request: None
        self.calls = next(numbers)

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
        elif fault == "lost reply":
            raise ConnectionError
        else:
            with contextlib.suppress(ProcessLookupError):
                os.kill(client.pid, signal.SIGINT if fault == "ctrl-c" else signal.SIGKILL)

    def heal(self, fault: str | None) -> None:
        if fault == "datanode":
            self.hdfs.start()
        self.dask.wait_for_workers()


def trial(rig: Rig, job: Job, fault: str | None, delay: float, pick: int) -> Counter[str]:
    """Run one job through one fault to its end, and count what happened.

    The delay is in seconds, or for one of the `CALL_FAULTS` in calls.
    """
    tally = Counter({"jobs": 1})
    job.prepare(rig.database)
    rivals = RIVAL * (job.mode == "overlap")
    before, after = job.before and rivals + job.before, rivals + job.after

    def strike() -> None:
        tally[f"hit by: {fault}"] += 1
        rig.hurt(fault, client, pick)

    def strike_call(number: int) -> None:
        if fault in CALL_FAULTS and number == int(delay):
            strike()

    for run in range(MOST_RUNS):
        with contextlib.nullcontext() if run else rig.watching_calls(strike_call):
            clients = [client := rig.start(job.run, resume=run > 0)]
            clients += [rig.start(job.run_rival, resume=False)] if rivals and not run else []
            started = time.monotonic()
            if fault in FAULTS and not run:
                client.join(delay)
                if client.is_alive():
                    strike()
            for each in clients:
                each.join(120)
                if each.is_alive():
                    each.kill()
                    tally["WRONG: hung"] += 1
        rig.seconds.setdefault(job.timed_as, time.monotonic() - started)
        tally["WRONG: the other append failed"] += any(each.exitcode for each in clients[1:])
        found = job.visible()
        set_aside = found is None and job.is_set_aside()
        if found != after and (client.exitcode == 0 or not (found == before or set_aside)):
            tally["WRONG: partial output"] += 1
        if client.exitcode == 0 or (found == after and job.adds_again and not job.is_unreported()):
            break
        tally["runs that failed and were resumed"] += 1
    else:
        tally["WRONG: never finished"] += 1

    rows, wanted = Counter(job.visible() or ()), Counter(after)
    if job.mode == "sync":  # Its other table.
        rows.update(replace(job, synced="chaos").visible() or ())
        wanted.update(NEW)
    tally["WRONG: rows lost"] += (wanted - rows).total()
    tally["WRONG: rows doubled"] += (rows - wanted).total()
    tally.update(job.faults_at_the_end())
    rig.heal(fault)
    return tally


def run(rig: Rig, url: str, options: argparse.Namespace) -> Counter[str]:
    jobs, seed, only = options.jobs, options.seed, options.only
    make_job = TARGETS[options.to]
    modes, faults = make_job.modes, options.faults or FAULTS + CALL_FAULTS * make_job.is_relayed
    folder, chance, tally = f"{rig.hdfs.url}/chaos", random.Random(seed), Counter[str]()
    make_sources(rig.database, folder)
    trial(rig, Job("groupby", "error", url, folder, "warm-up"), None, 0, 0)
    rig.seconds.clear()

    def note_faults(outcome: Counter[str]) -> None:
        wrong = {name: n for name, n in outcome.items() if name.startswith("WRONG")}
        if any(wrong.values()):
            print("In a run that no fault hit:", wrong, flush=True)
        tally.update(wrong)

    for number in range(jobs):
        fault = faults[number % len(faults)]
        pairs = [(kind, mode) for mode, kinds in modes.items() for kind in kinds]
        pairs = [pair for pair in pairs if only in (None, pair[0])]
        if fault in CALL_FAULTS or (fault == "connections" and make_job is TableJob):
            # It could strike the other append.
            pairs = [pair for pair in pairs if pair[1] != "overlap"]
        elif fault == "connections":
            pairs = [pair for pair in pairs if pair[0] in ("table", "join")]
        kind, mode = chance.choices(pairs, [1 / len(modes[mode]) for _, mode in pairs])[0]
        single_file = mode in ("error", "overwrite") and chance.random() < 0.25
        job = make_job(kind, mode, url, folder, str(number), single_file).varied(chance)
        if job.timed_as not in rig.seconds or fault in CALL_FAULTS:
            note_faults(trial(rig, replace(job, name=f"{number}-timed"), None, 0, 0))
        share, pick = chance.random(), chance.randrange(6)
        # The root favours the later calls, which are those of the commit.
        delay = (
            share**0.5 * rig.calls if fault in CALL_FAULTS else share * rig.seconds[job.timed_as]
        )
        outcome = trial(rig, job, fault, delay, pick)
        while not outcome[f"hit by: {fault}"]:  # the job was over first, so strike it sooner
            note_faults(outcome)
            job, delay = replace(job, name=f"{job.name}-again"), delay * 0.7
            outcome = trial(rig, job, fault, delay, pick)
        print(f"{number:3} {kind:8}{mode:10}{job.variant:20}{fault:18}{dict(+outcome)}", flush=True)
        tally.update({**outcome, f"mode: {mode}": 1})
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["table", "join"], help="one kind of job")
    parser.add_argument("--to", choices=TARGETS, default="hdfs", help="tables are PostgreSQL's")
    parser.add_argument("--faults", nargs="+", choices=FAULTS + CALL_FAULTS, help="only these")
    options = parser.parse_args()
    if set(options.faults or ()) & set(CALL_FAULTS) and not TARGETS[options.to].is_relayed:
        parser.error(f"--to {options.to} has only these faults: {', '.join(FAULTS)}")
    # A shell's background job ignores Ctrl-C, and so would the clients.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    clients = multiprocessing.get_context("forkserver")
    clients.set_forkserver_preload(
        ["etl.dataset.readers.sql", "etl.engine.run.cluster", "etl.sync.run", "__main__"]
        + ["etl.sinks.iceberg.sink"] * (options.to == "iceberg")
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
        hdfs = stack.enter_context(Hdfs(folder / "hdfs", SMALL_BLOCKS))
        os.environ.update(hdfs.environment())
        relay = stack.enter_context(Relay())
        for server in TARGETS[options.to].servers(folder):
            stack.callback(server.stop)
            server.start()
            for name, value in server.environment().items():
                os.environ[name] = relay.to(value) if name in RELAYED else value
        dask = stack.enter_context(DaskProcesses(folder / "dask"))
        for _ in range(2):
            dask.add_worker(threads=2)
        tally = run(Rig(database, hdfs, dask, clients, relay), url, options)

    print("", *(f"{count:6} {name}" for name, count in sorted(tally.items())), sep="\n")
    return int(any(count for name, count in tally.items() if name.startswith("WRONG")))


if __name__ == "__main__":
    sys.exit(main())
