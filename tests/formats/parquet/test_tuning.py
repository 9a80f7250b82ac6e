import hashlib
import io
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from etl.errors import EtlError
from etl.formats.parquet.writer import Parquet

ROWS = 60_000
HASHES = pa.array(hashlib.md5(b"%d" % row).hexdigest() for row in range(ROWS))
ROW = np.arange(ROWS)
RANDOM = np.random.default_rng(1)


class Kept(io.BytesIO):
    def close(self):
        pass


def written(table, **options):
    with Parquet(**options).writer(sink := Kept(), table.schema, joined=False) as write:
        write(table)
    return sink


def chunks(file):
    group = pq.read_metadata(file).row_group(0)
    return {each.path_in_schema: each for each in map(group.column, range(group.num_columns))}


def untuned_size(table):
    options = {"data_page_version": "1.0", "dictionary_pagesize_limit": 64 << 10}
    pq.write_table(table, sink := io.BytesIO(), **options)
    return sink.tell()


@pytest.fixture(scope="module")
def mixed():
    columns = {
        "id": ROW,
        "hash": HASHES,
        "measure": RANDOM.random(ROWS),
        "other measure": RANDOM.random(ROWS),
        "cycle": HASHES.take(ROW % 5000),
        "runs": HASHES.take(ROW // 3),
        "empty": pa.nulls(ROWS, pa.string()),
        "a.b": pa.StructArray.from_arrays([pa.array(ROW % 7)], ["c"]),
        "list": pa.ListArray.from_arrays(np.arange(ROWS + 1, dtype=np.int32), ROW % 9),
    }
    return pa.Table.from_batches(pa.table(columns).to_batches(7000))


def test_only_columns_that_gain_get_a_dictionary_or_compression(mixed, tmp_path):
    found = chunks(file := written(mixed))
    plain = {path for path, each in found.items() if not each.has_dictionary_page}
    assert plain == {"id", "hash", "measure", "other measure", "runs"}
    bare = {path for path, each in found.items() if each.compression != "SNAPPY"}
    assert bare == {"hash", "measure", "other measure"}
    assert all(each.is_stats_set for each in found.values())
    assert file.getbuffer().nbytes < untuned_size(mixed)
    (path := tmp_path / "mixed.parquet").write_bytes(file.getvalue())
    assert pq.read_table(path).equals(mixed)
    assert duckdb.read_parquet(str(path)).to_arrow_table().cast(mixed.schema).equals(mixed)


def test_a_file_grows_little_for_want_of_compression():
    table = pa.table({"a": HASHES, "b": HASHES[::-1], "c": HASHES})
    assert written(table).tell() < 1.09 * untuned_size(table)


def test_a_codec_other_than_the_default_compresses_every_column(mixed):
    found = chunks(written(mixed, compression="zstd"))
    assert {each.compression for each in found.values()} == {"ZSTD"}


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1.5, None], pa.float16()),
        pa.array([Decimal(1), None], pa.decimal32(3, 1)),
        pa.array([Decimal(1), None], pa.decimal256(50, 1)),
        pa.array([1, None], pa.time32("ms")),
        pa.array([0, None], pa.date64()),
        pa.array([1, None], pa.duration("us")),
        pa.array([b"ab", None], pa.binary(2)),
        pa.array([bytes(16), None], pa.uuid()),
        pa.array(["a", None], pa.string_view()),
        pa.array(["a", None]).dictionary_encode(),
        pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
        pa.nulls(2),
    ],
    ids=lambda values: str(values.type),
)
def test_a_large_row_group_may_have_any_type(values):
    column = pa.concat_arrays([pa.concat_arrays([values] * 100)] * (ROWS // 200))
    table = pa.table({"values": column, "hash": HASHES})
    assert pq.read_table(written(table)).cast(table.schema).equals(table)


def test_a_large_row_group_may_have_only_nested_columns():
    table = pa.table({"nested": pa.StructArray.from_arrays([HASHES], ["hash"])})
    assert pq.read_table(written(table)).equals(table)


def test_a_trial_that_fails_says_why():
    schema = pa.schema([("hash", pa.string()), pa.field("id", pa.int64(), nullable=False)])
    table = pa.Table.from_arrays([HASHES, pa.nulls(ROWS, pa.int64())], schema=schema)
    with pytest.raises(EtlError, match=r"Cannot write Parquet: .*'id'.*nulls"):
        written(table)
