"""`etl convert` keeps an output in step night after night, and `etl history` tells how."""

import json
import re
import shlex
from pathlib import Path

import pyarrow.compute as pc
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


def follow(convert, line, advice):
    """Fail, find `advice` in the error's last line, and run again with it."""
    assert advice in convert(line, code=1).stderr.splitlines()[-1]
    return convert(f"{line} {advice}")


def test_a_schema_evolves_when_the_advice_is_followed(run, convert):
    Path("1.csv").write_text("id,n\n1,1\n")
    Path("2.csv").write_text("id,n,note\n2,5000000000,new\n")
    convert("1.csv out --type n=int32")
    follow(convert, "2.csv out --mode append", "--schema-change evolve")
    assert column("note") == [None, "new"]
    last = etl.history("out")[0]
    assert (last.columns_added, last.columns_widened) == ({"note": "string"}, {"n": "int64"})
    assert (last.parts_removed, last.total_rows) == (1, 2)
    assert "added note, widened n to int64" in run("history", "out").stdout


@pytest.mark.parametrize(
    ("ending", "content", "flags"),
    [("csv", "n,m\n1,2\n", ""), ("jsonl", '{"n": 1}\n', ""), ("txt", "1\n", "--columns line")],
)
def test_only_new_files_are_loaded(convert, ending, content, flags):
    Path("in").mkdir()
    for day in "12":
        Path(f"in/{day}.{ending}").write_text(content)
        convert(f"in out --incremental --mode append --with-path {flags}")
    assert [Path(path).stem for path in column("path")] == ["1", "2"]


def test_the_cap_on_rows_reaches_the_reader(convert, monkeypatch):
    seen, read_sql = [], etl.read_sql
    monkeypatch.setattr(etl, "read_sql", lambda *a, **k: seen.append(k) or read_sql(*a, **k))
    convert("SHOP --table orders out --max-rows-per-second 1000")
    assert (seen[0]["max_rows_per_second"], len(column("id"))) == (1000, 8)


@pytest.mark.parametrize(("advice", "expected"), [("skip", [1]), ("reload", [1, 22])])
def test_a_changed_file_is_settled_as_advised(convert, advice, expected):
    load = "in.jsonl out --incremental --mode append"
    Path("in.jsonl").write_text('{"n": 1}\n')
    convert(load)
    Path("in.jsonl").write_text('{"n": 22}\n')
    follow(convert, load, f"--on-change {advice}")
    assert column("n") == expected


def test_a_load_starts_on_an_output_that_has_rows(convert):
    for n in "12":
        Path(f"{n}.jsonl").write_text(f'{{"n": {n}}}\n')
    convert("1.jsonl some")
    convert("1.jsonl none")
    follow(convert, "2.jsonl none --incremental --mode append", "--loaded ''")
    convert("*.jsonl some --incremental --mode append --loaded 1.*")
    assert column("n", "some") == column("n", "none") == [1, 2]


@pytest.mark.parametrize("cursor", ["", "--check-column id"])
@pytest.mark.parametrize(("deletes", "change_name"), [("remove", "removed"), ("flag", "flagged")])
def test_a_mirror_loses_most_of_its_rows_only_as_advised(convert, cursor, deletes, change_name):
    load = f"SHOP --table orders out --incremental {cursor} --mode merge --key id"
    convert(load := f"{load} --deletes {deletes}")
    change("DELETE FROM orders WHERE id > 2")
    last_line = convert(load, code=range(1, 3)).stderr.splitlines()[-1]
    advice = re.search(r"--max-deletes [\d.]*\d", last_line)[0]
    assert f"6 {change_name}" in convert(f"{load} {advice}").stdout
    assert etl.history("out")[0].changes[change_name] == 6
    rows = etl.read_parquet("out")
    assert (rows.filter(~pc.field("_deleted")) if deletes == "flag" else rows).count() == 2


def test_small_appends_are_compacted_and_the_load_goes_on(run, convert):
    load = "SHOP --table orders out --incremental --check-column id --mode append"
    for n in (9, 10, 11):
        convert(load)
        change(f"INSERT INTO orders (id) VALUES ({n})")
    assert json.loads(run("compact", "out", "--part-size", "1KiB", "--json").stdout)["files"] == []
    assert json.loads(run("compact", "out", "--json").stdout)["rows"] == 10
    convert(load)
    assert sorted(column("id")) == list(range(1, 12))
    last = etl.history("out")[1]
    assert (last.mode, last.parts_written, last.parts_removed) == ("compact", 1, 3)
    assert "From orders in" in run("history", "out").stdout
    assert "is --part-size" in run("compact", "out", "--part-size", "big", code=2).stderr


def test_a_backfill_replaces_its_partitions(convert):
    Path("all.csv").write_text("day,n\n1,1\n2,2\n")
    Path("fixed.csv").write_text("day,n\n2,20\n")
    convert("all.csv out --partition-by day")
    backfill = "fixed.csv out --mode overwrite_partitions"
    assert "is --partition-by" in convert(backfill, code=2).stderr
    convert(f"{backfill} --partition-by day")
    assert column("n") == [1, 20]
    last = etl.history("out")[0]
    assert (last.mode, last.parts_removed, last.total_rows) == ("overwrite_partitions", 1, 2)
