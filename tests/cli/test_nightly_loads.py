"""`etl convert` keeps an output in step night after night, and `etl history` tells how."""

import json
import shlex
from pathlib import Path

import pytest

import etl
from tests.cli.helpers import change


@pytest.fixture
def convert(run, shop):
    def convert(line, **checks):
        return run("convert", *shlex.split(line.replace("SHOP", shop)), **checks)

    return convert


def column(name, path="out"):
    return sorted(etl.read_parquet(path).to_arrow()[name].to_pylist(), key=str)


@pytest.mark.parametrize("key", ["--key a,b", "--key a --key b"])
def test_a_merge_makes_a_folder_whatever_its_name(convert, key):
    for rows in ("1,1,x\n1,2,x\n", "1,2,y\n2,2,y\n"):
        Path("in.csv").write_text(f"a,b,v\n{rows}")
        shown = convert(f"in.csv out.parquet --mode merge {key}").stdout
    assert column("v", "out.parquet") == ["x", "y", "y"]
    assert "Merged: 1 inserted, 1 replaced" in shown


def test_a_table_is_loaded_by_a_cursor(run, convert):
    load = "SHOP --table orders out --incremental --check-column id --mode append --json"
    first = json.loads(convert(f"{load} --last-value 7 --include-last --lookback 100").stdout)
    change("INSERT INTO orders (id) VALUES (9)")
    second = json.loads(convert(f"{load} --last-value 7 --include-last").stdout)
    assert [(each["rows"], each["last_value"]) for each in (first, second)] == [(2, "8"), (1, "9")]

    listed = json.loads(run("history", "out", "--json").stdout)
    assert [(each["rows"], each["last_value"]) for each in listed["runs"]] == [(1, 9), (2, 8)]
    assert run("history", "out", "-n", "1").stdout.startswith(f"1 run of {listed['path']}")


def test_a_long_history_says_how_to_see_the_rest(run, convert):
    Path("in.txt").write_text("a\n")
    for _ in range(22):
        convert("in.txt out --overwrite")
    shown = run("history", "out").stdout
    assert (shown.count("overwrite "), shown.split()[-2:]) == (20, ["--limit", "22"])
    assert run("history", "out", "--limit", "22").stdout.count("overwrite ") == 22


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--mode merge", 'mode="merge" is --mode merge; key= is --key'),
        ("--deletes remove", 'deletes="remove" is --deletes remove; mode="merge" is --mode merge'),
        ("--mode merge --key id --max-deletes 0.1", "max_deletes= is --max-deletes"),
        ("--schema-change evolve", "is --schema-change evolve"),
        ("--check-column id", "--check-column goes with --incremental"),
        ("--last-value 3", "incremental= is --incremental, with --check-column"),
        ("--incremental id", "name a cursor with --check-column"),
        ("--with-path", "--with-path does not apply to SQL"),
    ],
)
def test_flags_that_do_not_go_together_are_named(convert, line, words):
    assert words in convert(f"SHOP --table orders out {line}", code=2).stderr
    assert not Path("out").exists()
