"""Each mode and option of `write_hive`, as `read_hive` and the metastore then show the table."""

import copy
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.engine.write import staged
from etl.hive.metastore import Metastore
from etl.sinks.hive.sink import HiveSink
from etl.sinks.hive.target import HiveTarget
from tests.services.metastore import thrift_client
from tests.sinks.hive.destination import HiveTable, dataset, ordered

FIRST = {"id": [1, 2, 3, 4], "v": ["a", "b", "c", "d"], "p": ["x", "x", "y", None]}


def data_files(folder):
    return sorted(path for path in Path(folder).rglob("etl-*") if path.is_file())


@pytest.mark.parametrize(
    ("format", "partition_by"), [("parquet", None), ("orc", "p"), ("text", "p")]
)
def test_every_mode_in_turn(any_metastore, table, format, partition_by):
    result = table.write(FIRST, 2, format=format, partition_by=partition_by)
    assert (result.path, result.rows) == (table.name, 4)
    assert result.bytes == sum(map(os.path.getsize, result.files))
    with pytest.raises(etl.EtlError, match="exists"):
        table.write(FIRST)

    table.write({"P": ["x", "z"], "ID": [5, 6], "v": ["e", "f"]}, mode="append")
    assert [row[0] for row in table.rows()] == [1, 2, 3, 4, 5, 6]

    changed = {"id": [1, 2, 4, 7], "v": ["A", "B", "D", "G"], "p": ["x", "w", None, "x"]}
    assert table.write(changed, mode="merge", key="id").counters["ROWS_REPLACED"] == 3
    merged = [(1, "A", "x"), (2, "B", "w"), (4, "D", None), (7, "G", "x")]
    assert table.rows() == sorted([*merged, (3, "c", "y"), (5, "e", "x"), (6, "f", "z")])
    table.write(changed, mode="merge", key="id", deletes="remove")
    assert table.rows() == merged

    table.write({"id": [8, 9], "v": ["h", "i"], "p": ["x", "q"]}, mode="overwrite")
    assert table.rows() == [(8, "h", "x"), (9, "i", "q")]
    if partition_by:
        assert set(table.partitions()) == {"x", "q"}
        table.write({"id": [0, 1], "v": ["j", "k"], "p": ["x", "r"]}, mode="overwrite_partitions")
        assert table.rows() == [(0, "j", "x"), (1, "k", "r"), (9, "i", "q")]
    table.write(pa.table(FIRST)[:0], mode="overwrite")
    assert table.rows() == []


def test_on_hdfs(table, hdfs_dir):
    options = {"location": f"{hdfs_dir}/t", "partition_by": "p", "keep_replaced": 0}
    table.write(FIRST, 2, **options)
    assert etl.read_parquet(f"{hdfs_dir}/t").count() == 4
    table.write({"id": [1, 5], "v": ["A", "e"], "p": ["x", "z"]}, mode="merge", key="id", **options)
    assert [row[1] for row in table.rows()] == ["A", "b", "c", "d", "e"]
    table.write({"id": [1], "v": ["B"], "p": ["x"]}, mode="overwrite", **options)
    assert table.rows() == [(1, "B", "x")]


def test_a_constant_partition_is_registered_and_replaced_even_without_rows(table):
    odd = "a/b: 5%"
    for day in (odd, "2"):
        table.write({"n": [1, 2]}, mode="append", partition={"Day": day})
    table.write({"n": [3]}, mode="overwrite", partition={"day": "2"})
    assert table.rows() == [(1, odd), (2, odd), (3, "2")]
    for day in (odd, "3"):
        table.write({"n": pa.array([], pa.int64())}, mode="overwrite", partition={"day": day})
    assert (table.rows(), set(table.partitions())) == ([(3, "2")], {odd, "2", "3"})


