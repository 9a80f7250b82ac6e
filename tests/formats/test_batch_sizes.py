"""Batches follow what rows decode to, however few bytes they take on disk."""

import json

import numpy as np
import pyarrow as pa
import pytest

from etl.errors import EtlError
from etl.formats.jsonl import reader as jsonl_module
from tests.formats.parquet.files import save
from tests.formats.reading import jsonl_source, parquet_source, put, read_all, serial_map

MB = 1 << 20
ROWS = 4000
LONG = [letter * 10_000 for letter in "abcde"]
REPEATED = pa.DictionaryArray.from_arrays(np.arange(ROWS, dtype=np.int32) % 5, LONG)


def batches(source):
    """Return the rows and decoded bytes of each batch, and the most that Arrow held at once."""
    found, most, before = [], 0, pa.total_allocated_bytes()
    with source.settle(serial_map).session() as pinned:
        for table in (table for split in pinned.plan() for table in pinned.read(split)):
            most = max(most, pa.total_allocated_bytes() - before)
            dense = (getattr(c.type, "index_type", None) and c.cast(pa.string()) for c in table)
            found.append((len(table), table.nbytes + sum(c.nbytes for c in dense if c)))
    return *zip(*found, strict=True), most


def jsonl(path, rows, schema=None, **options):
    return jsonl_source(put(path, "\n".join(map(json.dumps, rows))), schema=schema, **options)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        pytest.param(lambda: REPEATED, {"store_schema": False}, id="dictionary"),
        pytest.param(lambda: REPEATED, {}, id="categorical"),
        pytest.param(lambda: REPEATED.cast(pa.large_string()), {}, id="large"),
        pytest.param(lambda: REPEATED.cast(pa.string()).cast(pa.json_()), {}, id="json"),
        pytest.param(lambda: REPEATED.cast(pa.string()).cast(pa.binary(10_000)), {}, id="fixed"),
        pytest.param(
            lambda: pa.ListArray.from_arrays(range(0, ROWS + 1, 10), REPEATED),
            {"store_schema": False},
            id="lists",
        ),
        pytest.param(
            lambda: pa.repeat(LONG[0], ROWS),
            {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"},
            id="prefixes",
        ),
        pytest.param(
            lambda: pa.ListArray.from_arrays(range(0, 4 * MB + 1, 1024), np.zeros(4 * MB)),
            {},
            id="runs of numbers",
        ),
    ],
)
def test_parquet_that_repeats_itself_comes_in_small_batches(tmp_path, make, options):
    count = len(column := make())
    path = save(tmp_path / "f", {"x": column}, **options)
    del column
    rows, sizes, most = batches(parquet_source(path))
    assert sum(rows) == count
    assert max(sizes) <= 8 * MB < sum(sizes) / 3
    assert most < 30 * MB
    assert len(rows) < 20


def test_long_values_after_many_short_ones_come_in_small_batches(tmp_path):
    indices = pa.array([None] * 100_000 + [0] * 100_000 + [1] * 20_000, pa.int32())
    column = pa.DictionaryArray.from_arrays(indices, ["", LONG[0]])
    path = save(tmp_path / "f", {"x": column}, store_schema=False)
    rows, sizes, most = batches(parquet_source(path))
    assert sum(rows) == len(column)
    assert max(sizes) <= 8 * MB
    assert most < 150 * MB


def test_columns_that_a_parquet_file_lacks_count_too(tmp_path):
    schema = pa.schema({f"c{n}": pa.int64() for n in range(200)})
    path = save(tmp_path / "f", {"c0": range(20_000)})
    rows, sizes, _ = batches(parquet_source(path, schema=schema))
    assert sum(rows) == 20_000
    assert max(sizes) <= 8 * MB


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(lambda n: {f"k{n % 500}": n}, id="keys"),
        pytest.param(lambda n: {f"a{n % 20}": {f"b{n // 20 % 25}": n}}, id="nested"),
        pytest.param(lambda n: {"l": [{f"k{n % 100}": n}, {}, None, None, {}]}, id="lists"),
    ],
)
def test_sparse_json_comes_in_small_batches(tmp_path, row):
    rows, sizes, _ = batches(jsonl(tmp_path / "f", map(row, range(10_000))))
    assert sum(rows) == 10_000
    assert max(sizes) <= 17 * MB < sum(sizes) / 2


def test_sparse_json_is_cut_into_more_splits_unless_their_size_is_given(tmp_path):
    rows = [{f"k{n % 2000}": 1} for n in range(50_000)]
    assert len(jsonl(tmp_path / "f", rows).plan()) == 3
    assert len(jsonl(tmp_path / "f", rows, split_size="1MB").plan()) == 1


def test_too_many_nested_keys_are_refused_before_any_row_is_built(tmp_path, monkeypatch):
    rows = [{f"a{n % 300}": {f"b{n // 300}": n}} for n in range(15_000)]
    with monkeypatch.context() as patch:
        patch.setattr(jsonl_module, "convert_lines", None)
        with pytest.raises(EtlError, match=r"over 10,000 different keys.*schema=.*pa.string"):
            jsonl(tmp_path / "f", rows).plan()
    table = read_all(jsonl(tmp_path / "f", rows, pa.schema({"a1": pa.string()})))
    assert table["a1"][1].as_py() == '{"b0":1}'


def test_one_record_that_would_fill_the_memory_is_refused(tmp_path):
    rows = [{"l": [{f"k{n % 900}": 1} for n in range(10_000)]}]
    with pytest.raises(EtlError, match=r"f, byte 0: .* limit is 67,108,864.*max_record_size"):
        read_all(jsonl(tmp_path / "f", rows))
    as_text = read_all(jsonl(tmp_path / "f", rows, {"l": pa.string()}))
    assert json.loads(as_text["l"][0].as_py()) == rows[0]["l"]
    assert len(read_all(jsonl(tmp_path / "f", rows, max_record_size="100MB"))["l"][0]) == 10_000
