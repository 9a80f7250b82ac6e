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
