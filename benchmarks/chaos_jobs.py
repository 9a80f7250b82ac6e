"""The jobs that `chaos` breaks. Each writes numbers, so that a lost or doubled row shows."""

import io
import os
import random
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

import etl
from etl.sinks.folder.contents import UNREPORTED
from etl.storage import resolve
from etl.storage.staging import explain_missing
from tests.services.daemon import DaemonServer
from tests.support import content, from_table, listing, put

ROWS = 60_000
SPLITS = 12
NEW = list(range(ROWS))
OLD = [-3, -2, -1]
RIVAL = [-6, -5, -4]
NEXT = [-7]

_ANY = ("table", "file", "groupby", "join")
MODES = {
    "error": _ANY,
    "overwrite": _ANY,
    "append": _ANY,
    "overlap": _ANY,  # an append, with another beside it
    "evolve": _ANY,  # an append with a further column
    "backfill": _ANY,
    "arrivals": ("file",),  # an incremental append
    "compact": ("file",),
    "mirror": ("table",),
    "sync": ("table",),
}
"""The kinds of source for each way to write."""

_SECOND_NIGHT = [
    "DELETE FROM changing WHERE n < 0",
    "UPDATE changing SET v = 1 WHERE mod(n, 1000) = 0",
    f"INSERT INTO changing SELECT n, 0 FROM generate_series({ROWS // 3}, {ROWS - 1}) n",
]


def make_sources(database: sa.Connection, folder: str) -> None:
    database.exec_driver_sql("CREATE TABLE chaos (n bigint PRIMARY KEY)")
    database.exec_driver_sql(f"INSERT INTO chaos SELECT generate_series(0, {ROWS - 1})")
    database.exec_driver_sql("CREATE TABLE changing (n bigint PRIMARY KEY, v int)")
    put(f"{folder}/in/new.txt", "".join(f"{n}\n" for n in NEW).encode())
    put(f"{folder}/in/old.txt", "".join(f"{n}\n" for n in OLD).encode())


