"""What a write may and may not do to its target, on local disk and on HDFS."""

import gzip
import json
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.storage import resolve
from tests.support import Numbers, content, from_table, listing, numbers_in, put, wait_until

PARTS = ["part-m-00000", "part-m-00001", "part-m-00002"]


def write(out, source=None, **options):
    return etl.read(source or Numbers()).write_text(out, **options)


def test_an_output_is_parts_a_marker_and_a_manifest_and_nothing_else_is_left(any_dir):
    out = f"{any_dir}/new/folder"
    result = write(out)
    assert listing(out) == ["_SUCCESS", "_manifest.json", *PARTS]
    assert listing(f"{any_dir}/new") == ["folder"]
    assert numbers_in(out) == list(range(30))
    assert result.files == [f"{out}/{name}" for name in PARTS]
    assert (result.rows, result.bytes) == (30, 80)
    assert result.counters["MAP_INPUT_RECORDS"] == result.counters["MAP_OUTPUT_RECORDS"] == 30


def test_a_single_file_is_exactly_that_file(any_dir):
    write(f"{any_dir}/all.txt", single_file=True)
    assert listing(any_dir) == ["all.txt"]
    assert content(f"{any_dir}/all.txt") == "".join(f"{n}\n" for n in range(30)).encode()


@given(splits=st.integers(0, 9), parts=st.integers(1, 6))
def test_parts_gives_that_many_even_files_in_source_order(tmp_path_factory, splits, parts):
    out = tmp_path_factory.mktemp("parts") / "out"
    result = write(out, Numbers(splits), parts=parts)
    sizes = [len(numbers_in(file)) for file in result.files]
    assert len(sizes) == parts
    assert max(sizes) - min(sizes) <= 10
    assert numbers_in(out) == Numbers(splits).numbers


def test_an_existing_output_is_an_error_by_default(any_dir):
    write(out := f"{any_dir}/out")
    with pytest.raises(etl.EtlError, match=r'exists already.*mode="overwrite"'):
        write(out, Numbers(first=100))
    assert numbers_in(out) == list(range(30))
    assert listing(any_dir) == ["out"]


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_the_old_output_stays_when_the_last_split_raises(any_dir, tmp_path, mode):
    write(out := f"{any_dir}/out")
    (tmp_path / "fail-2").touch()
    with pytest.raises(RuntimeError, match="split 2 is broken"):
        write(out, Numbers(first=100, control=tmp_path), mode=mode)
    assert numbers_in(out) == list(range(30))
    assert etl.verify(out).rows == 30
    assert [name for name in listing(any_dir) if name[0] != "."] == ["out"]


def test_a_job_that_fails_at_once_leaves_not_even_a_folder(any_dir, tmp_path):
    (tmp_path / "fail-0").touch()
    with pytest.raises(RuntimeError):
        write(f"{any_dir}/a/b/out", Numbers(1, control=tmp_path))
    assert listing(any_dir) == []


def test_a_rerun_with_fewer_parts_leaves_only_the_new_ones(any_dir):
    write(out := f"{any_dir}/out")
    write(out, Numbers(1, first=100), mode="overwrite")
    assert numbers_in(out) == list(range(100, 110))
    assert listing(any_dir) == ["out"]


def test_a_file_and_a_folder_overwrite_each_other(any_dir):
    write(out := f"{any_dir}/out")
    for first, single in [(100, True), (200, True), (300, False)]:
        write(out, Numbers(first=first), mode="overwrite", single_file=single)
        assert numbers_in(out) == list(range(first, first + 30))
        assert listing(any_dir) == ["out"]


@pytest.mark.parametrize("read", ["out", "out/part-m-00001", "ou*/part-*"])
@pytest.mark.parametrize("target", ["out", "out/../out/", "."])
def test_overwrite_refuses_a_target_that_holds_an_input(any_dir, read, target):
    write(f"{any_dir}/out")
    with pytest.raises(etl.EtlError, match="an input of this job"):
        etl.read_text(f"{any_dir}/{read}").write_text(f"{any_dir}/{target}", mode="overwrite")
    assert etl.verify(f"{any_dir}/out").rows == 30
    assert listing(any_dir) == ["out"]


def test_overwrite_refuses_its_input_through_a_link(tmp_path):
    (tmp_path / "in.txt").write_text("1\n")
    (tmp_path / "link").symlink_to(tmp_path / "in.txt")
    with pytest.raises(etl.EtlError, match="is an input"):
        etl.read_text(tmp_path / "in.txt").write_text(
            tmp_path / "link", mode="overwrite", single_file=True
        )


def test_a_link_to_the_output_stays_a_link(tmp_path):
    write(tmp_path / "real")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write(tmp_path / "link", Numbers(1), mode="overwrite")
    assert (tmp_path / "link").is_symlink()
    assert numbers_in(tmp_path / "real") == list(range(10))


def test_a_store_without_atomic_rename_is_refused():
    with pytest.raises(etl.EtlError, match="rename"):
        write("memory://bucket/out")


