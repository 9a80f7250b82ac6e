"""Equality deletes, and delete files that are damaged."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.iceberg.deletes import DeletedKeys
from tests.iceberg.tables import add_equality_deletes, assert_as_in_spark, rows

KEYS = pa.schema({"a": pa.int64(), "b": pa.string(), "c": pa.bool_()})
_key = st.tuples(*(st.sampled_from([None, *v]) for v in ([0, 1, 2], ["", "x"], [True])))


@given(st.lists(_key, min_size=1), st.lists(_key, min_size=1))
def test_a_row_is_flagged_if_it_equals_a_key_with_null_equal_to_null(deleted, stored):
    keys, table = (pa.table(list(zip(*e, strict=True)), KEYS) for e in (deleted, stored))
    flags = DeletedKeys(keys).flag(table.columns, table.num_rows)
    assert flags.tolist() == [each in deleted for each in stored]


def test_equality_deletes_take_out_older_rows_only(lake, spark):
    old = pa.table({"id": [1, 2, None, 4], "k": ["a", "b", "c", None], "v": [1, 2, 3, 4]})
    table = lake.create(old)
    add_equality_deletes(table, pa.table({"id": [1, None]}))
    add_equality_deletes(table, pa.table({"id": [2, 4], "k": ["z", None]}))
    table.append(old.slice(0, 1))
    assert rows(lake.read(columns=["v"])) == [(2,), (1,)]
    assert_as_in_spark(lake.read(), spark, f"SELECT * FROM {spark.iceberg(lake.properties)}.db.t")
    table.update_schema().delete_column("id").rename_column("k", "id").commit()
    assert rows(lake.read()) == [("b", 2), ("a", 1)]


def test_equality_deletes_keep_to_their_partition_unless_they_have_none(lake):
    data = pa.table({"id": [1, 2, 1, 2], "k": ["a", "a", "b", "b"]})
    table = lake.catalog.create_table("db.t", data.schema)
    table.update_spec().add_identity("k").commit()
    table.append(data)
    add_equality_deletes(table, pa.table({"id": [1]}), partition=["a"], spec_id=1)
    assert sorted(rows(lake.read())) == [(1, "b"), (2, "a"), (2, "b")]
    add_equality_deletes(table, pa.table({"id": [2]}))
    assert rows(lake.read()) == [(1, "b")]


def test_a_damaged_deletion_vector_is_an_error(lake, spark):
    t = f"{spark.iceberg(lake.properties)}.db.t"
    settings = "'format-version' = '3', 'write.delete.mode' = 'merge-on-read'"
    spark.sql(
        f"CREATE TABLE {t} USING iceberg TBLPROPERTIES ({settings}) AS SELECT * FROM range(9)"
    )
    spark.sql(f"DELETE FROM {t} WHERE id = 1")
    [path] = lake.folder.rglob("*.puffin")
    _, length = lake.read().plan()[0].file.deletes[0].blob
    content = bytearray(path.read_bytes())
    content[length - 2] ^= 2
    path.write_bytes(content)
    with pytest.raises(etl.EtlError, match=rf"{path.name} .* checksum"):
        lake.read().count()
