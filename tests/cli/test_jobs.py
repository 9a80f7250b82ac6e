"""`etl job`: saving a command, and running it as if it had been typed."""

import json
import os
import shlex
import shutil
import stat
from pathlib import Path

import pytest
import sqlalchemy as sa

from etl.cli.jobs.folder import JobFolder
from etl.errors import EtlError
from etl.storage.local import LocalStore
from tests.cli.helpers import change, text

INCREMENTAL = "--table orders --columns id --incremental append --check-column id"


@pytest.fixture
def job(run, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("ETL_JOBS_DIR", str(tmp_path / "jobs"))
    return lambda line, **checks: run("job", *shlex.split(line), **checks)


@pytest.fixture
def create(job):
    return lambda flags, **checks: job(
        f"--create j -- import --connect sqlite:///shop.db {flags}", **checks
    )


def ids(folder):
    return sorted(map(int, text(folder).split()))


def stored():
    return "".join(path.read_text() for path in Path("jobs").glob("*"))


def test_a_job_is_created_listed_shown_run_and_deleted(job, create):
    assert job("--list").stdout == "Available jobs:\n"
    create("--table orders --columns id --null-string=-m -- --schema main")
    assert not Path("orders").exists()
    assert job("-list").stdout == "Available jobs:\n  j\n"
    assert "--table orders --columns id --null-string=-m --schema main" in job("--show j").stdout
    assert "exists already" in create("--table notes", code=1).stderr
    assert json.loads(job("--exec j --json").stdout)["rows"] == 8
    job("--delete j")
    assert json.loads(job("--list --json").stdout) == {"jobs": []}
    assert os.listdir("jobs") == []
    assert ids("orders") == [1, 2, 3, 4, 5, 6, 7, 8]


def test_overrides_replace_flags_for_one_run(job, create):
    create("--table orders --columns id --where 'id < 3' --num-mappers 2 --append")
    job("--exec j -- --where 'id > 6' -m 1 --target-dir other --delete-target-dir")
    job("--exec j")
    assert (ids("other"), ids("orders")) == ([7, 8], [1, 2])
    assert len(list(Path("other").glob("part-*"))) == 1


def test_saved_flags_for_the_log_are_followed(job, create):
    create("--table orders --verbose --log-format json --json")
    result = job("--exec j")
    assert {json.loads(line)["level"] for line in result.stderr.splitlines()} == {"INFO"}
    assert json.loads(job("--exec j", code=1).stdout)["kind"] == "failed"


def test_paths_mean_what_they_did_where_they_were_typed(job, create, monkeypatch, tmp_path):
    create(INCREMENTAL)
    job("--create c -- convert orders orders.jsonl")
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    job("--exec j")
    job("--exec c")
    job("--exec j -- --target-dir here --delete-target-dir")
    assert os.listdir() == ["here"]
    assert len((tmp_path / "orders.jsonl").read_text().splitlines()) == 8


def test_only_sqoops_commands_run_without_their_directory(job, shop, monkeypatch, tmp_path):
    os.mkdir("gone")
    monkeypatch.chdir("gone")
    job(f"--create i -- import-all-tables --connect {shop} --warehouse-dir ../w --as-csvfile")
    job("--create c -- convert a.csv b.csv")
    monkeypatch.chdir(tmp_path)
    os.rmdir("gone")
    job("--exec i")
    assert {"notes", "orders"} <= set(os.listdir("w"))
    assert "Make that folder" in job("--exec c", code=1).stderr


def test_an_incremental_job_takes_each_row_once(job, create):
    change("DELETE FROM orders WHERE id = 5")
    create(f"{INCREMENTAL} --last-value 2")
    job("--exec j")
    change("INSERT INTO orders (id) VALUES (5), (9)")
    job("--exec j -- --dry-run")
    for _ in range(2):
        job("--exec j")
    assert ids("orders") == [3, 4, 5, 6, 7, 8, 9]
    assert "incremental.last.value = 9" in job("--show j").stdout


@pytest.mark.parametrize("elsewhere", ["", "--target-dir tuesday"])
def test_a_job_does_not_start_over_where_its_state_is_gone(job, create, elsewhere):
    create(f"{INCREMENTAL} --last-value 0")
    job("--exec j")
    shutil.move("orders", "taken")
    change("INSERT INTO orders (id) VALUES (9)")
    assert "`-- --last-value '8'`" in job(f"--exec j -- {elsewhere}", code=1).stderr
    job(f"--exec j -- {elsewhere} --last-value 8")
    change("INSERT INTO orders (id) VALUES (10)")
    job(f"--exec j -- {elsewhere}")
    assert ids("tuesday" if elsewhere else "orders") == [9, 10]


def test_a_job_starts_afresh_when_told_to(job, create):
    create(f"{INCREMENTAL} --last-value 6")
    job("--exec j")
    shutil.rmtree("orders")
    assert "`-- --delete-target-dir`" in job("--exec j", code=1).stderr
    job("--exec j -- --delete-target-dir")
    job("--exec j")
    assert ids("orders") == list(range(1, 9))


def test_a_job_follows_its_output_to_another_place(job, create):
    create(INCREMENTAL)
    job("--exec j")
    shutil.move("orders", "moved")
    change("INSERT INTO orders (id) VALUES (9)")
    job("--exec j -- --target-dir moved")
    assert ids("moved") == list(range(1, 10))


def test_no_row_is_repeated_if_a_run_is_not_recorded(job, create, monkeypatch):
    def run_unrecorded(line):
        def refuse_progress(self, name, old, new):
            if new.output:
                raise EtlError("The disk is full.")
            update(self, name, old, new)

        with monkeypatch.context() as patch:
            patch.setattr(JobFolder, "update", refuse_progress)
            assert "could not be updated" in job(line).stderr

    update = JobFolder.update
    create(f"{INCREMENTAL} --last-value 0")
    run_unrecorded("--exec j")
    job("--exec j")
    shutil.move("orders", "taken")
    change("INSERT INTO orders (id) VALUES (9)")
    run_unrecorded("--exec j -- --last-value 8")
    job("--exec j", code=1)
    job("--exec j -- --last-value 8")
    job("--exec j")
    assert (ids("taken"), ids("orders")) == (list(range(1, 9)), [9])


@pytest.mark.parametrize(
    "flags",
    [
        "--connect postgresql://db/shop --username ann --password s3cret",
        "--connect postgresql://db/shop --username ann -password=s3cret",
        "--connect postgresql://ann:s3cret@db/shop",
        "--connect postgresql://ann:p@s/s3cret@db/shop",
        "--connect postgresql://ann@db/shop?password=s3cret",
        "--connect jdbc:postgresql://db/shop?user=ann&password=s3cret",
        "--connect jdbc:mysql://ann:s3cret@db/shop",
        "--connect 'jdbc:sqlserver://db;user=ann;Password={a;s3cret};databaseName=shop'",
        "--connect jdbc:oracle:thin:ann/s3cret@db:1521:shop",
        "--connect 'jdbc:informix-sqli://db:9088/shop:INFORMIXSERVER=a;user=ann;password=s3cret'",
        "--connect jdbc:teradata://db/DATABASE=shop,USER=ann,PASSWORD=s3cret",
        "--options-file login.txt",
        "--connect postgresql://ann@db/shop -P -Dmapreduce.map.env=KEY=s3cret",
    ],
)
def test_a_password_is_left_out_and_asked_for(job, flags):
    Path("login.txt").write_text("--connect\npostgresql://ann@db/shop\n--password\ns3cret\n")
    said = job(f"--create j -- import --table orders {flags}").output + job("--show j").output
    assert "s3cret" not in said + stored()
    assert "--password-file PATH" in said
    assert all(part in stored() for part in ("ann", "shop", '"-P"'))


@pytest.mark.parametrize(
    "command",
    [
        "import --table t --connect jdbc:postgresql://db/shop?sslpassword=s3cret",
        "import --table t --connect 'jdbc:sqlserver://db;accessToken=s3cret'",
        "import --table t --connect 'jdbc:mysql://(host=db,user=ann,password=s3cret)/shop'",
        "import --table t --connect mysql://ann@db/shop?passwd=s3cret",
        "import --table t --connect mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Ds3cret",
        "import --table t --connect sqlite:///a --password-file sftp://ann:s3cret@host/file",
        "import --connect sqlite:///a --target-dir t -e \"SELECT dblink('password=s3cret')\"",
        "convert postgresql://ann:s3cret@db/shop --table t out",
        "convert --connect=jdbc:oracle:thin:ann/s3cret@db --table t out",
        "convert s3://bucket/in out --storage-option secret=s3cret",
        "convert s3://bucket/in out --storage-option=account_key=s3cret",
        "convert https://host/in.csv?X-Amz-Signature=s3cret out",
    ],
)
def test_any_other_secret_is_refused(job, command):
    error = job(f"--create j -- {command}", code=2).output
    assert "a job saves none" in error
    assert "s3cret" not in error + stored()


def test_what_only_resembles_a_secret_is_saved(job, create):
    create("--table orders --where \"password='x' OR at > '10:30@a'\" --target-dir a:b@c")
    job("--create c -- convert hdfs://nn:8020/a@b out --storage-option kerberos_keytab=/k")


def test_the_password_is_supplied_at_run_time(job, postgres_url):
    password = sa.make_url(postgres_url).password
    job(f"--create j -- import --connect {postgres_url} -e 'SELECT 7 AS n' --target-dir o --append")
    assert "--password-file" in job("--exec j", input="", code=2).stderr
    job("--exec j", input="wrong\n", code=1)
    job("--exec j", input=f"{password}\n")
    Path("password").write_text(password)
    job("--exec j -- --password-file password")
    job(f"--exec j -- --password {password}")
    job(f"--exec j -- --connect {postgres_url}")
    assert ids("o") == [7, 7, 7, 7]


@pytest.mark.parametrize(
    "name", ["../up", "/abs", ".", "..", ".etl-new-1", "a b*:%41", "订单.json"]
)
def test_a_name_is_no_path(job, name, tmp_path):
    job(f"--create '{name}' -- verify out")
    assert json.loads(job("--list --json").stdout) == {"jobs": [name]}
    assert {path.parent.name for path in tmp_path.rglob("*.json")} == {"jobs"}
    job(f"--delete '{name}'")
    assert os.listdir("jobs") == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "exactly one of"),
        ("--list --show j", "exactly one of"),
        ("--create j", "after --"),
        ("--create j -- job --list", "A job runs one of"),
        ("--create '' -- verify out", "cannot be empty"),
        (f"--create {'n' * 300} -- verify out", "too long"),
        ("--create j -- import --table t", "--connect"),
        ("--create j -- import --connect sqlite:///a --incremental append", "--check-column"),
        ("--create j -- import --connect sqlite:///a --hbase-table t", "not supported"),
        ("--list -- import", "takes nothing"),
        ("--list --meta-connect jdbc:hsqldb:hsql://host:16000/sqoop", "kept in a folder"),
        ("-Dsqoop.metastore.client.record.password=true --list", "--password-file"),
    ],
)
def test_bad_usage_saves_nothing(job, line, message):
    assert message in job(line, code=2).stderr
    assert not stored()


