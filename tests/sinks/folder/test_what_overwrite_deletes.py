"""An overwrite deletes what jobs wrote, and nothing else."""

import pyarrow.compute as pc
import pytest

import etl
from tests.support import Numbers, content, listing, numbers_in, put

UUID = "5e1c8f2a-0c1d-4e0b-9a57-3f0e6d1b2c4a"
FRESH = ["_SUCCESS", "_manifest.json", "part-m-00000"]


def overwrite(out, rows=None, **options):
    return (rows or etl.read(Numbers(1, first=100))).write_text(out, mode="overwrite", **options)


def fill(folder, names):
    for name in names:
        put(f"{folder}/{name}", b"mine")


def untouched(folder, names):
    return all(content(f"{folder}/{name}") == b"mine" for name in names)


@pytest.mark.parametrize(
    "name",
    [
        *("notes.txt", "thesis/draft.tex", "day=1/notes.txt", "part-1 of my novel.doc"),
        *("202401_15.xlsx", "202401_15.csv", "202401_15", "000000_0.bak", "part-1.docx"),
        *("part-1.csv", "part.1.rar", "part-00001.pdf", "part-m-00000.orig", "scan-r-00001.csv"),
        *(f"{UUID}.jpg", "part-m-00000-copy.parquet", "1.partial"),
    ],
)
def test_a_file_that_no_tool_would_have_named_so_is_named(tmp_path, name):
    fill(tmp_path / "out", names := ["_SUCCESS", "part-m-00000", name])
    with pytest.raises(etl.EtlError, match=r"holds .* not the output of a job"):
        overwrite(tmp_path / "out")
    assert untouched(tmp_path / "out", names)
    (tmp_path / "out" / name.removesuffix("/draft.tex")).rename(tmp_path / "moved")
    overwrite(tmp_path / "out")
    assert listing(tmp_path / "out") == FRESH


@pytest.mark.parametrize("name", [".bashrc", ".ssh/id"])
def test_a_folder_with_only_a_persons_hidden_files_is_no_output(any_dir, name):
    fill(f"{any_dir}/home", [name])
    with pytest.raises(etl.EtlError, match="not the output of a job"):
        overwrite(f"{any_dir}/home")


@pytest.mark.parametrize(
    "names",
    [
        ["_SUCCESS", "._SUCCESS.crc", "part-r-00000", ".part-r-00000.crc", "part-00001.deflate"],
        ["errors-m-00000.gz", "part-m-00000.avro", "part-r-00000.snappy.parquet"],
        [f"day=1/part-00000-{UUID}.c000.snappy.parquet", f"part-00000-{UUID}-c000.csv.gz"],
        [f"part-00000-{UUID}_00003.c000.zlib.orc", f"part-r-00000-{UUID}.gz.parquet"],
        ["_SUCCESS"],
        ["_temporary/0/x"],
        ["part.0.parquet", "_metadata", "_common_metadata", "00.part"],
        ["000000_0", "000001_0_copy_1.gz", f"{UUID}.parquet"],
        ["part-m-00000.csv", "_rejected-00000.jsonl", "_manifest.json", "_bookmarks/x"],
    ],
)
def test_the_outputs_of_hadoop_spark_dask_hive_and_sqoop_are_replaced(tmp_path, names):
    fill(tmp_path / "out", names)
    overwrite(tmp_path / "out")
    assert listing(tmp_path / "out") == FRESH


def test_a_part_that_the_manifest_lists_is_replaced_whatever_its_name(tmp_path):
    rows = etl.read(Numbers(1))
    rows.write_parquet(tmp_path / "out/part-0.parquet", single_file=True)
    rows.write_parquet(tmp_path / "out", mode="append")
    overwrite(tmp_path / "out")
    assert listing(tmp_path / "out") == FRESH


