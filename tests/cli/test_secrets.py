"""A password or a salt on the command line is neither repeated nor saved."""

import shlex
from pathlib import Path

import dask
import pytest

import etl
from tests.support import journalled, wait_until

IMPORT_FAULTS = [
    "--password s3cret --hive-import",
    "--password=s3cret --hive-import",
    "--where \"md5('s3cret') > ''\" --hive-import",
    "-Dmapreduce.map.env=KEY=s3cret --hive-import",
    *("-ps3cret", "-Ps3cret", "-ms3cret", "-zs3cret", "-es3cret", "-Ds3cret", "-s3cret"),
    *("--passwords3cret", "--password:s3cret", "'--password s3cret'", "--append=s3cret"),
    *("--pasword=s3cret", "--pasword s3cret", "-P s3cret", "-Dfs.s3a.secret.key=s3cret"),
    *("-m s3cret", "--incremental s3cret", "--escaped-by s3cret", "--type s3cret"),
    *("--username --password=s3cret", "--password a --password s3cret"),
]


@pytest.mark.parametrize(
    "args",
    [
        *(f"import --connect x {flags}" for flags in IMPORT_FAULTS),
        "import --connect postgresql://ann:p@s3cret@db/shop --hive-import",
        "import --connect jdbc:postgresql://db/shop?password=s3cret --hive-import",
        "import --connect jdbc:oracle:thin:ann/s3cret@db --hive-import",
        "import-all-tables --connect x -ps3cret",
        *("s3cret import", "--passwords3cret import", "verify out s3cret"),
        *("convert a b --passwords3cret", "plan a --splits s3cret", "plan a --fetch-size=s3cret"),
        *("plan a --earliest-year s3cret", "wordcount a b --storage-option s3cret"),
    ],
)
def test_bad_usage_shows_no_password(run, args):
    assert "3cret" not in run(*shlex.split(args), code=2).output


@pytest.mark.parametrize("url", ["postgresql//ann:s3cret@db/shop", "db/shop;password=s3cret"])
@pytest.mark.parametrize("command", ["plan", "verify"])
def test_a_url_that_is_taken_for_a_path_shows_no_password(run, command, url):
    assert "s3cret" not in run(command, url, code=1).output


@pytest.mark.parametrize(
    "source",
    [
        "-e \"SELECT id, length('s3cret' || region) AS n FROM orders\" --split-by id",
        "--table orders --where \"length('s3cret') > 0\"",
        "--table orders --where \"length('s3cret') > 0\" --incremental append --check-column id",
    ],
)
def test_a_salt_is_in_no_plan_report_or_file(sqoop, source):
    for flags in ("--dry-run", "--dry-run --json", ""):
        assert "s3cret" not in sqoop(f"{source} --target-dir out {flags}").output
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert Path("out/_manifest.json") in files
    assert not [path for path in files if b"s3cret" in path.read_bytes()]


def test_a_salt_is_not_in_the_journal_or_the_error_of_a_failed_job(run, shop):
    def fail_on_the_second(table):
        if table["id"][0].as_py() == 2:
            wait_until(lambda: journalled(Path("out").absolute()))
            raise etl.EtlError("Bad row.")
        return table

    notes = etl.read_sql(shop, "notes", where="length('s3cret') > 0", splits=2)
    with (
        dask.config.set(num_workers=2),
        pytest.raises(etl.EtlError, match="While reading") as error,
    ):
        notes.map_batches(fail_on_the_second).write_parquet("out")
    saved = "".join(path.read_text() for path in Path().rglob("*.json"))
    assert "<where>" in saved
    assert "s3cret" not in saved + str(error.value.__notes__)


def test_a_column_named_after_its_salt_needs_a_name(run, mysql_url):
    command = ["import", "--connect", mysql_url, "--target-dir", "out", "-e"]
    error = run(*command, "SELECT md5('s3cret')", code=2).stderr
    assert "with AS" in error
    assert "s3cret" not in error
    run(*command, "SELECT md5('s3cret') AS hashed")
    assert "s3cret" not in Path("out/_manifest.json").read_text()
