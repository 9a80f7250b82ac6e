import gzip
import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.formats.json_array.items import read_items
from etl.formats.options import FileOptions

texts = st.text(st.sampled_from('a ,"\\[]{}\né😀'), max_size=70)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.json"


def rows_of(path, data, **options):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return etl.read_json(path, **options).to_arrow().to_pylist()


def items_of(pieces):
    batches = read_items(pieces, 0, "in.json", FileOptions.of({}))
    return [item for batch in batches for item in batch.each()]


@given(st.lists(values, max_size=5), st.sampled_from([None, 2, "\t"]), st.integers(1, 90))
def test_the_items_are_pythons_in_pieces_of_any_size(checked_kernels, items, indent, size):
    data = json.dumps(items, indent=indent, ensure_ascii=False).replace("\n", "\r\n").encode()
    found = items_of(data[at : at + size] for at in range(0, len(data), size))
    assert [json.loads(item) for _, item in found] == items
    assert all(data[offset] == item[0] for offset, item in found)


@settings(max_examples=20)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), values), min_size=1, max_size=5))
def test_rows_and_types_are_those_of_json_lines(path, tmp_path, records):
    records = [{"id": 1, **each} for each in records]
    path.write_text(json.dumps(records, indent=1))
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert etl.read_json(path).to_arrow() == etl.read_jsonl(tmp_path / "in.jsonl").to_arrow()


def test_an_array_is_taken_a_piece_at_a_time():
    def endless():
        yield b"["
        while True:
            yield b'{"a": 1},' * 100

    batches = read_items(endless(), 0, "in.json", FileOptions.of({}))
    assert all(len(next(batches)) <= 200 for _ in range(50))


def test_a_late_key_or_type_is_found_in_a_large_compressed_array(tmp_path):
    records = [{"id": n, "note": "x" * 50} for n in range(70_000)] + [{"id": 0.5, "late": True}]
    (tmp_path / "in.json.gz").write_bytes(gzip.compress(json.dumps(records).encode(), 1))
    table = etl.read_json(tmp_path / "in.json.gz").to_arrow()
    assert table["id"].to_pylist() == [each["id"] for each in records]
    assert table["late"][-1].as_py() is True


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_other_encodings_are_read(path, encoding):
    options = {"encoding": encoding} if encoding == "cp1252" else {}
    assert rows_of(path, ' [{"é": "€"}]\r\n'.encode(encoding), **options) == [{"é": "€"}]


def test_an_empty_array_has_no_rows(path):
    assert rows_of(path, "[ ]\n") == []


def test_every_cut_is_an_error_even_when_bad_records_are_skipped(path, tmp_path):
    data = '[{"a": "x]"}, {"a": [1]}]'
    for size in range(len(data)):
        path.write_text(data[:size])
        with pytest.raises(etl.EtlError, match=r"in\.json.* cut off"):
            etl.read_json(path, on_error="skip").write_parquet(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('{"a": 1}\n{"a": 2}', r"not a JSON array.*etl\.read_jsonl"),
        ('[{"a": 1},]', "byte 10: not valid JSON: an item is missing"),
        ('[{"a": 1}}]', "byte 9: not valid JSON"),
        ('[{"a": 1}] [{"a": 2}]', "byte 11: more text follows"),
        ('[{"a": 1} {"a": 2}]', "byte 1: the item .* is not valid JSON"),
        ('[{"a": "two\nlines"}]', "byte 1: the item .* is not valid JSON"),
        ('[{"a": 1}, 2]', "byte 11: the item '2' is not a JSON object"),
        ('[{"a": "%s"}]' % ("x" * 100), "byte 1: a record is longer than the limit"),
    ],
)
def test_a_fault_is_named_with_its_place(path, data, message):
    with pytest.raises(etl.EtlError, match=message):
        rows_of(path, data, max_record_size=100)


def test_bad_items_are_set_aside(path, tmp_path):
    path.write_bytes(b'[{"a": 1}, null, {"a": "x"}, {"a": "\xff"}, {"a": tru}, {"a": 2}]')
    rows = etl.read_json(path, schema={"a": pa.int64()}, on_error="skip")
    result = rows.write_parquet(tmp_path / "out")
    assert (result.rows, result.counters["REJECTED_RECORDS"]) == (2, 4)
