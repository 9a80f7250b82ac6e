import pyarrow as pa
import pytest

import etl
from tests.sinks.folder.test_overlap import overtaken_by
from tests.sources.incremental.jobs import files_in, job_on, numbered
from tests.support import content, from_table, put


def night(n):
    return from_table(pa.table({"n": [n, -n], "day": ["a", "b"], "note": ['x,"\t\n', None]}))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("parquet", {"compression": "zstd"}),
        ("csv", {"header": False, "delimiter": ";"}),
        ("jsonl", {}),
        ("text", {"escape": "\\"}),
        ("text", {"style": etl.SqoopText(escaped_by="\\")}),
    ],
)
def test_compaction_gives_the_file_that_one_write_would_have(any_dir, format, options):
    for n in range(3):
        getattr(night(n), f"write_{format}")(f"{any_dir}/out", mode="append", **options)
    whole = from_table(etl.concat([night(n) for n in range(3)]).to_arrow())
    (expected,) = getattr(whole, f"write_{format}")(f"{any_dir}/whole", **options).files
    (found,) = etl.compact(f"{any_dir}/out").files
    assert etl.verify(f"{any_dir}/out").files == [found]
    if format == "parquet":
        assert etl.read_parquet(found).to_arrow() == whole.to_arrow()
    else:
        assert content(found) == content(expected)


def test_each_partition_is_compacted_by_itself_on_a_cluster_and_only_once(tmp_path, client):
    out = tmp_path / "lake" / "out"
    for n in range(3):
        night(n).write_parquet(out, mode="append", partition_by="day")
    put(f"{out}/_README", b"mine")
    rows = etl.read_parquet(out).to_arrow()
    assert len(etl.compact(out).files) == len(etl.verify(out).files) == 2
    assert etl.read_parquet(out).to_arrow() == rows
    assert content(f"{out}/_README") == b"mine"
    before = files_in(out)
    assert etl.compact(out).files == []
    assert files_in(out) == before
    assert etl.history(out)[0].mode == "compact"


def test_large_parts_stay(tmp_path):
    parts = [
        from_table(pa.table({"n": range(rows)})).write_csv(tmp_path / "out", mode="append").files[0]
        for rows in (1, 1000, 1)
    ]
    (joined,) = etl.compact(tmp_path / "out", part_size="4kB").files
    assert etl.verify(tmp_path / "out").files == [parts[1], joined]


@pytest.mark.parametrize(
    "options", [{"mode": "append"}, {"mode": "merge", "key": "id", "deletes": "remove"}]
)
def test_an_incremental_load_goes_on_where_it_was(sqlite, tmp_path, options):
    job = job_on(sqlite, tmp_path)
    for n in range(6, 10):
        job.insert(*numbered([n]))
        result = job.read().write_parquet(job.out, **options)
        if n == 8:
            assert etl.compact(job.out).rows == 8
    assert result.counters["MAP_INPUT_RECORDS"] == 1
    assert job.output == job.source


def test_a_damaged_part_stops_it(tmp_path):
    out = tmp_path / "out"
    first, _ = (night(n).write_csv(out, mode="append").files[0] for n in range(2))
    put(first, content(first)[:-1])
    with pytest.raises(etl.EtlError, match="has changed since its last job"):
        etl.compact(out)


def test_a_failed_compaction_leaves_nothing_that_a_resume_would_refuse(tmp_path, monkeypatch):
    out = tmp_path / "out"
    for n in (1, 2):
        night(n).write_parquet(out, mode="merge", key="n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr("etl.sinks.folder.publish.publish", lambda *_: 1 / 0)
        etl.compact(out)
    assert night(3).write_parquet(out, mode="merge", key="n", resume=True).rows == 2


def test_with_nothing_to_join_it_leaves_a_running_merge_alone(tmp_path):
    night(1).write_parquet(out := tmp_path / "out")
    with overtaken_by(lambda: etl.compact(out)):
        night(2).write_parquet(out, mode="merge", key="n")
    assert etl.verify(out).rows == 4
