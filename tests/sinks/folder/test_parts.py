import io
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from etl.errors import EtlError
from etl.formats.csv.writer import Csv
from etl.formats.parquet.writer import Parquet
from etl.formats.text.writer import Text
from etl.sinks.files import parts
from etl.storage.local import LocalStore


class Watched:
    """The local disk, with a count of the files that are open."""

    def __init__(self):
        self.now = self.most = 0
        self.open = LocalStore().open

    @contextmanager
    def create(self, path, inherit_from=None):
        with LocalStore().create(path) as stream:
            self.now += 1
            self.most = max(self.most, self.now)
            try:
                yield stream
            finally:
                self.now -= 1


@pytest.fixture
def store():
    return Watched()


@pytest.fixture
def write(store, tmp_path):
    def write(tables, format=None, partition_by=(), joined=False):
        writer = parts.PieceWriter(format or Text(), store, str(tmp_path), partition_by)
        return writer.write(iter(tables), joined=joined)

    return write


@pytest.mark.parametrize("format", [Csv(), Text(compression="zstd"), Parquet()], ids=repr)
def test_a_piece_describes_its_file(write, tmp_path, format):
    (piece,) = write([pa.table({"a": [1, 2]}), pa.table({"a": [3]})], format)
    data = (tmp_path / piece.name).read_bytes()
    assert (piece.rows, piece.bytes, piece.folder) == (3, len(data), "")
    assert piece.checksum == parts.checksum(io.BytesIO(data))
    assert piece.checksum != parts.checksum(io.BytesIO(data[::-1]))


def test_no_rows_give_one_piece_but_no_partition(write):
    empty = pa.table({"k": [1], "a": [1]})[:0]
    assert [piece.rows for piece in write([empty])] == [0]
    assert write([empty], partition_by=["k"]) == []


def test_joined_csv_has_one_header(write, store, tmp_path):
    table, format = pa.table({"a": [1, 2]}), Csv()
    pieces = [write([rows], format, joined=True)[0] for rows in (table, table[1:])]
    joined = parts.PieceWriter(format, store, str(tmp_path)).join(table.schema, pieces)
    assert ((tmp_path / joined.name).read_text(), joined.rows) == ("a\n1\n2\n2\n", 3)


def test_small_batches_make_few_row_groups_and_large_input_many(write, tmp_path):
    batch = pa.table({"a": range(2**14)})
    (piece,) = write([batch] * 300, Parquet())
    assert pq.ParquetFile(tmp_path / piece.name).num_row_groups == 3


def test_views_and_differing_dictionaries_are_partitioned(write, tmp_path):
    kind = pa.dictionary(pa.int8(), pa.string())
    words = [[f"{j}-{i}" for i in range(70)] for j in range(2)]
    keys = pa.chunked_array([pa.array(each, kind)[:10] for each in words])
    table = pa.table({"k": keys, "v": pa.array(keys.to_pylist(), pa.string_view())})
    pieces = write([table], partition_by=["k"])
    assert len(pieces) == 20
    assert all(f"k={(tmp_path / p.name).read_text()}" == f"{p.folder}\n" for p in pieces)


def test_folder_names_are_escaped_as_hive_does(write):
    table = pa.table({"a": ["../x", "é %:", None], "b": [True, False, True], "n": [1, 2, 3]})
    assert {piece.folder for piece in write([table], partition_by=["a", "b"])} == {
        "a=..%2Fx/b=true",
        "a=é %25%3A/b=false",
        "a=__HIVE_DEFAULT_PARTITION__/b=true",
    }


@pytest.mark.parametrize(
    ("columns", "by", "message"),
    [
        ({"k": [""], "n": [1]}, ["k"], "read back as NULL"),
        ({"k": ["__HIVE_DEFAULT_PARTITION__"], "n": [1]}, ["k"], "read back as NULL"),
        ({"k": ["x" * 300], "n": [1]}, ["k"], "longer than 255"),
        ({"k": [[1]], "n": [1]}, ["k"], "cannot hold list"),
        ({"_k": [1], "n": [1]}, ["_k"], "readers skip"),
        ({"k": [1], "n": [1]}, ["k", "k"], "twice"),
        ({"k": [1], "n": [1]}, ["K"], 'Did you mean "k"'),
        ({"k": [1]}, ["k"], "every column"),
    ],
)
def test_a_partition_that_would_not_read_back_is_refused(write, columns, by, message):
    with pytest.raises(EtlError, match=message):
        write([pa.table(columns)], partition_by=by)


@pytest.mark.parametrize("partition_by", [[], ["k"]])
@pytest.mark.parametrize("format", [Text(compression="gzip"), Parquet()], ids=repr)
def test_a_failure_closes_every_file(write, store, monkeypatch, format, partition_by):
    def tables():
        yield pa.table({"k": [1, 2], "n": [1, 2]})
        raise KeyError("the reader failed")

    monkeypatch.setattr(parts, "PARTITION_BYTES", 1)
    with pytest.raises(KeyError, match="the reader failed"):
        write(tables(), format, partition_by=partition_by)
    assert store.most
    assert not store.now
