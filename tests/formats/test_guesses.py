"""A job looks at its whole input again for what a guess may have caused, and for nothing else."""

import json
import os
from collections import Counter

import pyarrow as pa
import pytest

import etl
from etl.errors import WrongGuessError
from etl.formats import reader
from etl.sources.files.source import FileSource
from tests.formats.parquet.files import save
from tests.formats.reading import put, read_guess, source_of

ROWS = 30_000  # more than any reader's sample
SPLIT = 100_000


@pytest.fixture
def work(monkeypatch):
    """Count how often each file is opened, and under "scans" the looks at the whole input."""
    counts = Counter()
    open_file, settle = reader.open_file, FileSource.settle

    def counted_open(store, split, codec):
        counts[os.path.basename(split.path)] += 1
        return open_file(store, split, codec)

    def counted_settle(source, parallel_map):
        counts["scans"] += 1
        return settle(source, parallel_map)

    monkeypatch.setattr(reader, "open_file", counted_open)
    monkeypatch.setattr(FileSource, "settle", counted_settle)
    return counts


def csv_file(path, *last):
    return put(path, "id,qty\n" + "".join(f'"{n}",{n}00\n' for n in range(1, ROWS)) + "".join(last))


def jsonl_file(path, *last):
    return put(path, "".join(f'{{"id": {n}, "qty": 1}}\n' for n in range(1, ROWS)) + "".join(last))


FILES = [(etl.read_csv, csv_file), (etl.read_jsonl, jsonl_file)]


@pytest.mark.parametrize(("read", "write"), FILES)
def test_a_right_guess_opens_each_split_once(tmp_path, work, read, write):
    dataset = read(write(tmp_path / "f"), split_size=SPLIT)
    splits = len(dataset.plan())
    assert source_of(dataset).guess
    work.clear()
    assert dataset.to_arrow().num_rows == ROWS - 1
    assert work == {"f": splits}


@pytest.mark.parametrize("split_size", [SPLIT, None])
@pytest.mark.parametrize(
    ("read", "write", "last", "message"),
    [
        (*FILES[0], "1,2,3\n", f"line {ROWS + 1}: the row has 3 fields"),
        (*FILES[0], '1,"2\n', f"line {ROWS + 1}.*never closed"),
        (*FILES[0], "1,many\n", '"many" is not an int32'),
        (*FILES[1], '{"id": \n', "not valid JSON"),
        (*FILES[1], '{"id": 1, "qty": 1.5}\n', "1.5 is not int32"),
    ],
)
def test_a_bad_record_fails_without_a_scan(tmp_path, work, read, write, last, message, split_size):
    dataset = read(write(tmp_path / "f", last), schema={"qty": pa.int32()}, split_size=split_size)
    splits = len(dataset.plan())
    work.clear()
    with pytest.raises(etl.EtlError, match=message) as raised:
        dataset.to_arrow()
    assert not isinstance(raised.value, WrongGuessError)
    assert not work["scans"]
    assert work["f"] <= splits + 2  # to confirm the split's start, and to count lines


@pytest.mark.parametrize(("read", "write"), FILES)
def test_a_damaged_archive_fails_without_a_scan(tmp_path, work, read, write):
    write(tmp_path / "1"), put(tmp_path / "2.gz", b"\x1f\x8b\x08 and no more")
    with pytest.raises(etl.EtlError, match="cut off or damaged"):
        read(tmp_path).to_arrow()
    assert (work["2.gz"], work["scans"]) == (1, 0)


@pytest.mark.parametrize(
    ("read", "write", "last"), [(*FILES[0], "x,y\n"), (*FILES[1], '{"id": "x"}\n')]
)
def test_a_changed_file_is_not_blamed_on_the_guess(tmp_path, read, write, last):
    with source_of(read(write(tmp_path / "f"))).session() as source:
        (split,) = source.plan()
        write(tmp_path / "f", last)
        with pytest.raises(etl.EtlError, match="has changed") as raised:
            list(source.read(split))
    assert not isinstance(raised.value, WrongGuessError)