@pytest.mark.parametrize("mode", ["overwrite", "append", "merge"])
@pytest.mark.parametrize(
    ("format", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Delta", "day=1/_delta_log/00000000000000000000.json"),
        ("Delta", "../_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hive ACID", "delta_0000001_0000001_0000/bucket_00000"),
        ("Spark Structured Streaming", "_spark_metadata/0"),
    ],
)
def test_a_table_that_has_a_log_is_named(tmp_path, mode, format, log):
    fill(out := tmp_path / "out", names := ["part-00000", log])
    with pytest.raises(etl.EtlError, match=f"is a table of {format}"):
        etl.read(Numbers(1)).write_text(out, mode=mode, key="n" if mode == "merge" else None)
    assert untouched(out, names)


@pytest.mark.parametrize("options", [{"mode": "overwrite"}, {"mode": "merge", "key": "n"}])
def test_a_persons_hidden_files_stay_at_every_depth(any_dir, options):
    def write(first, **options):
        rows = etl.read(Numbers(3, first)).with_columns(k=pc.divide(pc.field("n"), 10))
        rows.write_text(out, partition_by="k", **options)

    out = f"{any_dir}/out"
    write(0)
    mine = ["_README", ".gitkeep", "_archive/part-m-00000", ".a.crc", "k=0/_why", "k=2/.seen"]
    fill(out, mine)
    write(20, **options)
    assert untouched(out, mine)
    assert sorted(numbers_in(out)) == list(range(0 if "key" in options else 20, 50))
    assert ("k=1" in listing(out)) == ("key" in options)
    etl.verify(out)


def test_a_file_that_arrives_during_the_job_is_not_deleted(tmp_path):
    def drop_a_file(table):
        fill(out, ["late.xlsx"])
        return table

    etl.read(Numbers(1)).write_text(out := tmp_path / "out")
    with pytest.raises(etl.EtlError, match=r'holds "late\.xlsx"'):
        overwrite(out, etl.read(Numbers(1)).map_batches(drop_a_file))
    assert listing(out) == [*FRESH[:2], "late.xlsx", FRESH[2]]


@pytest.mark.parametrize(("name", "single_file"), [("_README", True), ("_manifest.json", False)])
def test_a_hidden_file_that_could_not_stay_is_named(tmp_path, name, single_file):
    etl.read(Numbers(1)).write_text(out := tmp_path / "out")
    (out / name).write_text('{"entries": []}')
    with pytest.raises(etl.EtlError, match=f'holds "{name}", which no job wrote'):
        overwrite(out, single_file=single_file)
    (out / name).rename(tmp_path / name)
    overwrite(out, single_file=single_file)
    assert numbers_in(out) == list(range(100, 110))


def test_parts_behind_a_link_are_not_deleted(tmp_path):
    put(f"{tmp_path}/elsewhere/part-m-00000", b"mine")
    (out := tmp_path / "out").mkdir()
    (out / "day=1").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(etl.EtlError, match="day=1: it is a link"):
        overwrite(out)
    (out / "day=1").unlink()
    overwrite(out)
    assert untouched(tmp_path / "elsewhere", ["part-m-00000"])


@pytest.mark.parametrize("single_file", [False, True])
def test_an_input_of_which_every_record_is_rejected_replaces_nothing(tmp_path, single_file):
    def load(text, path, **options):
        (tmp_path / "in").write_text(text)
        rows = etl.read_jsonl(tmp_path / "in", schema={"n": "int64"}, on_error="skip")
        return rows.filter(pc.field("n") > 0).write_text(path, single_file=single_file, **options)

    options = {"mode": "overwrite", "resume": True}
    load('{"n": 1}\n', out := tmp_path / "out")
    with pytest.raises(etl.EtlError, match=r"rejected every record.*byte 0 of .*/in: .*new path"):
        load("<html>\n</html>\n", out, **options)
    assert numbers_in(out) == [1]
    assert content(load("<html>\n</html>\n", tmp_path / "new").rejected).count(b"\n") == 2
    assert load('<html>\n{"n": 0}\n', out, **options).rows == 0, "a filter may drop the rest"
    assert load("", out, **options).rows == 0, "an input may be empty"
