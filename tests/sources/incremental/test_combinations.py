"""Each kind of step, in each mode, with and without a resume: the right rows, or a refusal."""

from collections.abc import Callable
from dataclasses import dataclass

import dask
import dask.dataframe as dd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.sinks.folder.journal import Journal
from tests.databases.backends import rows_of
from tests.sources.incremental.jobs import files_in, job_on
from tests.support import from_table

COLUMNS = "id INTEGER PRIMARY KEY, stamp INTEGER, lines INTEGER"
ID, LINES = pc.field("id"), pc.field("lines")
ACTIVE = LINES > 0
PLAIN = pa.table({"id": [2, 99], "stamp": [1, 1], "lines": [7, 7]})


def explode(row):
    return [{**row, "line": line} for line in range(row["lines"])]


def renumber(row):
    return {**row, "id": row["id"] + 1}


def through_delayed(dataset):
    frames = [table.to_pandas() for table in dataset.to_delayed()]
    return etl.from_dask(dd.from_delayed(frames, meta=PLAIN[:0].to_pandas()))


def shards(read):
    halves = {"low": read(where="id <= 2"), "high": read(where="id > 2")}
    return etl.concat([half.with_columns(shard=f"'{name}'") for name, half in halves.items()])


@dataclass(frozen=True)
class Case:
    """`build` takes a function like `read_sql`. `append` and `merge` match a refusal, if any."""

    build: Callable
    key: str | tuple[str, ...] = "id"
    append: str | None = None
    merge: str | None = None
    resumable: bool = True


UNTRACED = "does not say which of its rows came from them"
CASES = {
    "no step": Case(lambda read: read()),
    "renamed key": Case(lambda read: read().select("lines", number=ID), "number"),
    "computed key": Case(lambda read: read().with_columns(id=ID + 100)),
    "filter": Case(lambda read: read().filter(ACTIVE)),
    "filter, renamed key": Case(lambda read: read().filter(ACTIVE).select(number=ID), "number"),
    "SQL": Case(lambda read: read().filter("lines > 0").select(n="id", m="lines + 1"), "n"),
    "function drops": Case(lambda read: read().map_batches(lambda table: table.filter(ACTIVE))),
    "pandas drops": Case(lambda read: read().map_pandas(lambda frame: frame[frame.lines > 0])),
    "flat_map explodes": Case(lambda read: read().flat_map(explode), ("id", "line")),
    "flat_map renumbers": Case(lambda read: read().flat_map(renumber)),
    "flat_map spells the key": Case(
        lambda read: read().flat_map(lambda row: {**row, "id": f"no. {row['id']}"})
    ),
    "flat_map renumbers what a filter leaves": Case(
        lambda read: read().filter(ACTIVE).flat_map(renumber), merge=UNTRACED
    ),
    "key from a column that changes": Case(
        lambda read: read().with_columns(code=ID * 10 + LINES), "code", merge=UNTRACED
    ),
    "two halves": Case(lambda read: shards(read).filter(ACTIVE), ("shard", "id")),
    "two halves, function": Case(lambda read: shards(read).map_batches(lambda t: t.filter(ACTIVE))),
    "two filters": Case(
        lambda read: etl.concat([read().filter(LINES == 1), read().filter(LINES > 1)])
    ),
    "beside a plain dataset": Case(
        lambda read: etl.concat([from_table(PLAIN), read()]), append="plain one's rows again"
    ),
    "map_groups": Case(
        lambda read: read().groupby("id").map_groups(lambda group: group),
        merge="Leave out incremental=",
        resumable=False,
    ),
    "agg": Case(
        lambda read: read().groupby("id").agg(total=("lines", "sum")),
        merge="Leave out incremental=",
        resumable=False,
    ),
    "to_dask": Case(
        lambda read: etl.from_dask(read().to_dask().query("lines > 0")),
        append="went through to_dask",
        merge="went through to_dask",
        resumable=False,
    ),
    "to_delayed": Case(
        lambda read: through_delayed(read()),
        append="went through to_dask",
        merge="went through to_dask",
        resumable=False,
    ),
}

RUNS = [
    ("append", "append", False),
    ("append", "append", True),
    ("merge", "merge", False),
    ("merge", "merge", True),
    ("overwrite", "merge", False),
]
"""The mode of the first night, that of the later ones, and whether each is cut off and resumed."""


class CutOffError(Exception):
    pass


def cut_off(run):
    """Run a job until one task has saved its receipt."""
    add = Journal.add

    def add_and_fail(*arguments):
        add(*arguments)
        raise CutOffError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Journal, "add", add_and_fail)
        with pytest.raises(CutOffError):
            run()


def rows(dataset):
    return sorted(rows_of(dataset.to_arrow()))


def expected(job, case, mode):
    """The rows of one plain read, less those that lose a merge to the table's own."""
    everything = rows(case.build(lambda **options: job.db.read(job.table, **options)))
    return [row for row in everything if mode != "merge" or row != (2, 1, 7)]


@pytest.mark.parametrize(
    ("name", "first", "mode", "resume"),
    [
        (name, first, mode, resume)
        for name, case in CASES.items()
        for first, mode, resume in RUNS
        if case.resumable or not resume
    ],
)
def test_after_each_night_the_output_is_that_of_one_plain_read(
    sqlite, tmp_path, name, first, mode, resume
):
    job = job_on(sqlite, tmp_path, COLUMNS, [(1, 10, 1), (2, 20, 3), (3, 30, 0), (4, 40, 2)])
    case, refusal = CASES[name], getattr(CASES[name], mode)

    def write(mode, **options):
        dataset = case.build(lambda **more: job.read(rows_per_split=2, **more))
        key = case.key if mode == "merge" else None
        with dask.config.set(scheduler="sync"):
            return dataset.write_parquet(job.out, mode=mode, key=key, **options)

    def night(mode):
        if resume:
            cut_off(lambda: write(mode))
        assert write(mode, resume=resume).counters["RESUMED_TASKS"] == resume
        assert rows(etl.read_parquet(job.out)) == expected(job, case, mode)

    def refused():
        before = files_in(job.out)
        with pytest.raises(etl.EtlError, match=refusal):
            write(mode, resume=resume)
        assert files_in(job.out) == before

    if refusal and refusal != UNTRACED:
        if first == "overwrite":
            night(first)
        refused()
        return
    night(first)
    job.insert((0, 15, 2), (5, 50, 1), (6, 60, 0), (7, None, 1))
    if first == mode:
        night(mode)
    if mode == "merge":
        job.update("lines = 0, stamp = 70", "id = 1")
        job.update("lines = 1", "id IN (2, 3)")
        job.update("lines = 3, stamp = 5", "id = 4")
        if refusal:
            refused()
            night("overwrite")
        else:
            night(mode)
            job.update("lines = 0", "id = 4")
    write(mode)
    assert rows(etl.read_parquet(job.out)) == expected(job, case, mode)
    etl.verify(job.out)