@pytest.mark.parametrize(
    ("read", "write", "last", "expected"),
    [
        (*FILES[0], "0,0.5\n", {"id": 0, "qty": 0.5}),
        (*FILES[1], '{"id": 0, "qty": 0.5}\n', {"id": 0, "qty": 0.5}),
        (*FILES[1], '{"late": true}\n', {"id": None, "qty": None, "late": True}),
    ],
)
def test_a_late_type_or_column_costs_one_scan(tmp_path, work, read, write, last, expected):
    table = read(write(tmp_path / "f", last), split_size=SPLIT).to_arrow()
    assert table.slice(ROWS - 1).to_pylist() == [expected]
    assert work["scans"] == 1


@pytest.mark.parametrize("line", ["1,2\n", "1,2,3\n", "word,2\n"])
def test_quoted_lines_that_are_taken_for_rows_cost_one_scan(tmp_path, work, line):
    path = put(tmp_path / "f", f'id,note\n1,"{line * 2 * ROWS}"\n2,x\n')
    schema = pa.schema({"id": pa.int8(), "note": pa.string()})
    table = etl.read_csv(path, schema=schema, split_size=SPLIT).to_arrow()
    assert table["note"].to_pylist() == [line * 2 * ROWS, "x"]
    assert work["scans"] == 1


def test_a_folder_value_that_misses_a_guessed_type_costs_one_scan(tmp_path, work):
    jsonl_file(tmp_path / "qty=1/f"), put(tmp_path / "qty=x/1", '{"id": 0}\n')
    put(tmp_path / "qty=x/2", '{"id": 0, "qty": "x"}\n')
    with pytest.raises(WrongGuessError, match='the folder value "x"'):
        read_guess(source_of(etl.read_jsonl(tmp_path)))
    assert etl.read_jsonl(tmp_path).to_arrow()["qty"].unique().to_pylist() == ["1", "x"]
    assert work["scans"] == 1


def test_a_list_that_is_too_large_for_its_guessed_type_is_blamed_on_the_guess(tmp_path):
    wide = json.dumps({"a": [{f"k{n}": 1 for n in range(900)}]}) + "\n"
    put(tmp_path / "1", wide * 30)
    put(tmp_path / "2", json.dumps({"a": [{}] * 20_000}) + "\n")
    with pytest.raises(WrongGuessError, match="lists of objects"):
        list((source := source_of(etl.read_jsonl(tmp_path))).read(source.plan()[-1]))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: put(path, "not Parquet"), "is not Parquet"),
        (lambda path: save(path, {"id": ["x"], "qty": [1]}), "Name one type"),
        (lambda path: save(path, {"id": [2], "qty": [300]}), "300.* does not fit int8"),
    ],
)
def test_a_bad_parquet_file_fails_without_a_scan(tmp_path, work, write, message):
    save(tmp_path / "1", {"id": [1], "qty": [1]}), write(tmp_path / "2")
    with pytest.raises(etl.EtlError, match=message):
        etl.read_parquet(tmp_path, schema={"qty": pa.int8()}).to_arrow()
    assert (work["2"], work["scans"]) == (1, 0)


def test_a_later_parquet_column_costs_one_scan(tmp_path, work):
    save(tmp_path / "1", {"id": [1]}), save(tmp_path / "2", {"id": [2], "late": [True]})
    assert etl.read_parquet(tmp_path).to_arrow()["late"].to_pylist() == [None, True]
    assert work["scans"] == 1


def test_int96_nanoseconds_are_blamed_on_the_guess_unless_the_type_was_given(tmp_path, work):
    times = {"at": pa.array([1], pa.timestamp("ns"))}
    save(tmp_path / "1", times, use_deprecated_int96_timestamps=True, store_schema=False)
    save(tmp_path / "2", times)
    given = source_of(etl.read_parquet(tmp_path, schema={"at": pa.timestamp("us")}))
    for source, blamed in ((source_of(etl.read_parquet(tmp_path)), True), (given, False)):
        with pytest.raises(etl.EtlError, match="nanoseconds") as raised:
            read_guess(source)
        assert isinstance(raised.value, WrongGuessError) == blamed
    assert etl.read_parquet(tmp_path).to_arrow()["at"].cast(pa.int64()).to_pylist() == [1, 1]
