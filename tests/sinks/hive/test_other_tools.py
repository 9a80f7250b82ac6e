"""What other tools do around a switch of location costs no rows."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.sinks.hive import publish
from etl.sinks.hive.commit import Commit
from tests.services.metastore import thrift_client
from tests.sinks.hive.destination import HiveTable, ordered

MERGE = {"mode": "merge", "key": "n"}


def insert(folder, n):
    """Do what Spark does at the end of an INSERT."""
    pq.write_table(pa.table({"n": [n]}), Path(folder) / f"part-{n}.parquet")
    (Path(folder) / "_SUCCESS").touch()


def numbers(table):
    return sorted(table.numbers())


def merged(table, partition_by=None):
    """Make a table and switch it. Return the folder that it has left."""
    (file,) = table.write({"n": [1], "p": ["a"]}, partition_by=partition_by).files
    table.write({"n": [1], "p": ["a"]}, **MERGE)
    return Path(file).parent


def edit(table, **fields):
    raw = table.described().raw
    vars(raw).update(fields)
    with thrift_client(table.metastore) as client:
        client.alter_table(*table.name.split("."), raw)


@pytest.mark.parametrize("partition_by", [None, "p"])
def test_an_insert_that_ends_after_a_merge_joins_the_table_with_the_next_write(table, partition_by):
    insert(merged(table, partition_by), 7)
    for _ in range(2):
        table.write({"n": [2], "p": ["a"]}, **MERGE)
        assert numbers(table) == [1, 2, 7]


def test_an_insert_that_ends_during_the_commit_is_there_after_it(table, monkeypatch):
    (file,) = table.write({"n": [1]}).files
    run = Commit.run
    monkeypatch.setattr(Commit, "run", lambda self: (insert(Path(file).parent, 7), run(self)))
    table.write({"n": [1]}, keep_replaced=0, **MERGE)
    assert numbers(table) == [1, 7]


def test_inserts_in_both_folders_outlive_a_switch_there_and_back(table, monkeypatch):
    (file,) = table.write({"n": [1]}).files
    switch_back = publish.switch_back

    def late(metastore, workspace, name, change):
        insert(Path(file).parent, 7)
        insert(change.place.path, 8)
        switch_back(metastore, workspace, name, change)

    monkeypatch.setattr(publish, "switch_back", late)
    table.write({"n": [1]}, keep_location=True, **MERGE)
    assert numbers(table) == [1, 7, 8]


@pytest.mark.parametrize("cause", ["overwrite", "truncate", "their overwrite"])
def test_late_files_stay_out_and_stay_there_if_rows_were_replaced_since(table, caplog, cause):
    old = merged(table, "p")
    if cause == "overwrite":
        table.write({"n": [3], "p": ["a"]}, mode="overwrite_partitions")
    else:
        now = Path(table.partitions()["a"].sd.location.removeprefix("file:"))
        next((now if cause == "truncate" else old).glob("etl-*")).unlink()
    insert(old, 7)
    table.write({"n": [2], "p": ["a"]}, mode="append", keep_replaced=0)
    assert 7 not in numbers(table)
    assert (old / "part-7.parquet").exists()
    assert ("lacks those rows" in caplog.text) == (cause != "overwrite")


def test_a_left_folder_goes_with_the_markers_of_hadoops_jobs(table):
    merged(table)
    insert(switched := Path(table.described().location.removeprefix("file:")), 7)
    table.write({"n": [2]}, mode="overwrite", keep_replaced=0)
    assert not switched.parent.exists()


def test_sparks_table_stays_where_a_session_remembers_it(any_metastore, table, spark):
    spark.sql(create := f"CREATE TABLE {table} USING parquet AS SELECT 1 AS n")
    assert spark.sql(f"SELECT * FROM {table}") == [(1,)]
    table.write({"n": [2]}, mode="overwrite")
    spark.sql(f"INSERT INTO {table} VALUES (3)")
    assert numbers(table) == [2, 3]
    table.write({"n": [2, 4]}, keep_replaced=0, **MERGE)
    home = Path(table.described().location.removeprefix("file:"))
    assert len(list(home.rglob("*.parquet"))) == len(table.read().plan())
    spark.sql(f"INSERT OVERWRITE {table} VALUES (5)")
    assert numbers(table) == [5]
    table.write({"n": [6]}, mode="overwrite")
    spark.sql(f"DROP TABLE {table}")
    spark.sql(create)
    assert numbers(table) == [1]


def test_a_table_does_not_come_back_to_files_that_it_has_left_out(table, tmp_path):
    (folder := tmp_path / "t").mkdir()
    insert(folder, 7)
    table.write({"n": [1]}, mode="overwrite", location=folder)
    edit(table, parameters={"EXTERNAL": "TRUE"})  # As if another tool had made it.
    table.write({"n": [2]}, mode="overwrite")
    assert (numbers(table), (folder / "part-7.parquet").exists()) == ([2], True)


def test_dropping_a_successor_leaves_a_renamed_table_whole(any_metastore, table):
    table.write({"n": [1]})
    table.write({"n": [2]}, mode="overwrite", keep_replaced=0)
    edit(table, tableName="backup")
    table.write({"n": [3]}, keep_replaced=0)
    table.drop()
    backup = HiveTable(table.metastore, table.name.replace(".t", ".backup"))
    assert numbers(backup) == [2]


def test_the_states_of_dropped_tables_do_not_pile_up(table):
    for _ in range(3):
        home = Path(table.write({"n": [1]}, keep_replaced=0).files[0]).parent
        assert len(list(home.glob("_etl/state/*"))) == 1
        table.write({"n": [2]}, mode="overwrite", keep_replaced=0)
        table.drop()


@pytest.mark.parametrize("partition_by", [None, "p"])
def test_a_folder_that_a_table_has_left_is_not_read_by_its_path(table, partition_by):
    (file,) = table.write({"n": [1], "p": ["a"]}, partition_by=partition_by).files
    assert etl.read_parquet(Path(file).parent).count() == 1
    files = table.write({"n": [2], "p": ["a"]}, mode="overwrite").files
    with pytest.raises(etl.EtlError, match="read_hive"):
        etl.read_parquet(Path(file).parent).count()
    assert ordered(etl.read_parquet(files).select("n").to_arrow()) == [(2,)]
