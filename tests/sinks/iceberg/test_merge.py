"""A merge rewrites only the files that change, and a new schema none if Iceberg can help it."""

import datetime as dt
import os
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.sinks.iceberg.destination import Iceberg

MERGE = {"mode": "merge", "key": "k"}
EVOLVE = {"mode": "append", "schema_change": "evolve"}


@pytest.mark.parametrize(
    "key",
    [
        int,
        "é{:02}".format,
        Decimal,
        lambda n: dt.datetime(1960 + n, 1, 1),
        lambda n: bytes([n * 9]),
    ],
)
def test_files_whose_bounds_rule_the_keys_out_are_not_even_read(out, key):
    rows = {"k": list(map(key, [1, 2, 11, 12, 21, 22])), "p": [0, 0, 1, 1, 2, 2], "v": ["old"] * 6}
    out.write(rows, partition_by="p", **MERGE)
    (middle,) = (each.file_path[7:] for each in out.files() if each.partition[0] == 1)
    os.rename(middle, f"{middle}.away")
    result = out.write({"k": [key(2), key(21)], "p": [0, 0], "v": ["new"] * 2}, **MERGE)
    os.rename(f"{middle}.away", middle)
    assert [row[2] for row in out.rows()] == ["old", "new", "old", "old", "new", "old"]
    assert (result.counters["ROWS_REPLACED"], f"file://{middle}" in out.paths()) == (2, True)


@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["keep", "remove"]),
            st.dictionaries(st.integers(0, 9), st.integers(0, 3), min_size=1),
        ),
        max_size=4,
        min_size=2,
    )
)
def test_merges_do_what_a_dictionary_does(tmp_path_factory, steps):
    out, model = Iceberg.local(tmp_path_factory.mktemp("merge")), {}
    for deletes, rows in steps:
        options = {"deletes": deletes, "max_deletes": 1} if deletes == "remove" else {}
        out.write({"k": list(rows), "v": list(rows.values())}, partition_by="v", **MERGE, **options)
        model = rows if options else model | rows
        assert out.rows() == sorted(model.items())
    assert out.orphans() == set()


def test_deletes_are_flagged_and_guarded(out):
    out.write({"k": [1, 2, 3], "p": [1, 2, 3]}, partition_by="p")
    with pytest.raises(etl.EtlError, match="max_deletes"):
        out.write({"k": [1], "p": [1]}, deletes="remove", **MERGE)
    out.write({"k": [1, 2], "p": [1, 2]}, deletes="flag", **MERGE)
    assert (out.rows(), out.orphans()) == ([(1, 1, False), (2, 2, False), (3, 3, True)], set())


def test_spark_reads_the_flag_under_a_name_of_its_own(out, in_spark, caplog):
    flagging = {"deletes": "flag", **MERGE}
    out.write({"k": [1, 2, 3]}, **flagging)
    assert "flag_column=" in caplog.text
    out.write({"k": [1, 2]}, flag_column="gone", **flagging)
    out.write({"k": [1, 3]}, **flagging)
    out.write(out.read(), mode="overwrite")
    out.write({"k": [4]}, mode="append")
    assert in_spark("SELECT k FROM {t} WHERE NOT gone ORDER BY k") == [(1,), (3,), (4,)]
    assert out.rows() == [(1, False), (2, True), (3, False), (4, False)]
    with pytest.raises(etl.UsageError, match='called "k"'):
        out.write({"k": [1]}, flag_column="k", **flagging)


def test_spark_finds_the_flag_by_its_usual_name_if_it_is_stored_in_capitals(out, in_spark):
    for keys in ([1, 2, 3], [1, 3]):
        out.write({"k": keys}, deletes="flag", flag_column="_DELETED", **MERGE)
    assert in_spark("SELECT * FROM {t} WHERE _deleted") == [(2, True)]


def test_a_partition_of_doubles_keeps_its_value_when_a_manifest_is_rewritten(out, in_spark):
    out.write({"k": [1, 2], "p": [0.1, 0.2]}, partition_by="p")
    out.write({"k": [1], "p": [0.3]}, **MERGE)
    assert in_spark("SELECT * FROM {t} WHERE p = 0.2D") == [(2, 0.2)]


