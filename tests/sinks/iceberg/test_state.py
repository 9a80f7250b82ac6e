"""A load goes on after other engines' work, and never skips rows that have gone missing."""

import os

import pyarrow as pa
import pytest
from pyiceberg.types import LongType

import etl
from etl.sinks.iceberg import clearing, memory
from etl.sinks.iceberg.target import IcebergTarget

EXPIRE = "{call}.expire_snapshots(table => {name}, older_than => TIMESTAMP '2999-01-01')"
COMPACT = "{call}.rewrite_data_files(table => {name}, options => map('rewrite-all', 'true'))"
STOPS = r"Cannot go on loading db\.t: another engine has replaced"


@pytest.fixture
def loaded(out, orders):
    """Load ids 0 to 9 and then 10 to 19, and leave 20 for the next load. Return the snapshots."""
    for first in 0, 10:
        orders.insert(range(first, first + 10))
        out.add(orders.read())
    orders.insert([20])
    return [each.snapshot_id for each in out.table.snapshots()]


def ids(out):
    return sorted(out.column("id"))


def roll_back(out, snapshot_id):
    out.table.manage_snapshots().rollback_to_snapshot(snapshot_id).commit()


def expire(out):
    table = out.table
    table.maintenance.expire_snapshots().by_ids(
        [each.snapshot_id for each in table.snapshots()[:-1]]
    ).commit()


def test_state_survives_sparks_commits_and_maintenance(out, orders, loaded, in_spark):
    for statement in (
        "INSERT INTO {t} VALUES (-1, 'x')",
        COMPACT,
        "DELETE FROM {t} WHERE id = 3",
        EXPIRE,
    ):
        in_spark(statement)
    folder = out.table.location().removeprefix("file://")
    open(f"{folder}/data/orphan", "w").close()
    for name in out.stored():
        os.utime(f"{folder}/{name}", (0, 0))
    removed = in_spark("{call}.remove_orphan_files(table => {name})")
    assert any(path.endswith("/orphan") for (path,) in removed)
    assert [out.add(orders.read()).rows for _ in range(2)] == [1, 0]
    assert ids(out) == [n for n in range(-1, 21) if n != 3]


def test_a_load_without_news_commits_nothing(out, orders, loaded):
    out.add(orders.read())
    before = out.stored()
    assert (out.add(orders.read()).rows, out.stored()) == (0, before)


def test_a_rollback_takes_the_state_back(out, orders, loaded):
    roll_back(out, loaded[0])
    assert (out.add(orders.read()).rows, ids(out)) == (11, list(range(21)))


def test_a_rollback_is_noticed_when_no_history_is_left(out, orders, loaded):
    roll_back(out, loaded[0])
    out.write({"id": range(100, 150), "v": ["x"] * 50}, mode="append")
    expire(out)
    with pytest.raises(etl.EtlError, match=STOPS):
        out.add(orders.read())
    out.write(orders.read(), mode="merge", key="id")
    assert ids(out) == [*range(21), *range(100, 150)]


@pytest.mark.parametrize("expires", [False, True])
def test_an_emptied_table_is_filled_again(out, orders, loaded, expires):
    out.table.delete()
    if expires:
        expire(out)
    assert (out.add(orders.read()).rows, ids(out)) == (21, list(range(21)))


@pytest.mark.parametrize(
    "statements",
    [
        ["INSERT OVERWRITE {t} SELECT * FROM {t} WHERE id > 12"],
        ["TRUNCATE TABLE {t}", "INSERT INTO {t} SELECT id, 'x' FROM range(100, 150)", EXPIRE],
        ["REPLACE TABLE {t} USING iceberg AS SELECT id, 'x' AS v FROM range(100, 150)"],
    ],
    ids=["overwritten", "truncated", "replaced"],
)
def test_a_load_stops_when_spark_has_replaced_the_rows(out, orders, loaded, in_spark, statements):
    for each in statements:
        in_spark(each)
    out.write({"id": [-1], "v": ["x"]}, mode="merge", key="id")  # This must not hide it.
    with pytest.raises(etl.EtlError, match=STOPS):
        out.add(orders.read())
    assert out.write(orders.read(), mode="append", allow_replaced=True).rows == 1
    assert out.add(orders.read()).rows == 0


def test_only_recent_states_are_kept(out, orders, monkeypatch):
    monkeypatch.setattr(clearing, "KEPT_STATES", 2)
    for n in range(4):
        orders.insert([n])
        out.add(orders.read())
    assert sum(name.endswith(".zip") for name in out.stored()) == 2
    assert set(out.table.properties) == {memory.STATE, clearing.DROPS_METADATA}
    roll_back(out, out.table.snapshots()[0].snapshot_id)
    with pytest.raises(etl.EtlError, match=r"the record of its loads.* is gone"):
        out.add(orders.read())
    assert out.write(orders.read(), mode="overwrite").rows == 4
    assert out.add(orders.read()).rows == 0


def test_an_overwrite_ends_the_state(out, orders, loaded):
    out.write(orders.read(None).filter("id < 0"), mode="overwrite")
    expire(out)
    assert out.add(orders.read()).rows == 21


def test_a_mirror_follows_its_table_and_undoes_other_changes(out, orders):
    def mirror():
        result = out.write(orders.read(True), mode="merge", key="id", deletes="remove")
        assert out.rows() == sorted(
            tuple(row.values()) for row in orders.read(None).to_arrow().to_pylist()
        )
        return result

    orders.insert(range(10))
    mirror()
    orders.run("UPDATE orders SET v = 'new' WHERE id = 2")
    orders.run("DELETE FROM orders WHERE id = 3")
    assert mirror().counters["MAP_INPUT_RECORDS"] == 1
    assert mirror().rows == 0
    assert len(out.table.snapshots()) == 2
    out.table.delete("id == 5")
    assert mirror().counters["ROWS_INSERTED"] == 1


def test_a_merge_by_cursor_goes_on_and_leaves_others_changes(out, orders):
    def merge():
        return out.write(orders.read(), mode="merge", key="id").rows

    orders.insert(range(10))
    merge()
    out.table.delete("id == 3")
    out.table.append(pa.table({"id": [-1], "v": ["theirs"]}))
    assert merge() == 0
    orders.insert([10])
    assert (merge(), ids(out)) == (1, [n for n in range(-1, 11) if n != 3])
    out.table.append(pa.table({"id": [5], "v": ["twin"]}))
    orders.insert([11])
    with pytest.raises(etl.UsageError, match="same id"):
        merge()


def test_a_merge_is_remembered_until_a_column_loses_its_values(out):
    def last_merge():
        return IcebergTarget.of(out.name, {"catalog": out.catalog}).find_base().last_merge

    options = {"mode": "merge", "key": "k", "schema_change": "evolve"}
    out.write({"k": [1], "n": pa.array([1], pa.int32())}, **options)
    out.write(pa.table({"k": [1], "n": [1]}).slice(0, 0), **options)
    assert (out.read().schema.field("n").type, last_merge().key) == (pa.int64(), ("k",))
    out.table.update_schema().add_column("more", LongType()).commit()
    assert last_merge().key == ("k",)
    out.table.update_schema().delete_column("n").commit()
    out.table.update_schema().add_column("n", LongType()).commit()
    assert last_merge() is None
