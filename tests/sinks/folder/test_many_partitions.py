"""Rows that are spread over many partitions make about one file for each, in source order."""

import io
import itertools
import json
import os
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.formats.csv.writer import Csv
from etl.sinks.files import assemble, gather, parts
from etl.storage.local import LocalStore
from tests.formats.tables import SAMPLE
from tests.support import Numbers, Tables

VALUES = 40
SERIAL = SimpleNamespace(map=lambda name, function, items: list(map(function, items)))


def spread(*counts, values=VALUES):
    """A split of so many numbers for each count. Their keys take turns."""
    tables, first = [], 0
    for count in counts:
        numbers = range(first, first := first + count)
        tables.append([pa.table({"n": numbers, "k": [n % values for n in numbers]})])
    return etl.read(Tables(tables))


def files_per_value(result):
    return Counter(path.split("/")[-2] for path in result.files)


def assert_in_order(table, rows, values=VALUES):
    expected = sorted(range(rows), key=lambda n: n % values)
    assert table.sort_by("k").to_pydict() == {"n": expected, "k": [n % values for n in expected]}


class Watched(LocalStore):
    """The local disk, with a count of the files that are open."""

    files = Counter()  # noqa: RUF012

    @contextmanager
    def _counted(self, stream):
        self.files["now"] += 1
        self.files["most"] = max(self.files["most"], self.files["now"])
        with stream:
            yield stream
        self.files["now"] -= 1

    def create(self, path, inherit_from=None):
        return self._counted(open(path, "wb"))

    def open(self, path):
        return self._counted(open(path, "rb"))


@settings(max_examples=25)
@given(
    tasks=st.lists(
        st.lists(st.tuples(st.integers(0, 90), st.integers(1, 70)), min_size=1, max_size=3),
        min_size=1,
        max_size=4,
    ),
    memory=st.sampled_from([1, 4000, 1 << 20]),
    most=st.sampled_from([3000, 1 << 30]),
    count=st.sampled_from([None, 2]),
)
def test_each_folder_has_its_rows_in_order(tmp_path_factory, tasks, memory, most, count):
    folder = tmp_path_factory.mktemp("pieces")
    writer = parts.PieceWriter(Csv(), Watched(), str(folder), ("k",))
    pieces, expected, n = [], {}, 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "PARTITION_BYTES", memory)
        patch.setattr(gather, "_MOST_BYTES", most)
        for batches in tasks:
            tables = []
            for low, size in batches:
                numbers, keys = range(n, n := n + size), range(low, low + size)
                tables.append(pa.table({"n": numbers, "k": keys}))
                for number, key in zip(numbers, keys, strict=True):
                    expected.setdefault(f"k={key}", []).append(str(number))
            pieces += writer.write(iter(tables), joined=bool(count))
        pieces = assemble.finish(SERIAL, writer, pieces, count, tables[0].schema)
    found = {}
    for piece in pieces:
        header, *lines = (folder / piece.name).read_text().split()
        assert (header, len(lines)) == ("n", piece.rows)
        found.setdefault(piece.folder, []).extend(lines)
    assert found == expected
    if len(found) > parts.OPEN_FILES:
        assert max(Counter(piece.folder for piece in pieces).values()) <= (count or 1)