def test_append_numbers_after_every_name_there_ever_was(any_dir):
    write(out := f"{any_dir}/out")
    put(f"{out}/part-m-00007", b"-1\n")
    result = write(out, Numbers(2, first=30), mode="append")
    assert result.files == [f"{out}/part-m-00008", f"{out}/part-m-00009"]
    assert result.rows == 20
    assert numbers_in(out) == [*range(30), -1, *range(30, 50)]


def test_append_makes_a_missing_output_and_extends_its_partitions(any_dir):
    rows = etl.read(Numbers()).with_columns(high=pc.field("n") >= 15)
    for _ in range(2):
        rows.write_parquet(f"{any_dir}/out", mode="append", partition_by="high")
    assert etl.verify(f"{any_dir}/out").rows == 60
    assert sorted(etl.read_parquet(f"{any_dir}/out").to_arrow()["n"].to_pylist()) == sorted(
        [*range(30)] * 2
    )


def test_append_extends_text_that_sqoop_wrote(any_dir):
    put(f"{any_dir}/out/part-m-00003", b"-1\n")
    write(f"{any_dir}/out", mode="append")
    assert numbers_in(f"{any_dir}/out") == [-1, *range(30)]
    assert len(etl.verify(f"{any_dir}/out").files) == 4


@pytest.mark.parametrize("name", ["part-m-00000", "part-m-00000.gz"])
def test_append_refuses_text_with_other_fields_than_another_tools(tmp_path, name):
    put(f"{tmp_path}/out/{name}", (gzip.compress if "gz" in name else bytes)(b"1,a\n2,b\n"))
    rows, out = from_table(pa.table({"n": [3], "s": ["c"], "more": [0]})), tmp_path / "out"
    with pytest.raises(etl.EtlError, match=r"have 2 columns.*lines have 1\. .*delimiter="):
        rows.select("n", "s").write_text(out, mode="append")
    with pytest.raises(etl.EtlError, match=r"have 3 columns.*lines have 2\."):
        rows.write_text(out, mode="append", style=etl.SqoopText())
    rows.select("n", "s").write_text(out, mode="append", delimiter=",")
    assert etl.read_text(out).to_arrow()["line"].to_pylist() == ["1,a", "2,b", "3,c"]


def test_append_removes_the_parquet_summary_that_would_hide_its_rows(tmp_path):
    dd.from_dict({"n": [-1]}, npartitions=1).to_parquet(
        tmp_path, write_metadata_file=True, write_index=False
    )
    etl.read(Numbers(1)).write_parquet(tmp_path, mode="append")
    assert sorted(dd.read_parquet(tmp_path).compute()["n"]) == [-1, *range(10)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1]}, 'new rows lack column "b"'),
        ({"a": [1], "b": ["x"], "c": [1]}, 'output lacks column "c"'),
        ({"a": [1.5], "b": ["x"]}, '"a" is int64 there, and double'),
        ({"a": ["1"], "b": ["x"]}, '"a" is int64 there, and string'),
    ],
)
@pytest.mark.parametrize("ours", [True, False])
def test_append_refuses_another_schema(tmp_path, ours, columns, message):
    table, out = pa.table({"a": [1], "b": ["x"]}), tmp_path / "out"
    if ours:
        from_table(table).write_parquet(out)
    else:
        out.mkdir()
        pq.write_table(table, out / "part-00000.snappy.parquet")
    with pytest.raises(etl.EtlError, match=message):
        from_table(pa.table(columns)).write_parquet(out, mode="append")
    assert pq.read_table(out) == table


def test_append_fits_narrower_rows_to_the_output(tmp_path):
    from_table(pa.table({"a": [1], "b": ["x"]})).write_parquet(out := tmp_path / "out")
    narrow = pa.table({"b": [None], "a": pa.array([2], pa.int8())})
    result = from_table(narrow).write_parquet(out, mode="append")
    assert pq.read_table(result.files[0]) == pa.table({"a": [2], "b": pa.nulls(1, pa.string())})


@pytest.mark.parametrize("options", [{"mode": "append"}, {"mode": "merge", "key": "a"}])
def test_the_advice_for_a_column_that_was_all_null_at_first_keeps_every_row(tmp_path, options):
    rows = [{"a": 1, "b": None}, {"a": 2, "b": "x"}]

    def load(row, out, schema=None):
        made = from_table(pa.table({"n": [0]})).flat_map(lambda _: [row], schema=schema)
        made.write_parquet(tmp_path / out, **options)

    load(rows[0], "out")
    with pytest.raises(etl.EtlError, match="with schema=, and write to another path"):
        load(rows[1], "out")
    for row in rows:
        load(row, "other", {"b": pa.string()})
    assert etl.read_parquet(tmp_path / "other").to_arrow().to_pylist() == rows


