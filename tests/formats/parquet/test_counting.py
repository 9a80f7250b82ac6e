import io
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from etl.storage.local import LocalStore

ROWS = 100_000
FOOTER = 64 << 10  # Arrow reads so much of a file's end at once.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("counting"), np.random.default_rng(0)
    for day in (1, 2, 3):
        (folder / f"day={day}").mkdir()
        table = pa.table({"a": random.random(day * ROWS), "b": random.random(day * ROWS)})
        pq.write_table(table, folder / f"day={day}" / "f.parquet", row_group_size=ROWS // 2)
    return folder


@pytest.fixture
def reads(monkeypatch):
    """The size of each read of a local file."""
    sizes = []

    class Counted(io.FileIO):
        def read(self, size=-1):
            sizes.append(len(data := super().read(size)))
            return data

    monkeypatch.setattr(LocalStore, "open", lambda self, path: Counted(path))
    return sizes


@pytest.mark.parametrize(
    ("query", "days"),
    [
        (lambda d: d, 6),
        (lambda d: d.select("b"), 6),
        (lambda d: d.rename({"a": "x"}).drop("b").select("x"), 6),
        (lambda d: d.filter("day >= 2"), 5),
        (lambda d: d.filter("day % 2 = 1").select("a"), 4),
        (lambda d: d.select("b", "day").rename({"day": "d"}).filter(pc.field("d") == 2), 2),
        (lambda d: d.filter("day > 3"), 0),
    ],
)
def test_a_count_reads_each_footer_and_nothing_else(folder, reads, query, days):
    assert query(etl.read_parquet(folder, split_size="200kB")).count() == days * ROWS
    assert 0 < sum(reads) <= (3 + 1) * FOOTER  # The first file also tells the schema.


def test_a_filter_on_a_stored_column_reads_that_column_alone(folder, reads):
    expected = len(pq.read_table(folder, filters=pc.field("b") < 0.5))
    assert etl.read_parquet(folder).filter("b < 0.5").select("a").count() == expected
    size = sum(map(os.path.getsize, folder.glob("*/*")))
    assert 0.4 * size < sum(reads) < 0.7 * size


def test_a_count_still_refuses_a_missing_column_and_a_cut_off_file(folder, tmp_path):
    with pytest.raises(etl.EtlError, match="nope"):
        etl.read_parquet(folder).select("nope").count()
    whole = (folder / "day=1" / "f.parquet").read_bytes()
    (tmp_path / "a.parquet").write_bytes(whole)
    (tmp_path / "b.parquet").write_bytes(whole[:-100])
    with pytest.raises(etl.EtlError, match=r"b\.parquet is not Parquet, or is cut off"):
        etl.read_parquet(tmp_path).count()


@pytest.mark.parametrize("files", [33, 1100])
def test_small_files_that_share_a_task_are_all_counted(tmp_path, files):
    for number in range(files):
        pq.write_table(pa.table({"a": [1, 2, 3]}), tmp_path / f"{number}.parquet")
    assert etl.read_parquet(tmp_path).count() == 3 * files
    assert etl.read_parquet(tmp_path).select("a").count() == 3 * files