def test_a_share_that_is_too_large_spills_again_with_few_files_open(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PARTITION_BYTES", 20_000)
    monkeypatch.setattr(
        gather, "bucket_of", same := lambda folder, depth: depth and hash(folder) % 256
    )
    monkeypatch.setattr("etl.sinks.files.spill.bucket_of", same)
    Watched.files.clear()
    writer = parts.PieceWriter(Csv(header=False), Watched(), str(tmp_path), ("k",))
    table = pa.table({"n": range(9000), "k": [n % 100 for n in range(9000)]})
    spills = writer.write((table[at : at + 1500] for at in range(0, 9000, 1500)), joined=False)
    pieces = gather.gather(SERIAL, writer, spills, table.select(["n"]).schema, joined=False)
    assert len(pieces) == 100
    assert {piece.folder: (tmp_path / piece.name).read_text().split() for piece in pieces} == {
        f"k={k}": list(map(str, range(k, 9000, 100))) for k in range(100)
    }
    assert 30 <= Watched.files["most"] <= 32
    assert not Watched.files["now"]


@pytest.mark.parametrize("stretch", [1, 700])
@pytest.mark.parametrize("values", [3, VALUES])
def test_rows_that_come_in_stretches_keep_their_order_in_nested_folders(tmp_path, stretch, values):
    keys = [n // stretch % values for n in range(2 * stretch * values)]
    table = pa.table({"n": range(len(keys)), "a": [k % 2 or None for k in keys], "b": keys})
    writer = parts.PieceWriter(Csv(header=False), LocalStore(), str(tmp_path), ("a", "b"))
    pieces = writer.write(iter([table]), joined=False)
    pieces = assemble.finish(SERIAL, writer, pieces, None, table.schema)
    expected = {}
    for n, k in enumerate(keys):
        expected.setdefault(f"a={k % 2 or '__HIVE_DEFAULT_PARTITION__'}/b={k}", []).append(str(n))
    assert {p.folder: (tmp_path / p.name).read_text().split() for p in pieces} == expected


@pytest.mark.parametrize("values", [2, VALUES])
@pytest.mark.parametrize("nested", [False, True])
def test_dictionaries_may_be_too_many_for_their_index(tmp_path, values, nested):
    def table(first):
        numbers = range(first, first + 100)
        words = pa.array(map(str, numbers), pa.dictionary(pa.int8(), pa.string()))
        words = pa.StructArray.from_arrays([words], ["w"]) if nested else words
        return pa.table({"n": numbers, "word": words, "k": [n % values for n in numbers]})

    result = etl.read(Tables([[table(0), table(100), table(200)]])).write_jsonl(
        tmp_path / "out", partition_by="k"
    )
    rows = [json.loads(line) for f in result.files for line in Path(f).read_text().splitlines()]
    assert sorted(row["n"] for row in rows) == list(range(300))
    assert all((row["word"]["w"] if nested else row["word"]) == str(row["n"]) for row in rows)


def test_a_spill_that_was_cut_short_is_an_error(tmp_path):
    writer = parts.PieceWriter(Csv(), LocalStore(), str(tmp_path), ("k",))
    table = pa.table({"n": range(VALUES), "k": range(VALUES)})
    (spill,) = writer.write(iter([table]), joined=False)
    os.truncate(tmp_path / spill.name, spill.buckets[128])
    with pytest.raises(etl.EtlError, match="cut short"):
        assemble.finish(SERIAL, writer, [spill], None, table.schema)


@pytest.mark.parametrize("failing", [0, 19])
def test_a_file_that_fails_to_close_fails_its_task(tmp_path, failing):
    numbers = itertools.count()

    class Full(LocalStore):
        @contextmanager
        def create(self, path, inherit_from=None):
            number = next(numbers)
            yield io.BytesIO()
            if number == failing:
                raise etl.EtlError("The disk is full.")

    table = pa.table({"n": [1]})
    writer = parts.PieceWriter(Csv(), Full(), str(tmp_path), ("k",))
    with pytest.raises(etl.EtlError, match="full"):
        writer.write_each({f"k={k}": table for k in range(20)}, table.schema, joined=False)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("parquet", {}),
        ("parquet", {"parts": 1}),
        ("jsonl", {"compression": "gzip"}),
        *(("csv", {"compression": each}) for each in (None, "gzip", "bz2", "zstd", "xz")),
    ],
)
def test_each_value_gets_one_file(tmp_path, format, options):
    write = getattr(spread(100, 5, 100, 30, 30), f"write_{format}")
    result = write(tmp_path / "out", partition_by="k", **options)
    assert files_per_value(result) == {f"k={k}": 1 for k in range(VALUES)}
    assert_in_order(getattr(etl, f"read_{format}")(tmp_path / "out").to_arrow(), 265)
    etl.verify(tmp_path / "out")
    assert os.listdir(tmp_path) == ["out"]


def test_few_values_take_no_second_stage(tmp_path):
    result = spread(100, 100, values=32).write_text(tmp_path / "out", partition_by="k")
    assert set(files_per_value(result).values()) == {2}


def test_on_a_cluster_and_on_hdfs(any_dir, client):
    result = spread(100, 100, 100).write_parquet(f"{any_dir}/out", partition_by="k")
    assert len(result.files) == VALUES
    assert_in_order(etl.read_parquet(f"{any_dir}/out").to_arrow(), 300)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"mode": "append"}, 500),
        ({"mode": "overwrite"}, 300),
        ({"mode": "overwrite_partitions"}, 300),
        ({"mode": "merge", "key": "n"}, 300),
    ],
)
def test_every_mode_writes_one_file_for_each_value(tmp_path, options, rows):
    spread(100, 100).write_parquet(tmp_path / "out", partition_by="k")
    result = spread(100, 100, 100).write_parquet(tmp_path / "out", partition_by="k", **options)
    assert files_per_value(result) == {f"k={k}": 1 for k in range(VALUES)}
    table = etl.read_parquet(tmp_path / "out").to_arrow()
    assert (len(table), set(table["n"].to_pylist())) == (rows, set(range(300)))


def test_a_resume_keeps_the_spills_of_finished_tasks(tmp_path):
    def multiply(table):
        numbers = [10 * n + i for n in table["n"].to_pylist() for i in range(10)]
        return pa.table({"n": numbers, "k": [n % VALUES for n in numbers]})

    source = Numbers(4, control=tmp_path, cap=1)
    rows = etl.read(source).map_batches(multiply)
    (tmp_path / "fail-3").touch()
    with pytest.raises(RuntimeError):
        rows.write_csv(tmp_path / "out", partition_by="k")
    (tmp_path / "fail-3").unlink()
    result = rows.write_csv(tmp_path / "out", partition_by="k", resume=True)
    assert result.counters["RESUMED_TASKS"]
    assert len(result.files) == VALUES
    assert_in_order(etl.read_csv(tmp_path / "out").to_arrow(), 400)


def test_spilled_rows_keep_every_type(tmp_path):
    tables = []
    for split in range(3):
        table = pa.concat_tables([SAMPLE] * VALUES)
        words = [f"{split}-{n % 100}" for n in range(len(table))]
        table = table.append_column("word", pa.array(words, pa.dictionary(pa.int8(), pa.string())))
        table = table.append_column("view", pa.array(words, pa.string_view()))
        tables.append([table.append_column("k", [[n % VALUES for n in range(len(table))]])])
    rows = etl.read(Tables(tables))
    assert len(rows.write_jsonl(tmp_path / "all", partition_by="k").files) == VALUES
    assert len(rows.write_parquet(tmp_path / "parquet", partition_by="k").files) == VALUES
    (whole,) = (tmp_path / "all/k=7").iterdir()
    few = rows.filter(pc.field("k") == 7).write_jsonl(tmp_path / "few", partition_by="k")
    assert whole.read_text() == "".join(Path(each).read_text() for each in few.files)
