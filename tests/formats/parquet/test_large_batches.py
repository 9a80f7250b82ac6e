"""What the reader does differently for many rows."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import etl
from etl.formats.parquet import reader


@pytest.mark.parametrize("odd", [[b"\xc3", b"\xa9"], [b"\xc3", b"", None, b"\xa9"], [b"a\xff"]])
def test_a_character_may_not_span_two_values(tmp_path, odd):
    def read(values):
        text = pa.array([*["é".encode()] * 3000, *values, b"", None]).view(pa.string())
        pq.write_table(pa.table({"t": text}), tmp_path / "a.parquet")
        return etl.read_parquet(tmp_path / "a.parquet").to_arrow()

    assert len(read([])) == 3002
    with pytest.raises(etl.EtlError, match="not UTF-8"):
        read(odd)


def test_a_small_file_that_decodes_to_much_is_cut_into_several_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_LEAST_TO_CUT", 0)
    table = pa.table({"n": np.arange(80_000) % 1000})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=10_000)
    assert len(etl.read_parquet(path).plan()) == 1
    monkeypatch.setattr(reader, "_TASK_BYTES", table.nbytes // 4)
    assert len(etl.read_parquet(path).plan()) == 4
    assert len(etl.read_parquet(path, min_split_size="1MB").plan()) == 1
    assert etl.read_parquet(path).to_arrow().equals(table)


@pytest.mark.parametrize("bad", [b"\xff", b"12345678901\xff", b"far longer than twelve \xff"])
def test_views_that_are_not_utf8_are_found_wherever_their_bytes_lie(tmp_path, bad):
    values = pa.array([b"a"] * 3000 + [bad], pa.binary_view()).view(pa.string_view())
    pq.write_table(pa.table({"s": values}), tmp_path / "in.parquet")
    with pytest.raises(etl.EtlError, match="not UTF-8"):
        etl.read_parquet(tmp_path / "in.parquet").to_arrow()
