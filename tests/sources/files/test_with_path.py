"""`with_path` says which file each row came from, in every format."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from tests.sources.files.inbox import FORMATS, Inbox


@pytest.mark.parametrize("format", FORMATS)
def test_each_row_names_its_file(tmp_path, format):
    inbox = Inbox(str(tmp_path), format)
    a, b = inbox.add("day=1/a", 1, 2), inbox.add("day=2/b", 3)
    rows = getattr(etl, f"read_{format}")(inbox.path, with_path=True)
    assert rows.schema.names[1:] == ["path", "day"]
    assert rows.schema.field("path") == pa.field("path", pa.string(), nullable=False)
    assert rows.to_arrow()["path"].to_pylist() == [a, a, b]
    assert rows.select("path").to_arrow().to_pydict() == {"path": [a, a, b]}
    assert rows.filter(pc.field("path") == b).to_arrow()["day"].to_pylist() == [2]
    assert rows.filter(pc.ends_with(pc.field("path"), "/a")).count() == 2


@pytest.mark.parametrize("format", FORMATS[1:])
@pytest.mark.parametrize(
    ("columns", "names"),
    [(["id"], ["id", "path"]), (["path", "id"], ["path", "id"]), (["path"], ["path"])],
)
def test_columns_may_place_it(tmp_path, format, columns, names):
    path = Inbox(str(tmp_path), format).add("a", 1, 2)
    table = getattr(etl, f"read_{format}")(path, columns=columns, with_path=True).to_arrow()
    assert (table.column_names, table["path"].to_pylist()) == (names, [path, path])


def test_a_filter_on_it_passes_over_parquet_files(tmp_path):
    inbox = Inbox(str(tmp_path), "parquet")
    paths = [inbox.add(name, 1) for name in "abc"]
    rows = etl.read_parquet(paths, with_path=True).filter(pc.field("path") == paths[1])
    assert [split.path for split in rows.plan()] == [paths[1]]


def test_a_column_of_that_name_is_never_lost(tmp_path):
    pq.write_table(pa.table({"id": [1], "path": ["/home"]}), path := str(tmp_path / "a"))
    for columns in (None, ["path"]):
        with pytest.raises(etl.UsageError, match='with_path="source_file"'):
            etl.read_parquet(path, columns=columns, with_path=True).count()
    rows = etl.read_parquet(path, with_path="source_file").to_arrow()
    assert rows.to_pylist() == [{"id": 1, "path": "/home", "source_file": path}]
    left_out = etl.read_parquet(path, columns=["id"], with_path=True)
    assert left_out.filter(pc.field("path") == path).count() == 1


def test_a_clash_after_the_sample_is_found(tmp_path):
    (path := tmp_path / "a").write_text('{"id": 1}\n' * 50_000 + '{"path": "/home"}\n')
    with pytest.raises(etl.UsageError, match="has one of that name"):
        etl.read_jsonl(path, with_path=True).to_arrow()


def test_an_output_that_is_read_back_keeps_its_order(tmp_path):
    rows = etl.read_csv(Inbox(str(tmp_path)).write("a", "day,id\n1,2\n"))
    (part,) = rows.write_csv(tmp_path / "out", partition_by="day").files
    back = etl.read_csv(tmp_path / "out", with_path=True).to_arrow()
    assert back.to_pylist() == [{"day": 1, "id": 2, "path": part}]