@pytest.mark.parametrize("partition_by", [None, "Part"])
def test_an_incremental_merge_mirrors_its_table(table, orders, partition_by):
    options = {"mode": "merge", "key": "Id", "deletes": "remove", "partition_by": partition_by}
    orders.put((1, 1, "a"), (2, 2, "a"), (3, 3, "b"), (4, 4, "c"))
    table.write(orders.read("V"), **options)
    orders.put((2, 5, "b"), (5, 6, "d"))
    orders.run("DELETE FROM orders WHERE Id = 4")
    table.write(orders.read("V").map_batches(lambda rows: rows), **options)
    assert table.rows() == orders.rows()
    before = table.described().properties
    assert table.write(orders.read("V").map_batches(lambda rows: rows), **options).rows == 0
    assert table.described().properties == before


def test_a_partition_that_a_merge_has_emptied_goes_once_its_files_have(table):
    table.write(FIRST, partition_by="p")
    options = {"mode": "merge", "key": "id", "deletes": "remove", "keep_replaced": 0}
    table.write(pa.table(FIRST)[:3], **options)
    assert (len(table.rows()), len(table.partitions())) == (3, 3)
    table.write(pa.table(FIRST)[:2], **options)
    assert (len(table.rows()), set(table.partitions())) == (2, {"x"})


def test_a_partition_elsewhere_is_never_deleted(table, tmp_path, hdfs_dir):
    table.write({"n": [1, 2], "p": ["near", "far"]}, partition_by="p")
    outside = dataset({"n": [7]}).write_parquet(tmp_path / "near").files
    near, far = (table.partitions()[name] for name in ("near", "far"))
    near.sd.location, far.sd.location = f"file:{tmp_path}/near", hdfs_dir
    with thrift_client(table.metastore) as client:
        client.alter_partitions(near.dbName, near.tableName, [near, far])
    outside += table.write({"n": [3], "p": ["near"]}, mode="append").files
    with pytest.raises(etl.EtlError, match="another filesystem"):
        table.write({"n": [4], "p": ["far"]}, mode="append")
    assert table.rows() == [(3, "near"), (7, "near")]
    table.write({"n": [5, 6], "p": ["near", "far"]}, mode="overwrite_partitions", keep_replaced=0)
    assert table.rows() == [(5, "near"), (6, "far")]
    assert [Path(each).exists() and Path(each).parent.name for each in outside] == ["near"] * 2


def test_a_table_that_the_metastore_moves_is_not_made(table, monkeypatch, tmp_path):
    def create_elsewhere(metastore, raw, create=Metastore.create_table):
        raw = copy.deepcopy(raw)
        raw.sd.location = f"file:{tmp_path}/moved"
        create(metastore, raw)

    monkeypatch.setattr(Metastore, "create_table", create_elsewhere)
    with pytest.raises(etl.EtlError, match="external=True"):
        table.write(FIRST, location=tmp_path / "t")
    assert (table.rows(), data_files(tmp_path)) == (None, [])


def test_flags_mark_the_rows_that_are_gone(table):
    table.write({"id": [1, 2, 3]}, 3)
    table.write({"id": [1, 2]}, mode="merge", key="id", deletes="flag")
    assert table.rows() == [(1, False), (2, False), (3, True)]


def test_an_incremental_read_is_refused_once_another_tool_has_emptied_the_table(table, orders):
    orders.put((1, 1, "a"))
    for file in table.write(orders.read(), mode="append").files:
        os.remove(file)
    orders.put((2, 2, "a"))
    with pytest.raises(etl.EtlError, match="has been emptied"):
        table.write(orders.read(), mode="append")
    assert table.write(orders.read(), mode="append", allow_emptied=True).rows == 1


def test_lost_state_is_not_taken_for_none(table, orders, tmp_path):
    orders.put((1, 1, "a"))
    table.write(orders.read(), mode="append", location=tmp_path / "t")
    next((tmp_path / "t/_etl/state").iterdir()).unlink()
    with pytest.raises(etl.EtlError, match="missing or damaged"):
        table.write(orders.read(), mode="append")
    table.write(orders.read(), mode="overwrite")
    assert table.write(orders.read(), mode="append").rows == 0


