"""Users' own sources, concat, and the ways to and from Dask."""

import datetime
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from dask.delayed import Delayed

import etl
from tests.support import Numbers, Tables, from_table


@dataclass(frozen=True)
class Calendar(etl.Source):
    """A new source, from public names alone: the days of a year, a month to a split."""

    year: int
    schema = pa.schema({"day": pa.date32(), "weekday": pa.string()})

    def plan(self):
        return range(1, 13)

    def read(self, month):
        first = datetime.date(self.year, month, 1)
        days = [first + datetime.timedelta(i) for i in range(31)]
        days = [day for day in days if day.month == month]
        yield pa.table({"day": days, "weekday": [str(day.isoweekday()) for day in days]})


@pytest.fixture(params=["threads", "client"])
def anywhere(request):
    if request.param == "client":
        request.getfixturevalue("client")


def test_a_new_source_gets_plans_groupby_and_writes(tmp_path, anywhere):
    days = etl.read(Calendar(2024))
    assert len(days.plan()) == len(days.to_delayed()) == 12
    days.groupby("weekday").agg(days=("day", "size")).write_text(tmp_path / "out")
    lines = (tmp_path / "out/part-r-00000").read_text().splitlines()
    assert lines == ["1\t53", "2\t53", *(f"{day}\t52" for day in range(3, 8))]


def test_a_source_that_breaks_its_schema_is_named():
    source = Tables([[pa.table({"n": [1]}), pa.table({"n": ["x"]})]])
    with pytest.raises(etl.EtlError, match=r'Tables does not fit its schema\. Column "n"'):
        etl.read(source).count()


def test_head_reads_only_what_it_needs(tmp_path):
    source = Numbers(100, control=tmp_path)
    (tmp_path / "fail-0").touch()  # in its second batch
    assert etl.read(source).head(3)["n"].to_pylist() == [0, 1, 2]
    assert source.take_reads() == [0]
    (tmp_path / "fail-0").unlink()
    assert etl.read(source).filter(pc.field("n") > 18).head(3)["n"].to_pylist() == [19, 20, 21]
    assert sorted(source.take_reads()) == [0, 1, 2]


def test_head_gives_what_there_is():
    assert etl.read(Numbers()).head(99).num_rows == 30
    assert (
        etl.read(Numbers()).head(0) == etl.read(Numbers(0)).head() == Numbers.schema.empty_table()
    )


def test_steps_fuse_into_one_task_for_each_split():
    rows = etl.read(Numbers()).filter(pc.field("n") > 3).map_pandas(lambda frame: frame)
    parts = rows.to_delayed()
    assert all(isinstance(part, Delayed) and len(part.dask) == 1 for part in parts)
    assert pa.concat_tables(dask.compute(*parts)) == rows.to_arrow()


def test_the_largest_splits_start_first_and_equal_ones_in_source_order(tmp_path):
    for name, size in zip("abcdefghijkl", [1, 5, 1, 9, 5, 1, 1, 1, 1, 1, 1, 1], strict=True):
        (tmp_path / name).write_text(name * size)
    order = []
    with dask.config.set(num_workers=1):
        etl.read_text(tmp_path).flat_map(lambda row: order.append(row["line"][0]) or row).count()
    assert "".join(order) == "dbeacfghijkl"


TYPED = pa.table(
    {
        "big": [9007199254740993, None],
        "unsigned": pa.array([2**64 - 1, None], pa.uint64()),
        "exact": pa.array([Decimal("1.123456789012345678"), None], pa.decimal128(38, 18)),
        "when": [datetime.datetime(1, 1, 1), None],
        "day": [datetime.date(9999, 12, 31), None],
        "text": ["", None],
        "bytes": [b"\0", None],
        "list": [[1, None], None],
    }
)


def test_types_survive_a_trip_through_dask(anywhere):
    frame = etl.read(Tables([[TYPED], [TYPED]])).to_dask()
    assert list(frame.dtypes) == [pd.ArrowDtype(each) for each in TYPED.schema.types]
    assert etl.from_dask(frame).to_arrow() == pa.concat_tables([TYPED, TYPED])


def test_to_dask_and_from_dask_read_nothing(tmp_path):
    source = Numbers(control=tmp_path)
    grouped = etl.read(source).groupby("n").agg(size=("n", "size"))
    assert etl.from_dask(grouped.to_dask()).schema.names == ["n", "size"]
    assert source.take_reads() == []


def test_joins_and_sorts_come_from_dask(tmp_path, anywhere):
    left = etl.read(Numbers()).to_dask()
    right = etl.read(Numbers(first=25)).with_columns(twice=pc.field("n") * 2).to_dask()
    joined = left.merge(right, on="n").sort_values("n", ascending=False)
    etl.from_dask(joined).write_text(tmp_path / "out", single_file=True)
    assert (tmp_path / "out").read_text() == "".join(f"{n}\t{2 * n}\n" for n in range(29, 24, -1))


def test_from_dask_keeps_a_named_index_and_finds_the_type_of_objects():
    frame = pd.DataFrame({"k": [1, 2], "x": [None, Decimal("1.5")]}).set_index("k")
    with dask.config.set({"dataframe.convert-string": False}):
        rows = etl.from_dask(dd.from_pandas(frame, npartitions=2))
    assert rows.to_arrow().to_pylist() == [{"k": 1, "x": None}, {"k": 2, "x": Decimal("1.5")}]
    assert pa.types.is_decimal(rows.schema.field("x").type)


def test_concat_matches_columns_by_name_and_widens(anywhere):
    small = from_table(pa.table({"b": [None], "a": pa.array([-1], pa.int8())}))
    large = from_table(pa.table({"a": pa.array([2**64 - 1], pa.uint64()), "b": ["x"]}))
    grouped = large.groupby("b").agg(a=("a", "max"))
    both = etl.concat([small, grouped, small.flat_map(lambda row: row)])
    assert both.to_arrow().to_pydict() == {"b": [None, "x", None], "a": [-1, 2**64 - 1, -1]}
    assert both.schema == both.to_arrow().schema


@pytest.mark.parametrize("then", [lambda d: d, lambda d: d.map_batches(lambda table: table)])
@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"n": ["x"]}, 'Column "n" is int64 in some rows and string'),
        ({"n": [1], "m": [1]}, 'dataset 2 has a column "m"'),
    ],
)
def test_concat_names_a_column_that_does_not_fit(other, message, then):
    with pytest.raises(etl.EtlError, match=message):
        etl.concat([etl.read(Numbers()), then(from_table(pa.table(other)))]).count()


def test_a_file_job_loads_no_heavy_module(tmp_path):
    (tmp_path / "in.txt").write_text("a b a\n")
    script = (
        "import sys, etl; etl.wordcount('in.txt').write_text('out');"
        "print(*{'dask.dataframe', 'distributed', 'sqlalchemy', 'psycopg2'} & set(sys.modules))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert loaded.split() == []
