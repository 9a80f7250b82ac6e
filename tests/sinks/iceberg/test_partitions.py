"""Partitions are those that Spark would make, and a backfill replaces only its own."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import etl
from tests.support import Numbers

MOMENTS = [
    dt.datetime(1969, 12, 31, 23, 59, 59, 999_999),
    dt.datetime(1, 1, 1),
    dt.datetime(2024, 2, 29, 13),
]
ROWS = pa.table(
    {
        "k": [0, 1, 2, 3],
        "i": pa.array([-1, 0, 2**31 - 1, None], pa.int32()),
        "s": ["é😀/a=b", "", "<null>", None],
        "b": [b"\xff\x00/", b"", b"abcd", None],
        "d": pa.array([Decimal("-1.28"), Decimal(0), Decimal("9.99"), None], pa.decimal128(9, 2)),
        "e": [Decimal("-1.28"), Decimal(0), Decimal("9.99"), None],
        "f": [math.nan, -0.0, 0.1, None],
        "flag": [True, False, True, None],
        **{f"t{n}": [*MOMENTS, None] for n in range(4)},
        "z": pa.array([*MOMENTS, None], pa.timestamp("us", "UTC")),
        "on": [*(each.date() for each in MOMENTS), None],
        "in": [{"x": 1}, {"x": None}, {"x": 2}, None],
    }
)
TERMS = [
    *("i", "s", "b", "d", "f", "flag", "t0", "z", "on", "in.x"),
    *("year(t0)", "months(t1)", "day(t2)", "hour(t3)", "hour(z)", "month(on)"),
    *(f"bucket(16, {name})" for name in ("k", "i", "s", "b", "d", "t0", "on")),
    *(f"truncate(2, {name})" for name in ("k", "i", "s", "b", "e")),
]


def test_each_row_is_in_the_partition_in_which_spark_puts_it(out, in_spark):
    out.write(ROWS, partition_by=TERMS)
    in_spark("INSERT INTO {t} SELECT * FROM {t}")
    both = in_spark("SELECT k, to_json(_partition), _file FROM {t}")
    assert (len({each[:2] for each in both}), len({each[2] for each in both})) == (4, 8)
    # Spark's files and ours are then in partitions of the same names.
    out.write(ROWS.slice(0, 3), mode="overwrite_partitions")
    assert in_spark("SELECT k FROM {t} ORDER BY k") == [(0,), (1,), (2,), (3,), (3,)]


def test_uuids_are_bucketed_as_the_specification_shows(out):
    ids = pa.array([uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")], pa.uuid())
    for mode in "error", "overwrite_partitions":
        out.write({"id": ids}, partition_by=["id", "bucket(1000, id)"], mode=mode)
    assert [file.partition[1] for file in out.files()] == [1488055340 % 1000]


def test_many_partitions_get_a_file_each(out):
    rows = etl.read(Numbers(20)).with_columns(p="n % 50", x="n / 2")
    out.write(rows, partition_by="p")
    files = out.files()
    assert sorted((each.partition[0], each.record_count) for each in files) == [
        (p, 4) for p in range(50)
    ]
    assert (sorted(out.numbers()), out.orphans()) == (list(range(200)), set())
    assert len(out.table.scan("n == 199").plan_files()) == 1


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("week(t0)", "Name a column, or one of"),
        ("bucket(0, k)", "Name a column, or one of"),
        ("day(t)", 'no column "t"'),
        ("hour(on)", "no hour partitions of a date"),
        ("bucket(4, f)", "no bucket partitions of a double"),
        ("in", "of a struct"),
        (["day(z)", "year(z)"], "Keep the finer one"),
    ],
)
def test_a_wrong_term_is_refused_before_anything_is_made(out, tmp_path, terms, message):
    with pytest.raises(etl.UsageError, match=message):
        out.write(ROWS, partition_by=terms)
    assert list(tmp_path.iterdir()) == []


def test_a_column_may_be_named_like_a_term_or_its_field(out):
    out.write({"day(a)": [1], "k": [2], "k_trunc": [3]}, partition_by=["day(a)", "truncate(k, 2)"])
    out.write(
        {"day(a)": [1], "k": [3], "k_trunc": [4]},
        mode="overwrite_partitions",
        partition_by=["day(a)", "truncate(2,k)"],
    )
    assert out.rows() == [(1, 3, 4)]


@pytest.mark.parametrize("version", [1, 2])
def test_a_backfill_takes_its_rows_out_of_files_of_an_older_spec(out, in_spark, version):
    rows = {"k": [1, 2, 3, 4], "old": list("aabb"), "new": list("xyyy")}
    out.write(rows, partition_by="old", properties={"format-version": version})
    in_spark("ALTER TABLE {t} REPLACE PARTITION FIELD old WITH new")
    before = out.paths()
    assert out.write({"k": [5], "old": ["b"], "new": ["x"]}, mode="overwrite_partitions").rows == 1
    assert in_spark.rows() == [(2, "a", "y"), (3, "b", "y"), (4, "b", "y"), (5, "b", "x")]
    assert len(before & out.paths()) == 1


def test_an_overwrite_may_partition_anew(out, in_spark):
    for terms in [], "bucket(2, k)", ["bucket(3, k)", "p"], "bucket(2, k)":
        out.write({"k": [1, 2], "p": ["a", "b"]}, mode="overwrite", partition_by=terms)
    assert (len(out.table.specs()), out.table.spec().spec_id) == (3, 1)
    assert in_spark("SELECT sum(record_count) FROM {t}.partitions") == [(2,)]
    with pytest.raises(etl.EtlError, match='"k" is part of its partitioning'):
        out.write({"p": ["a"]}, mode="overwrite")


def test_a_load_does_not_repeat_the_rows_of_a_backfill(out, orders):
    orders.insert([1, 11])
    out.write(orders.read(), mode="append", partition_by="truncate(10, id)")
    orders.insert([12])
    out.write(orders.read(None).filter("id > 10"), mode="overwrite_partitions")
    with pytest.raises(etl.UsageError, match="id_trunc=10 was backfilled"):
        out.add(orders.read())
    out.write(orders.read(), mode="merge", key="id")
    assert sorted(out.column("id")) == [1, 11, 12]