def test_a_dropped_table_leaves_no_rows_and_no_state_to_its_successor(any_metastore, table, orders):
    orders.put((1, 1, "a"))
    for mode in ("append", "error"):
        table.write({"id": [9], "v": [9], "part": ["z"]}, mode="overwrite")
        table.write(orders.read(), mode="overwrite")
        table.drop()
        table.write(orders.read(), mode=mode)
        assert table.rows() == orders.rows()
        table.drop()


def test_files_in_the_location_of_a_new_table_join_it_only_in_an_append(table, tmp_path):
    (folder := tmp_path / "t").mkdir()
    (folder / "part-m-00000").write_text("7\n")
    with pytest.raises(etl.EtlError, match="holds part-m-00000 already"):
        table.write({"n": [1]}, location=folder, format="text")
    with pytest.raises(etl.EtlError, match="its own format"):
        table.write({"n": [1]}, location=folder, mode="append")
    table.write({"n": [1]}, location=folder, format="text", mode="append")
    assert table.rows() == [(1,), (7,)]
    table.write({"n": [2]}, mode="overwrite", keep_replaced=0)
    assert (table.rows(), (folder / "part-m-00000").exists()) == ([(2,)], True)


@pytest.mark.parametrize("partition_by", [None, "p"])
def test_replaced_files_stay_for_a_while_and_a_later_run_deletes_them(
    any_metastore, table, tmp_path, partition_by
):
    """The table is managed, so the metastore could move or delete its folders by itself."""
    old = table.write(
        FIRST, location=tmp_path / "t", external=False, partition_by=partition_by
    ).files
    old += table.write(FIRST, mode="overwrite").files
    new = table.write(pa.table(FIRST)[:1], mode="overwrite").files
    assert all(map(os.path.exists, old))
    new += table.write(FIRST, mode="append", keep_replaced=0).files
    assert list(map(str, data_files(tmp_path / "t"))) == sorted(new)
    empty = [p.name for p in (tmp_path / "t").rglob("*") if p.is_dir() and not any(p.iterdir())]
    assert set(empty) <= {"runs", "retired"}


def test_keep_location_leaves_the_rows_in_the_folder_itself(table, tmp_path):
    folder = tmp_path / "t"
    options = {"location": folder, "keep_location": True, "keep_replaced": 0}
    folder.mkdir()
    pq.write_table(pa.table({"n": [9]}), folder / "theirs.parquet")
    for numbers, how, expected in [
        ([1, 2], {"mode": "overwrite"}, [1, 2]),
        ([2, 3], {"mode": "merge", "key": "n"}, [1, 2, 3]),
        ([4, 5], {"mode": "overwrite"}, [4, 5]),
    ]:
        result = table.write({"n": numbers}, 2, **options, **how)
        assert table.rows() == ordered(etl.read_parquet(folder).to_arrow()) == [*zip(expected)]
        assert table.described().location == f"file:{folder}"
    assert list(map(str, data_files(folder))) == result.files
    assert len(list(folder.glob("_etl/*/replaced/*theirs.parquet"))) == 1


def test_replaced_files_stay_if_their_folder_is_the_location_again(table, tmp_path):
    table.write({"n": [1]}, location=tmp_path / "t")
    table.write({"n": [2]}, mode="overwrite")
    raw = table.described().raw
    raw.sd.location = f"file:{tmp_path}/t"
    with thrift_client(table.metastore) as client:
        client.alter_table(raw.dbName, raw.tableName, raw)
    table.write({"n": [3]}, mode="append", keep_replaced=0)
    assert table.rows() == [(1,), (3,)]


