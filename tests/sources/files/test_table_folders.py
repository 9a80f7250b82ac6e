"""The folder of a table that has a log is never read as plain files, however it is reached."""

import pytest

from etl.errors import EtlError
from tests.formats.reading import put, read_all, text_source

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
# The format, a file of its log, and a data file.
TABLES = [
    ("Delta", "_delta_log/00000000000000000000.json", "day=1/part-00000.dat"),
    ("Delta", "_delta_log/00000000000000000000.json", "Xy/part-00000.dat"),
    ("Iceberg", "metadata/v1.metadata.json", "data/day=1/00000-0.dat"),
    ("Iceberg", f"metadata/00001-{UUID}.gz.metadata.json", "data/00000-0.dat"),
    ("Hudi", ".hoodie/hoodie.properties", "2024/01/31/a_0-1-1_2024.dat"),
    ("Paimon", "snapshot/LATEST", "bucket-0/data-0.dat"),
    ("Hive ACID", "base_0000001/_metadata_acid", "delta_0000002_0000002_0000/000000_0.dat"),
    ("Hive ACID", "day=1/base_1200005_v0000017/_metadata_acid", "day=1/base_1200005/000000_0.dat"),
    ("Hive ACID", "day=1/delete_delta_0000002_0000002/bucket_00000", "day=1/000000_0.dat"),
]


def lines(paths, **options):
    return read_all(text_source(paths, **options))["line"].to_pylist()


@pytest.mark.parametrize(("name", "log", "data"), TABLES)
def test_a_table_is_named_however_it_is_reached(tmp_path, name, log, data):
    table = tmp_path / "lake/t"
    put(table / log), put(table / data, "row")
    folder = (table / data).parent
    (tmp_path / "link").symlink_to(folder)
    ways = [table, table.parent, folder, tmp_path / "link", folder / "*.dat", table / "**"]
    for path in [*ways, tmp_path / "lake/*", tmp_path / "lake/**/*.dat"]:
        for recursive in (False, True):
            with pytest.raises(EtlError, match=f"lake/t(/day=1)? is a table in the {name} format"):
                lines(path, recursive=recursive)
    assert lines(table / data) == ["row"]


def test_a_table_without_files_is_named_too(any_dir):
    put(f"{any_dir}/t/_delta_log/0.json")
    for path in ("t", "t/*.parquet"):
        with pytest.raises(EtlError, match="Delta"):
            lines(f"{any_dir}/{path}")


def test_a_table_can_be_left_out_and_its_log_can_be_read(any_dir):
    put(f"{any_dir}/t/_delta_log/0.json", "log"), put(f"{any_dir}/t/k=1/part.parquet")
    put(f"{any_dir}/raw/a.csv", "row")
    with pytest.raises(EtlError, match="leave it out"):
        lines(f"{any_dir}/t/k=1")
    assert lines(f"{any_dir}/**/*.csv") == lines(f"{any_dir}/[!t]*") == ["row"]
    assert lines(f"{any_dir}/t/_delta_log/*.json") == ["log"]


@pytest.mark.parametrize(
    "name",
    ["metadata/a.metadata.json", "snapshot/a", "base_20240131/a", "delta_20240101_20240131/a"],
)
def test_folders_that_only_resemble_a_table_s_are_read(tmp_path, name):
    put(tmp_path / name, "row")
    assert lines(tmp_path, recursive=True) == ["row"]