def test_append_refuses_another_format_or_dialect(tmp_path):
    write(out := tmp_path / "out")
    with pytest.raises(etl.EtlError, match="format is 'text'"):
        etl.read(Numbers()).write_csv(out, mode="append")
    with pytest.raises(etl.EtlError, match="delimiter"):
        write(out, mode="append", delimiter=",")


def test_a_new_run_fences_out_a_live_one(any_dir, tmp_path):
    out, slow = f"{any_dir}/out", Numbers(1, control=tmp_path)
    (tmp_path / "wait-0").touch()
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(write, out, slow, mode="overwrite")
        try:
            wait_until(slow.reads)
            write(out, Numbers(first=100))
        finally:
            (tmp_path / "wait-0").unlink()
        with pytest.raises(etl.EtlError, match="A later job began to write"):
            earlier.result()
    assert numbers_in(out) == list(range(100, 130))
    assert listing(any_dir) == ["out"]


def test_overwrites_that_start_together_never_mix(any_dir):
    def run(first):
        start.wait()
        try:
            write(out, Numbers(2, first=first), mode="overwrite")
        except etl.EtlError as error:
            return str(error)
        return list(range(first, first + 20))

    for trial in range(4):
        out, start = f"{any_dir}/{trial}", threading.Barrier(3)
        with ThreadPoolExecutor(3) as pool:
            outcomes = list(pool.map(run, [100, 200, 300]))
        won = [each for each in outcomes if isinstance(each, list)]
        assert all("A later job" in each for each in outcomes if each not in won), outcomes
        assert numbers_in(out) in won
        etl.verify(out)


def test_a_job_that_is_refused_does_not_fence_out_a_live_one(tmp_path):
    def rival(table):
        with pytest.raises(etl.EtlError, match="format is 'text'"):
            etl.read(Numbers()).write_csv(out, mode="append")
        return table

    write(out := tmp_path / "out")
    with dask.config.set(scheduler="sync"):
        assert etl.read(Numbers(1)).map_batches(rival).write_text(out, mode="append").rows == 10


def test_an_append_does_not_replace_a_folder_that_another_tool_made_meanwhile(tmp_path):
    def other_tool(table):
        put(f"{tmp_path}/out/part-00000", b"-1\n")
        return table

    with pytest.raises(etl.EtlError, match="exists"):
        etl.read(Numbers(1)).map_batches(other_tool).write_text(tmp_path / "out", mode="append")
    assert numbers_in(tmp_path / "out") == [-1]


def test_an_overwrite_that_the_first_release_left_half_done_is_undone(tmp_path):
    write(out := tmp_path / "out")
    run = tmp_path / f".out.etl-staging/{1:012d}-{0:016x}"
    (run / "new").mkdir(parents=True)
    out.rename(run / "old")
    with pytest.raises(etl.EtlError, match="exists already"):
        write(out, Numbers(first=100))
    assert numbers_in(out) == list(range(30))


def test_an_append_that_the_first_release_left_half_done_is_undone(tmp_path):
    write(out := tmp_path / "out")
    run = tmp_path / f".out.etl-staging/{1:012d}-{0:016x}"
    put(f"{run}/undo.json", b'{"files": ["part-m-00003", "part-m-00004"]}')
    out.rename(run / "base")
    (run / "base/_manifest.json").rename(run / "earlier-manifest.json")
    put(f"{run}/base/_manifest.json", b"the new one")
    put(f"{run}/base/part-m-00003", b"-1\n")
    write(out, Numbers(1, first=30), mode="append")
    assert numbers_in(out) == list(range(40))
    assert etl.verify(out).rows == 40


def test_the_manifest_holds_the_schema_the_plan_and_each_file(tmp_path):
    write(tmp_path / "out")
    record = json.loads((tmp_path / "out/_manifest.json").read_text())
    assert record["version"] == 1
    assert record["columns"] == {"n": "int64"}
    assert record["job"]["plans"] == [[0, 1, 2]]
    assert record["files"][0] == {
        "path": "part-m-00000",
        "rows": 10,
        "bytes": 20,
        "checksum": f"crc32:{zlib.crc32(content(tmp_path / 'out/part-m-00000')):08x}",
    }


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("part-m-00001", None, "part-m-00001 is missing"),
        ("part-m-00009", b"1\n", "part-m-00009 is extra"),
        ("part-m-00001", b"10\n", "part-m-00001 is cut"),
        ("part-m-00001", b"11\n" * 10, "part-m-00001 is altered"),
        ("_SUCCESS", None, "_SUCCESS is missing"),
        ("_manifest.json", None, "has no _manifest.json"),
        ("_manifest.json", b'{"version": 1, "for', "is damaged"),
        ("_manifest.json", b'{"version": 99}', "Upgrade dask-etl"),
    ],
)
def test_verify_names_what_is_wrong(any_dir, name, data, message):
    write(out := f"{any_dir}/out")
    if data is None:
        store, path = resolve(f"{out}/{name}")
        store.delete(path)
    else:
        put(f"{out}/{name}", data)
    with pytest.raises(etl.EtlError, match=message):
        etl.verify(out)
