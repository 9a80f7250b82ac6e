"""Flags that Sqoop reads in a way of its own give Sqoop's rows, or are refused by name."""

import os
import shlex

import pytest

from tests.cli.helpers import change, text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--table orders --incremental append --check-column id --merge-key id", "--merge-key"),
        ("-e 'SELECT id FROM orders' --where id=1", "Sqoop ignores --where"),
        ("-e 'SELECT * FROM orders' --columns id,qty", "Leave out --columns"),
        ("--table orders --mysql-delimiters --enclosed-by x", "Sqoop ignores --enclosed-by"),
        ("--table orders --table notes", "--table has two"),
        ("--table orders -m 1 --num-mappers 2", "--num-mappers has two"),
        ("--table orders -- --schema main --where id=1", "Sqoop ignores --where"),
        ("--table orders --null-string --as-textfile", "--null-string has no value"),
    ],
)
def test_a_flag_that_sqoop_would_ignore_is_refused(sqoop, flags, message):
    assert message in sqoop(f"--target-dir out {flags}", code=2).stderr
    assert os.listdir() == ["shop.db"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--append --merge-key id", "1\n1\n"),
        ("--delete-target-dir --merge-key id", "1\n"),
        ("--incremental append --check-column id --append --merge-key id", "1\n"),
    ],
)
def test_a_merge_key_gives_way_to_append_and_delete(sqoop, flags, expected):
    for _ in range(2):
        assert "no effect" in sqoop(f"--table orders --columns id --where id=1 {flags}").stderr
    assert text("orders") == expected


@pytest.mark.parametrize(
    "value", ["2024-01-02 00:00:00.0", "'2024-01-02 00:00:00'", '"2024-01-02"']
)
def test_a_last_value_may_be_quoted(sqoop, value):
    change("""CREATE TABLE t (id INTEGER PRIMARY KEY, at TIMESTAMP);
        INSERT INTO t VALUES (1, '2024-01-01 00:00:00'), (2, '2024-01-03 00:00:00')""")
    flags = "--table t --columns id --incremental append --check-column at --last-value"
    sqoop(f"{flags} {shlex.quote(value)}")
    assert text("t") == "2\n"


def offered(sqoop, flags):
    return shlex.split(sqoop(f"--hive-import {flags}", code=2).stderr.splitlines()[-1])[1:]


@pytest.mark.parametrize(
    ("flags", "folder", "expected"),
    [
        ("", "orders", "1\0011\n1\0011\n2\0015\n"),
        # In Sqoop this clears the staging folder, and the table keeps every night's rows.
        ("--delete-target-dir", "orders", "1\0011\n1\0011\n2\0015\n"),
        ("--hive-overwrite", "orders", "1\0011\n2\0015\n"),
        ("--hive-overwrite --target-dir stage --external-table-dir t", "t", "1\0011\n2\0015\n"),
        (r"--hive-overwrite --lines-terminated-by '\n' -- --schema main", "orders", "1,1\n2,5\n"),
        ("--incremental append --check-column id", "orders", "1\0011\n2\0015\n"),
    ],
)
def test_the_command_offered_for_hive_import_gives_sqoops_table_each_night(
    run, sqoop, flags, folder, expected
):
    command = offered(sqoop, f"--table orders --columns id,qty --hive-table d.t {flags}")
    change("DELETE FROM orders WHERE id > 1")
    assert run(*command).stdout.startswith("CREATE EXTERNAL TABLE `d`.`t` (")
    change("INSERT INTO orders VALUES (2, NULL, 5)")
    run(*command)
    assert text(folder) == expected


def test_create_hive_table_still_fails_the_second_time(run, sqoop):
    command = offered(sqoop, "--table orders --create-hive-table --delete-target-dir")
    run(*command)
    assert "exists" in run(*command, code=1).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--hive-partition-key day --hive-partition-value 1 --delete-target-dir", "ADD PARTITION"),
        ("--hive-overwrite --incremental append --check-column id", "leave out --hive-overwrite"),
        ("--map-column-hive id=STRING", "--map-column-hive is not supported"),
        ("--as-sequencefile", "--as-sequencefile is not supported"),
    ],
)
def test_no_command_is_offered_that_would_mean_something_else(sqoop, flags, message):
    error = sqoop(f"--table orders --hive-import {flags}", code=2).stderr
    assert message in error
    assert "--connect" not in error