def test_a_merge_honours_sparks_delete_files(out, in_spark):
    properties = {"write.delete.mode": "merge-on-read"}
    out.write(
        {"k": [1, 2, 3, 4, 5], "p": list("aaabb")}, partition_by="p", properties=properties, **MERGE
    )
    in_spark("DELETE FROM {t} WHERE k IN (1, 4)")
    assert in_spark("SELECT count(*) FROM {t}.delete_files") == [(2,)]
    result = out.write({"k": [3, 4], "p": ["c", "c"]}, **MERGE)
    assert in_spark.rows() == out.rows() == [(2, "a"), (3, "c"), (4, "c"), (5, "b")]
    assert (result.counters["ROWS_INSERTED"], result.counters["ROWS_REPLACED"]) == (1, 1)
    out.write({"k": [1], "p": ["a"]}, mode="overwrite")
    assert in_spark("SELECT count(*) FROM {t}.delete_files") == [(0,)]


def test_keys_are_not_taken_for_unique_after_another_commit(out):
    out.write({"k": [1, 2]}, **MERGE)
    out.table.append(pa.table({"k": [1]}))
    with pytest.raises(etl.UsageError, match="several of its rows have the same k"):
        out.write({"k": [3]}, **MERGE)
    out.write({"k": [1]}, **MERGE)
    assert out.rows() == [(1,), (2,)]


def test_columns_are_added_and_promoted_without_a_rewrite(out, in_spark):
    first = {"k": pa.array([1], pa.int32()), "f": pa.array([0.5], pa.float32()), "gone": ["g"]}
    out.write(first | {"d": [Decimal("1.5")], "s": [{"a": 1}]}, partition_by="bucket(2, k)")
    in_spark("ALTER TABLE {t} ALTER COLUMN s.a COMMENT 'kept'")
    before = out.paths()
    wider = {
        "k": [2**40],
        "f": [0.1],
        "d": [Decimal("100.5")],
        "s": [{"a": 2, "b": 3}],
        "new": [True],
    }
    with pytest.raises(etl.EtlError, match='schema_change="evolve"'):
        out.write(wider, mode="append")
    out.write(wider, **EVOLVE)
    assert before < out.paths()
    assert in_spark("SELECT k, f, gone, d, s.b, new FROM {t} ORDER BY k") == [
        (1, 0.5, "g", Decimal("1.5"), None, None),
        (2**40, 0.1, None, Decimal("100.5"), 3, True),
    ]
    assert out.table.schema().find_field("s.a").doc == "kept"
    out.write(wider | {"k": [1]}, schema_change="evolve", **MERGE)
    assert sorted(out.column("k")) == [1, 2**40]


def test_a_wider_type_that_is_no_promotion_rewrites_the_files(out, in_spark):
    out.write({"d": [Decimal("1.5")], "on": [dt.date(2024, 1, 1)]})
    first = out.table.current_snapshot().snapshot_id
    assert (
        out.write({"d": [Decimal("1.25")], "on": [dt.datetime(2024, 1, 2, 3)]}, **EVOLVE).rows == 1
    )
    assert in_spark("SELECT d, string(on) FROM {t} ORDER BY d") == [
        (Decimal("1.25"), "2024-01-02 03:00:00"),
        (Decimal("1.50"), "2024-01-01 00:00:00"),
    ]
    assert in_spark(f"SELECT * FROM {{t}} VERSION AS OF {first}") == [
        (Decimal("1.5"), dt.date(2024, 1, 1))
    ]
    with pytest.raises(etl.EtlError, match="which Iceberg lacks"):
        out.write({"d": [Decimal("9" * 38)]}, **EVOLVE)


def test_an_overwrite_takes_the_new_columns(out, in_spark):
    out.write({"a": [1], "b": [2], "c": [3]})
    out.write({"c": [4], "a": ["text"], "d": [5]}, mode="overwrite")
    assert [(f.name, f.field_id) for f in out.table.schema().fields] == [
        ("c", 3),
        ("a", 4),
        ("d", 5),
    ]
    assert in_spark.rows() == [(4, "text", 5)]