def test_a_switched_folder_keeps_its_permissions(table, tmp_path):
    (file,) = table.write({"n": [1], "p": ["a"]}, partition_by="p", location=tmp_path / "t").files
    os.chmod(file, 0o640)
    os.chmod(Path(file).parent, 0o750)
    (file,) = table.write({"n": [2], "p": ["a"]}, mode="overwrite").files
    assert [stat.S_IMODE(os.stat(p).st_mode) for p in (file, Path(file).parent)] == [0o640, 0o750]


def test_a_strict_umask_does_not_close_the_way_to_a_switched_folder(table, tmp_path):
    table.write({"n": [1]}, location=(home := tmp_path / "t"), external=False)
    shutil.rmtree(home / "_etl")
    home.chmod(0o750)
    before = os.umask(0o077)
    try:
        (file,) = table.write({"n": [2]}, mode="overwrite").files
    finally:
        os.umask(before)
    folders = Path(file).relative_to(home).parents
    assert {stat.S_IMODE((home / each).stat().st_mode) for each in folders} == {0o750}


def test_a_missing_database_is_made_but_not_by_a_trial_or_a_failure(any_metastore, hive_database):
    table = HiveTable(any_metastore, f"{hive_database}_new.t")
    target = HiveTarget.of(table.name, {"metastore": any_metastore})
    with staged(dataset(FIRST)._query, HiveSink(replace(target, trial=True))) as write:
        assert write.preview.rows == 4
    with pytest.raises(etl.EtlError, match="would cut"):
        table.write({"v": ["long"]}, column_types={"v": "varchar(2)"})
    with thrift_client(any_metastore) as client:
        assert target.name.database not in client.get_all_databases()
        warehouse = Path(client.get_database("default").locationUri.removeprefix("file:"))
        assert not (warehouse / f"{target.name.database}.db").exists()
        table.write(FIRST)
        assert len(table.rows()) == 4
        client.drop_database(target.name.database, True, True)


def test_the_mark_of_a_run_outlives_other_writes_until_it_is_forgotten(table):
    target = HiveTarget.of(table.name, {"metastore": table.metastore, "mode": "append"})
    assert (target.find_base(), target.find_run()) == (None, None)
    dataset(FIRST).write(HiveSink(replace(target, run="night")))
    table.write(FIRST, mode="append")
    base = target.find_base()
    assert (target.find_run(), [each.rows for each in base.files]) == ("night", [4, 4])
    target.forget_run()
    assert target.find_run() is None


def test_rejected_records_are_kept_and_never_replace_a_table(table, tmp_path):
    (file := tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n": \n')
    rows = etl.read_jsonl(file, on_error="skip", schema={"n": pa.int64()})
    assert "offset" in Path(table.write(rows).rejected).read_text()
    file.write_text('{"n": \n')
    with pytest.raises(etl.EtlError, match="rejected every record"):
        table.write(rows, mode="overwrite")
    assert table.rows() == [(1,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "csv"}, 'no format "csv"'),
        ({"format": "orc"}, "is parquet, not orc"),
        ({"delimiter": ","}, 'goes with format="text"'),
        ({"format": "text", "delimiter": "ab"}, "one ASCII character"),
        ({"compression": "brotli"}, "no compression for parquet"),
        ({"partition_by": "p"}, "partitioned by nothing"),
        ({"location": "/nowhere/else"}, "lies in"),
        ({"mode": "overwrite_partitions"}, "needs a partitioned table"),
        ({"column_types": {"idd": "int"}}, 'Did you mean "id"'),
        ({"column_types": {"id": "long"}}, "not a Hive type"),
        ({"redefine": True}, 'needs mode="overwrite"'),
        ({"resume": True}, 'no option "resume"'),
    ],
)
def test_options_that_do_not_fit_are_refused(table, options, message):
    table.write(FIRST)
    with pytest.raises(etl.UsageError, match=message):
        table.write(FIRST, **{"mode": "append"} | options)
    assert len(table.rows()) == 4
