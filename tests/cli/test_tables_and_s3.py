"""Hive and Iceberg tables as the input and output of `convert`, and S3 in Sqoop's commands."""

import json
import os
import shlex
import uuid
from pathlib import Path

import pytest

import etl
from tests.cli.helpers import change


def test_rows_pass_through_hive_and_iceberg(run, metastore, hive_database):
    rows = "id,day\n1,2024-01-31\n2,2024-02-01\n"
    Path("in.csv").write_text(rows)

    def command(line):
        line = line.replace("HIVE", f"hive:{hive_database}.t --metastore {metastore}")
        return run(*shlex.split(line.replace("ICEBERG", "iceberg:db.t --warehouse lake"))).stdout

    command("convert in.csv HIVE --to text --out-delimiter , --partition-by day")
    for where, splits in (("true", 2), ("day > '2024-01-31'", 1)):
        assert len(json.loads(command(f'plan HIVE --where "{where}" --json'))["splits"]) == splits
    command("convert HIVE ICEBERG --partition-by 'month(day), bucket(4, id)'")
    command("convert HIVE ICEBERG --mode merge --key id")
    assert len(json.loads(command("plan ICEBERG --json"))["splits"]) in (1, 2)
    command("convert ICEBERG out.csv")
    assert sorted(Path("out.csv").read_text().split()) == sorted(rows.split())
    command(
        "convert ICEBERG sqlite:///back.db --table t --columns id --where \"day < '2024-02-01'\""
    )
    assert etl.read_sql("sqlite:///back.db", "t").to_arrow().to_pylist() == [{"id": 1}]


def test_iceberg_names_its_flag_and_reports_its_snapshot(run, shop):
    line = f"convert {shop} --table orders iceberg:db.t --incremental --mode merge --key id"
    words = f"{line} --deletes flag --flag-column gone --json".split()
    first = json.loads(run(*words).stdout)["snapshot_id"]
    change("DELETE FROM orders WHERE id = 1")
    run(*words)
    assert etl.read_iceberg("db.t").filter("gone").count() == 1
    run("convert", "iceberg:db.t", "first", "--snapshot-id", first)
    assert etl.read_parquet("first").filter("gone").count() == 0


def test_hive_takes_types_storage_options_and_keeps_its_location(run, metastore, hive_database):
    table = f"hive:{hive_database}.t --metastore {metastore}"
    for value in (1, 2):
        Path("in.csv").write_text(f"id\n{value}\n")
        flags = "--location t --keep-location --overwrite --out-storage-option replication=1"
        run(*f"convert in.csv {table} {flags}".split())
    assert etl.read_parquet("t").to_arrow().to_pylist() == [{"id": 2}]
    flags = "--type id=string --max-record-size 1MiB --storage-option replication=1"
    run(*f"convert {table} out {flags}".split())
    assert etl.read_parquet("out").to_arrow().to_pylist() == [{"id": "2"}]


@pytest.mark.parametrize("command", ["verify", "compact", "history", "wordcount in.txt"])
def test_a_table_is_not_taken_for_a_folder(run, command):
    assert "no Hive table" in run(*command.split(), "hive:d.t", code=2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in.csv out --metastore x", "hive:db.table"),
        ("in.csv iceberg:d.t --metastore x", "--catalog"),
        ("in.csv hive://d/t", "without slashes"),
        ("in.csv out --location x", "--location applies only"),
        ("in.csv iceberg:d.t --to orc", "--to does not apply"),
        ("in.csv hive:d.t --resume", "--resume does not apply"),
        ("in.csv hive:d.t --out-table t", "--out-table"),
        ("in.csv hive:d.t out", "the only input"),
        ("iceberg:d.t out --incremental", "does not apply to Iceberg input"),
        ("in.csv hive:d.t", "is --metastore"),
    ],
)
def test_bad_usage_says_what_to_do(run, line, message):
    Path("in.csv").write_text("id\n1\n")
    assert message in run("convert", *line.split(), code=2).stderr


@pytest.fixture
def bucket(s3_url):
    from etl.storage import resolve_output

    yield (folder := f"{s3_url.rstrip('/')}/cli-{uuid.uuid4().hex}")
    store, path = resolve_output(folder, None)
    store.delete(path)


def test_sqoops_commands_work_on_s3(run, shop, bucket):
    every = ["import-all-tables", "--connect", shop, "--warehouse-dir", bucket, "--as-parquetfile"]
    for _ in range(2):
        run(*every, "--append", "--validate")
    assert etl.read_parquet(f"{bucket}/notes").count() == 4

    job, orders = ["job", "--meta-connect", "jobs"], ["--connect", shop, "--table", "orders"]
    increments = f"--target-dir {bucket}/new --incremental append --check-column id".split()
    run(*job, "--create", "j", "--", "import", *orders, *increments)
    for n in (9, 10):
        run(*job, "--exec", "j")
        change(f"INSERT INTO orders (id) VALUES ({n})")
    assert "last.value = 9" in run(*job, "--show", "j").stdout

    change("DELETE FROM orders")
    run("export", *orders, "--export-dir", f"{bucket}/new")
    assert sorted(etl.read_sql(shop, "orders").to_arrow()["id"].to_pylist()) == list(range(1, 10))
    statement = run("import", *orders, "--target-dir", f"{bucket}/ddl", "--hive-ddl").stdout
    assert f"{bucket}/ddl'" in statement


def test_keys_in_a_url_are_refused_and_not_shown(sqoop, s3_url):
    said = sqoop(f"--table orders --target-dir {s3_url.replace('//', '//k:s3cret@')}/x", code=2)
    assert ("AWS_ACCESS_KEY_ID" in said.stderr, "s3cret" in said.output) == (True, False)


@pytest.mark.parametrize("flag", ["--storage-option", "--out-storage-option"])
def test_storage_options_reach_an_output_on_s3(run, bucket, flag):
    Path("in.txt").write_text("a\n")
    for command in ("convert", "wordcount"):
        words = [command, "in.txt", f"{bucket}/{command}"]
        assert "nonsense" in run(*words, flag, "nonsense=1", code=2).stderr
        run(*words, flag, f"endpoint_url={os.environ['AWS_ENDPOINT_URL']}")
    assert "nonsense" in run("history", words[2], "--storage-option", "nonsense=1", code=2).stderr
