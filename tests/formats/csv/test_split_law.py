"""At any split size, the splits together give the records of the whole."""

import csv
import gzip
import io
import json
import os
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.formats import stream
from etl.formats.csv import spans
from tests.formats.csv.helpers import reference, rows

TEXT = {"a": pa.string(), "b": pa.string()}
SIZES = st.integers(1, 24)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=30).map("".join)


@pytest.fixture
def small_reads(monkeypatch, shortsighted):
    monkeypatch.setattr(stream, "CHUNK", 5)


@given(
    table=st.lists(
        st.tuples(*[st.text('a,"\r\n é\ufeff', min_size=1, max_size=5)] * 2), max_size=8
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    size=SIZES,
)
def test_what_python_writes_reads_back(save, small_reads, table, ending, size):
    lines = []
    for row in [("a", "b"), *table]:
        csv.writer(line := io.StringIO()).writerow(row)
        lines.append(line.getvalue()[:-2] + ending)
    assert rows(save("".join(lines)), split_size=size, schema=TEXT) == table


@settings(max_examples=100)
@given(
    body=soup("x", ",", '"', '"', "\n", "\r", '","', '"\n"', "x,y\n"), size=SIZES, one=st.booleans()
)
def test_any_text_agrees_with_a_plain_parser(save, small_reads, body, size, one):
    names = ["a"] if one else ["a", "b"]
    records = [each for each in reference(body) if one or each != (None,)]
    good = [each for each in records if each and len(each) == len(names)]
    path = save(",".join(names) + "\n" + body)
    options = {
        "split_size": size,
        "delimiter": ",",
        "schema": pa.schema(dict.fromkeys(names, "str")),
    }
    if any(each and each[len(names) :] == (None,) for each in records):
        return  # A delimiter at the end of each row is another dialect.
    assert rows(path, on_error="skip", **options) == good
    if len(good) == len(records) - 1:
        with pytest.raises(etl.EtlError, match="line") as whole:
            rows(path, **{**options, "split_size": None})
        with pytest.raises(etl.EtlError) as split:
            rows(path, **options)
        assert str(split.value) == str(whole.value)


@given(body=soup("x", ",", '"', "\\", "\\", "\n", '","', "x,y\n"), size=SIZES)
def test_escapes_agree_with_a_plain_parser(save, small_reads, body, size):
    good = [each for each in reference("p,q\n" * 30 + body, escape="\\") if each and len(each) == 2]
    path = save("a,b\n" + "p,q\n" * 30 + body)
    options = {"schema": TEXT, "escape": "\\", "header": True, "on_error": "skip"}
    assert rows(path, split_size=size + 8, **options) == good


@pytest.mark.parametrize("size", [1, 2, 3, 5, 8, 13, 1000])
def test_quoted_text_that_looks_like_rows(save, shortsighted, size):
    path = save('id,note\n1,"x\n2,y\n3,z\n"\n4,5" disk\n5,"\r\n"\r\n6,""\n7,\n')
    expected = [(1, "x\n2,y\n3,z\n"), (4, '5" disk'), (5, "\r\n"), (6, ""), (7, None)]
    assert rows(path, split_size=size) == expected


def test_a_quoted_field_longer_than_many_splits(save):
    inner = "".join(f"{n},looks like a row\n" for n in range(30_000))
    path = save(f'id,note\n1,"{inner}"\n2,last\n')
    assert len(inner) > 8 * spans.LOOK_BACK
    assert rows(path, split_size=50_000) == [(1, inner), (2, "last")]


def test_a_right_guess_needs_no_second_pass(save, monkeypatch):
    path = save("id,note\n" + "".join(f'{n},"line\n{n},x\n"\n' for n in range(40_000)))
    monkeypatch.setattr("etl.sources.files.source.FileSource.settle", None)
    table = etl.read_csv(path, split_size=30_011).to_arrow()
    assert table["id"].to_pylist() == list(range(40_000))


@pytest.mark.parametrize("size", [1, 3, 100])
def test_a_blank_line_is_a_record_of_one_column(save, size):
    assert rows(save('a\n\nx\n""\n\n'), split_size=size) == [(None,), ("x",), ("",), (None,)]


def test_a_file_that_ends_in_a_null_without_a_line_end(save):
    assert rows(save('a,b\n"x",')) == [("x", None)]


def test_utf16_larger_than_a_split(save):
    table = [(n, f"名\n{n}") for n in range(20_000)]
    text = "id,name\n" + "".join(f'{n},"{name}"\n' for n, name in table)
    assert rows(save(text.encode("utf-16")), encoding="utf-16", split_size=1000) == table


def test_an_archive_is_one_split_read_in_small_batches(save):
    path = save(gzip.compress(b"a,b\n" + b'1,"x\ny"\n' * 1_000_000, 1), "big.csv.gz")
    dataset = etl.read_csv(path, split_size=100)
    sizes = dataset.map_batches(lambda batch: pa.table({"rows": [len(batch)]})).to_arrow()["rows"]
    assert len(dataset.plan()) == 1
    assert sum(sizes.to_pylist()) == 1_000_000
    assert max(sizes.to_pylist()) < 600_000


def test_many_small_files_share_tasks_and_lose_their_headers(save, tmp_path):
    for n in range(300):
        save(f"id,name\n{n},x\n", f"many/{n:04}.csv")
    dataset = etl.read_csv(tmp_path / "many")
    assert len(dataset.to_delayed()) < 40
    assert dataset.to_arrow()["id"].to_pylist() == list(range(300))


def test_wrong_guesses_are_settled_on_a_cluster_from_hdfs(client, hdfs_dir, save):
    inner = "0,looks like a row\n" * 20_000
    path = save(f'id,note\n1,"{inner}"\n007,x\n')
    etl.read_text(path).write_text(f"{hdfs_dir}/in.csv", single_file=True)
    assert rows(f"{hdfs_dir}/in.csv", split_size=90_000) == [("1", inner), ("007", "x")]


def test_csv_spectrum_at_every_split_size(shortsighted):
    folder = os.environ.get("ETL_CSV_SPECTRUM")
    if not folder:
        pytest.skip("Needs csv-spectrum: set ETL_CSV_SPECTRUM to a copy of it")
    paths = sorted(Path(folder, "csvs").glob("*.csv"))
    assert paths
    for path in paths:
        expected = json.loads(Path(folder, "json", f"{path.stem}.json").read_text("utf-8"))
        for size in range(1, path.stat().st_size + 1):
            found = etl.read_csv(path, split_size=size).to_arrow().to_pylist()
            spelt = [{k: "" if v is None else str(v) for k, v in row.items()} for row in found]
            assert spelt == expected