@dataclass(frozen=True)
class Job:
    """One write. `folder` holds the sources' files, and the job's output under `name`."""

    kind: str
    mode: str
    url: str
    folder: str
    name: str
    single_file: bool = False
    variant: str = ""
    synced: str = "changing"
    """Which table of a sync is meant."""

    modes: ClassVar = MODES
    variants: ClassVar[tuple[str, ...]] = ()
    is_relayed: ClassVar = False
    """Whether it calls its target through the relay."""

    @staticmethod
    def servers(folder: Path) -> list[DaemonServer]:
        """List the servers that it needs besides PostgreSQL and HDFS, in the order of starting."""
        return []

    def varied(self, chance: random.Random) -> Self:
        return replace(self, variant=chance.choice(self.variants)) if self.variants else self

    @property
    def home(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def out(self) -> str:
        return f"{self.home}/{self.synced}" if self.mode == "sync" else self.home

    @property
    def timed_as(self) -> tuple[str, ...]:
        """What it shares with the jobs that take about as long."""
        return (self.kind,) if self.is_relayed else (self.kind, self.mode)

    @property
    def adds_again(self) -> bool:
        """Whether running it after it has ended would double its rows, or be refused."""
        return self.mode in ("error", "append", "overlap", "evolve")

    @property
    def before(self) -> list[int] | None:
        if self.mode in ("mirror", "sync"):
            return OLD + NEW[: ROWS // 3]
        return {"error": None, "compact": NEW, "backfill": [-9, *OLD]}.get(self.mode, OLD)

    @property
    def after(self) -> list[int]:
        keeps_old = self.mode in ("append", "overlap", "evolve", "backfill", "arrivals", "merge")
        return OLD * keeps_old + NEW

    def prepare(self, database: sa.Connection) -> None:
        """Make the output as it is `before` the job, and then change the source."""
        if self.mode in ("overwrite", "append"):
            self.put_old()
        elif self.mode in ("overlap", "evolve", "merge"):
            self.put(from_table(pa.table({"n": OLD})), resume=False)
        elif self.mode == "backfill":
            stale = pa.table({"n": [-9, *OLD], "p": [0, 9, 9, 9]})
            self.put(from_table(stale), resume=False, partition_by="p")
        elif self.mode == "arrivals":
            self.put(self._numbers("old.txt", incremental=True), resume=False, mode="append")
        elif self.mode == "compact":
            self._numbers("new.txt").write_text(self.out)
        elif self.mode in ("mirror", "sync"):
            database.exec_driver_sql("TRUNCATE changing")
            series = f"generate_series({OLD[0]}, {ROWS // 3 - 1}) n"
            database.exec_driver_sql(f"INSERT INTO changing SELECT n, 0 FROM {series}")
            self._write(resume=False)
            for statement in _SECOND_NIGHT:
                database.exec_driver_sql(statement)

    def put_old(self) -> None:
        """Make an output as another tool would have."""
        put(self.out if self.single_file else f"{self.out}/part-m-00000", b"-3\n-2\n-1\n")

    def run(self, scheduler: str, resume: bool) -> None:
        """Be the client. It runs in a process of its own, so that it can be killed."""
        if not resume:
            sys.stderr = open(os.devnull, "w")  # noqa: SIM115 (a first run is meant to fail)
        with etl.connect(scheduler):
            self._write(resume)

    def run_rival(self, scheduler: str, resume: bool) -> None:
        """Be the other append. It is never struck itself, and must succeed."""
        rows = from_table(pa.table({"n": RIVAL})).map_batches(_slowly)
        self.put(rows, resume, mode="append")

    def put(self, rows: etl.Dataset, resume: bool, **options) -> None:
        write = rows.write_parquet if self.mode == "sync" else rows.write_text
        write(self.out, resume=resume, **options)

    def visible(self) -> list[int] | None:
        return visible(self.out)

    def is_set_aside(self) -> bool:
        """Whether a missing output is only out of its place, as a reader would be told."""
        return bool(explain_missing(*resolve(self.out)))

    def is_unreported(self) -> bool:
        """Whether a client died after its commit and before its end, as a resume must see."""
        return not self.single_file and any(n.startswith(UNREPORTED) for n in listing(self.out))

    def faults_at_the_end(self) -> dict[str, int]:
        parts = () if self.single_file or not self.visible() else etl.verify(self.out).files
        return {"WRONG: not compacted": self.mode == "compact" and len(parts) > 1}

    def run_next_job(self) -> dict[str, int]:
        """Append a row. That has to clear whatever a dead job left, and to harm nothing else."""
        row = {"n": NEXT}
        if self.mode in ("evolve", "backfill"):
            row["p"] = [0]
        elif self.mode in ("mirror", "sync"):
            row["v"] = pa.array([0], pa.int32())
        options = {"partition_by": "p"} if self.mode == "backfill" else {}
        before = self.visible() or []
        self.put(from_table(pa.table(row)), resume=False, mode="append", **options)
        return {"WRONG: spoilt by the next job": self.visible() != sorted(before + NEXT)}

    def _sync_target(self) -> str:
        return f'target = "{self.home}/{{table}}"'

    def _write(self, resume: bool) -> None:
        if self.mode == "compact":
            etl.compact(self.out)
        elif self.mode == "sync":
            with tempfile.TemporaryDirectory() as scratch:
                settings = f'source = "{self.url}"\n{self._sync_target()}'
                (file := Path(scratch, "sync.toml")).write_text(settings)
                etl.sync(file, resume=resume)
        else:
            self.put(self._rows(), resume, **self._options())

    def _options(self) -> dict:
        return {
            "overlap": {"mode": "append"},
            "arrivals": {"mode": "append"},
            "evolve": {"mode": "append", "schema_change": "evolve"},
            "backfill": {"mode": "overwrite_partitions", "partition_by": "p"},
            "merge": {"mode": "merge", "key": "n"},
            "mirror": {"mode": "merge", "key": "n", "deletes": "remove"},
        }.get(self.mode, {"mode": self.mode, "single_file": self.single_file})

    def _rows(self) -> etl.Dataset:
        if self.mode == "mirror":
            rows = etl.read_sql(self.url, "changing", incremental=True, splits=SPLITS)
        elif self.mode == "arrivals":
            rows = self._numbers("*.txt", incremental=True)
        elif self.kind in ("table", "join"):
            rows = etl.read_sql(self.url, "chaos", splits=SPLITS)
        else:
            rows = self._numbers("new.txt")
        rows = rows.map_batches(_slowly)
        if self.kind == "groupby":
            rows = rows.groupby("n", partitions=3).agg(size=("n", "size"))
            rows = rows.select(n=pc.field("n") * pc.field("size"))  # a doubled row would show
        if self.kind == "join":  # A row that one side lost would come out as -1.
            other = self._numbers("new.txt").select(m="n")
            rows = rows.join(other, left_on="n", right_on="m", how="full").sort("m")
            rows = rows.select(n="if(n = m, n, -1)")
        if self.mode in ("evolve", "backfill"):
            rows = rows.with_columns(p=pc.bit_wise_and(pc.field("n"), pc.scalar(1)))
        return rows

    def _numbers(self, name: str, **options) -> etl.Dataset:
        text = etl.read_text(f"{self.folder}/in/{name}", split_size=ROWS * 6 // SPLITS, **options)
        return text.select(n=pc.field("line").cast(pa.int64()))


def _slowly(table: pa.Table) -> pa.Table:
    time.sleep(0.05)
    return table


def visible(url: str) -> list[int] | None:
    """Read an output as Spark would, heeding neither `_SUCCESS` nor the manifest."""
    store, path = resolve(url)
    if store.stat(path) is None:
        return None
    rows = _rows_in(url)
    assert len({len(row) for row in rows}) < 2, f"the parts of {url} differ in their columns"
    return sorted(int(row[0]) for row in rows)


def _rows_in(url: str) -> list[tuple]:
    store, path = resolve(url)
    if store.stat(path).is_dir:
        names = (each.name for each in store.listdir(path) if each.name[0] not in "._")
        return [row for name in names for row in _rows_in(f"{url}/{name}")]
    if url.endswith(".parquet"):
        columns = pq.read_table(io.BytesIO(content(url))).to_pydict().values()
        return list(zip(*columns, strict=True))
    return [tuple(line.split(b"\t")) for line in content(url).splitlines()]
