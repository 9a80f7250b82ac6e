"""New files get the types that they would have if they were read with the earlier ones."""

import io
import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import etl
from tests.sources.files.inbox import Inbox, Rows


def parquet(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


NIGHTS = {
    "only NULLs": ("csv", "id,v\n1,5\n", "id,v\n2,\n"),
    "integers after fractions": ("csv", "id,v\n1,1.5\n", "id,v\n2,3\n"),
    "zip codes": ("csv", "id,v\n1,01234\n", "id,v\n2,90210\n"),
    "day first": ("csv", "id,v\n1,31/01/2024\n", "id,v\n2,01/02/2024\n"),
    "decimal comma": ("csv", "id;v\n1;1,5\n", "id;v\n2;1,234\n"),
    "columns in another order": ("csv", "id,v\n1,x\n", "V,id\n7,2\n"),
    "a header of numbers": ("csv", "id,1,2,3\nx,1.5,2.5,0.5\n", "id,1,2,3\nz,7,8,9\n"),
    "no header": ("csv", "1,5\n2,x\n3,6\n", "4,y\n5,7\n"),
    "late text": ("csv", "id,v\n" + "1,1\n" * 80_000 + "1,x\n", "id,v\n2,3\n"),
    "a missing key": ("jsonl", '{"id": 1, "v": {"a": 1.5, "b": [1]}}', '{"id": 2}'),
    "a missing inner key": ("jsonl", '{"v": {"a": 1.5, "b": [1]}}', '{"v": {"a": 1}}'),
    "numbers after text": ("jsonl", '{"v": "x"}', '{"v": 1}'),
    "a decimal": ("jsonl", '{"v": 0.12345678901234567891}', '{"v": 1.5}'),
    "a wide decimal": ("jsonl", f'{{"v": {"9" * 50}}}', '{"v": 1}'),
    "narrower": ("parquet", parquet(id=[1], v=[1.5]), parquet(id=pa.array([2], pa.int8()))),
}


@pytest.mark.parametrize("case", NIGHTS)
def test_two_nights_give_what_one_read_gives(tmp_path, case):
    format, *contents = NIGHTS[case]
    inbox, sink = Inbox(str(tmp_path), format), Rows()
    for name, content in zip("ab", contents, strict=True):
        inbox.write(name, content)
        inbox.load()
        inbox.read().write(sink)
    together = inbox.read().to_arrow()
    assert inbox.table().equals(together)
    assert sink.schemas[-1] == together.schema


def test_steps_see_the_types_of_all_nights(tmp_path):
    inbox = Inbox(str(tmp_path))
    rows = inbox.read().filter(pc.field("zip") != "00000")
    for name, zip_code in [("month=09/a", "01234"), ("month=10/a", "90210")]:
        inbox.write(name, f"id,zip\n1,{zip_code}\n")
        rows.write_parquet(inbox.out, mode="append", partition_by="month")
        inbox.remove(name)
    assert rows.write_parquet(inbox.out, mode="append", partition_by="month").rows == 0
    assert inbox.table()["month"].to_pylist() == ["09", "10"]


def test_a_column_that_comes_back_has_its_earlier_type(tmp_path):
    inbox = Inbox(str(tmp_path))
    for name, content in [("a", "id,zip\n1,01234\n"), ("b", "id\n2\n"), ("c", "id,zip\n3,90210\n")]:
        inbox.write(name, content)
        inbox.read().write_parquet(inbox.out, mode="append", schema_change="evolve")
    assert inbox.table().sort_by("id")["zip"].to_pylist() == ["01234", None, "90210"]


def test_a_column_that_was_loaded_as_text_for_want_of_values_stays_text(tmp_path):
    inbox = Inbox(str(tmp_path))
    for name, content in [("a", "id,v\n1,\n"), ("b", "id,v\n2,5\n")]:
        inbox.write(name, content)
        inbox.load()
    assert inbox.table()["v"].to_pylist() == [None, "5"]


@pytest.mark.parametrize(
    ("format", "first", "second"),
    [
        ("csv", "id,v\n1,1\n", "id,v\n2,x\n"),
        ("csv", "id,v\n1,1\n", "id,v\n" + "1,1\n" * 80_000 + "2,1.5\n"),
        ("csv", "id\n1\n", "id,v\n2,1\n"),
        ("jsonl", '{"v": 1}', '{"v": 1.5}'),
        ("parquet", parquet(id=[1]), parquet(id=[2], v=[1])),
    ],
    ids=range(5),
)
def test_a_column_that_outgrows_the_output_is_named(tmp_path, format, first, second):
    inbox = Inbox(str(tmp_path), format)
    inbox.write("a", first)
    inbox.load()
    inbox.write("b", second)
    with pytest.raises(etl.EtlError, match='olumn "v"'):
        inbox.load()
    assert len(inbox.table()) == 1


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_an_output_may_evolve_with_its_files(tmp_path, format):
    inbox = Inbox(str(tmp_path), format)
    nights = [{"id": 1}, {"id": 2, "v": 1.5}, {"id": 3}, {"id": 4, "v": 2}]
    for row in nights:
        content = {
            "csv": f"{','.join(row)}\n{','.join(map(str, row.values()))}\n",
            "jsonl": json.dumps(row),
            "parquet": parquet(**{name: [value] for name, value in row.items()}),
        }
        inbox.write(f"{row['id']}", content[format])
        inbox.read().write_parquet(inbox.out, mode="append", schema_change="evolve")
    assert inbox.table().sort_by("id").to_pydict() == {
        "id": [1, 2, 3, 4],
        "v": [None, 1.5, None, 2],
    }