def test_a_file_that_cannot_be_used_says_why(job, create):
    create("--table orders")
    assert 'There is no job "k". Choose from: j.' in job("--exec k", code=1).stderr
    record = json.loads(stored())
    for content, message in [
        (json.dumps(record | {"version": 2}), "Upgrade"),
        (json.dumps(record | {"arguments": [1]}), "damaged"),
        (stored()[:20], "damaged"),
    ]:
        Path("jobs/j.json").write_text(content)
        assert message in job("--exec j", code=1).stderr
    job("--delete j")


def test_a_job_of_the_first_version_runs(job, tmp_path):
    os.mkdir("jobs")
    arguments = ["--connect", "sqlite:///shop.db", "--table", "orders", "--columns", "id"]
    record = {"version": 1, "command": "import", "arguments": arguments, "directory": str(tmp_path)}
    Path("jobs/a%2Eb.json").write_text(json.dumps(record))
    job("--exec a.b")
    assert len(ids("orders")) == 8


def test_a_job_appears_whole_or_not_at_all(job, create, monkeypatch):
    def refuse(self, source, target):
        assert json.loads(Path(source).read_text())["version"] == 1
        raise EtlError("The disk is gone.")

    monkeypatch.setattr(LocalStore, "rename", refuse)
    create("--table orders", code=1)
    assert os.listdir("jobs") == []


def test_the_users_own_folder_is_private(job, monkeypatch, tmp_path):
    monkeypatch.delenv("ETL_JOBS_DIR")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    job("--create j -- verify out")
    assert stat.S_IMODE(os.stat("data/dask-etl/jobs").st_mode) == 0o700


def test_jobs_are_shared_on_hdfs(job, hdfs_dir):
    shared = f"--meta-connect {hdfs_dir}/team/jobs"
    job(f"{shared} --create a:b -- import --connect sqlite:///shop.db {INCREMENTAL}")
    job(f"{shared} --exec a:b")
    assert json.loads(job(f"{shared} --show a:b --json").stdout)["last_value"] == "8"
    assert job("--list").stdout == "Available jobs:\n"
