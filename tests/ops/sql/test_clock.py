"""An expression's value depends on the job's one moment, and on nothing of the machine's."""

import datetime as dt
import os
import subprocess
import sys

import pyarrow as pa
import pytest

import etl
from etl.ops.sql.expression import parse
from etl.ops.steps.expressions import WithColumns
from etl.sinks.folder.commit_note import CommitNote
from tests.support import Numbers, from_table, numbers_in


def test_a_job_has_one_moment_and_the_next_job_another(client):
    part = etl.read(Numbers()).with_columns(a="now()")
    rows = etl.concat([part, part]).select("a", b="current_timestamp", c="ago(interval 0 day)")
    moments = []
    for _ in range(2):
        before = dt.datetime.now(dt.UTC)
        [moment] = {value for row in rows.to_arrow().to_pylist() for value in row.values()}
        assert before <= moment <= dt.datetime.now(dt.UTC)
        moments.append(moment)
    assert moments[0] < moments[1]


def test_all_forms_of_the_time_agree():
    agree = (
        "current_date = now()::date and today() = current_date and localtimestamp = now() "
        "and localtime = localtimestamp::time and age(current_date::timestamp) = interval 0 day"
    )
    assert etl.read(Numbers()).filter(agree).count() == 30


def test_more_than_columns_decide_a_value_from_the_clock():
    step = WithColumns({"later": parse("n + year(current_date)"), "next": parse("N + 1")})
    assert step.inputs_of("later", Numbers.schema) is None
    assert step.inputs_of("next", Numbers.schema) == {"n"}


def test_a_column_is_not_taken_for_the_time():
    rows = from_table(pa.table({"localtime": [1]}))
    with pytest.raises(etl.UsageError, match="Rename the column"):
        rows.select(x='"localtime"').count()


@pytest.mark.parametrize(
    ("first", "second", "resumes"),
    [
        ("n + 1", "n + 1", True),
        ("n + 1", "n + 2", False),
    ],
)
def test_a_job_resumes_only_with_the_same_values(tmp_path, first, second, resumes):
    source, out = Numbers(control=tmp_path), str(tmp_path / "out")
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError):
        etl.read(source).select(n=first).write_text(out, resume=True)
    (tmp_path / "fail-2").unlink()
    again = etl.read(source).select(n=second)
    if resumes:
        again.write_text(out, resume=True)
        assert numbers_in(out) == list(range(1, 31))
    else:
        with pytest.raises(etl.EtlError, match="Cannot resume"):
            again.write_text(out, resume=True)


def test_a_job_that_reads_the_clock_starts_again_and_has_one_moment(tmp_path):
    source, out = Numbers(control=tmp_path), tmp_path / "out"
    stamped = etl.read(source).with_columns(at="now()")
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError):
        stamped.write_parquet(out, resume=True)
    (tmp_path / "fail-2").unlink()
    assert stamped.write_parquet(out, resume=True).rows == 30
    assert etl.read_parquet(out).distinct("at").count() == 1


def test_an_append_that_died_after_its_commit_is_known_at_a_later_time(tmp_path, monkeypatch):
    stamped, out = etl.read(Numbers()).with_columns(at="now()"), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(CommitNote, "remove", lambda note: True)
        stamped.write_parquet(out, mode="append")
    stamped.write_parquet(out, mode="append", resume=True)
    assert etl.read_parquet(out).count() == 30


def test_the_machines_zone_and_locale_change_nothing():
    code = """
import etl, pyarrow as pa
from etl.ops.sql.expression import parse
from etl.ops.steps.expressions import WithColumns
from tests.support import from_table
rows = from_table(pa.table({"t": pa.array([1704067199], pa.timestamp("s", "Asia/Tokyo"))}))
text = "concat_ws('|', t, t::date, year(t), dayname(t), upper('i'), localtimestamp = now())"
print(rows.filter("t = '2023-12-31 23:59:59'").select(x=text).to_arrow()["x"][0])
"""
    env = os.environ | {"TZ": "Pacific/Kiritimati", "LC_ALL": "th_TH.UTF-8", "LANG": "th_TH.UTF-8"}
    run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert run.stdout == "2023-12-31 23:59:59+00|2023-12-31|2023|Sunday|I|true\n", run.stderr
