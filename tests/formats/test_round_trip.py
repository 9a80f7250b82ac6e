"""The public readers, through whole jobs."""

import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.formats.reading import put
from tests.support import from_table

MOMENTS = [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]
COLUMNS = {
    "text": (pa.string(), ["", 'null\n\\N"\u2028']),
    "large": (pa.large_string(), ["2024-01-01", "é"]),
    "int8": (pa.int8(), [-128, 127]),
    "uint64": (pa.uint64(), [0, 2**64 - 1]),
    "float32": (pa.float32(), [0.1, 3e38]),
    "float64": (pa.float64(), [float("-inf"), 5e-324]),
    "bool": (pa.bool_(), [True, False]),
    "null": (pa.null(), [None, None]),
    "decimal": (
        pa.decimal128(38, 18),
        [Decimal("-" + "9" * 20 + "." + "9" * 18), Decimal("1e-18")],
    ),
    "wide": (pa.decimal256(76, 0), [Decimal("9" * 76), 0]),
    "date": (pa.date32(), [date.min, date.max]),
    "naive": (pa.timestamp("us"), MOMENTS),
    "seconds": (pa.timestamp("s"), [0, -1]),
    "zoned": (pa.timestamp("ns", "Asia/Tokyo"), [1, -(2**62)]),
    "time": (pa.time64("us"), [time.min, time.max]),
    "time32": (pa.time32("s"), [time(1, 2, 3), time.min]),
    "duration": (pa.duration("us"), [-timedelta(hours=838, microseconds=10), -(2**63)]),
    "whole duration": (pa.duration("s"), [-1, 0]),
    "binary": (pa.binary(), [b"", b"\x00\xff"]),
    "uuid": (pa.uuid(), [uuid.UUID(int=1).bytes, uuid.UUID(int=2**127).bytes]),
    "category": (pa.dictionary(pa.int8(), pa.string()), ["a", "b"]),
    "list": (pa.list_(pa.date32()), [[], [None, date.max]]),
    "large list": (pa.large_list(pa.float64()), [[1.0], [None]]),
    "pair": (pa.list_(pa.int8(), 2), [[1, 2], [None, 3]]),
    "map": (pa.map_(pa.int32(), pa.list_(pa.string())), [[], [(2, ["x"]), (1, None)]]),
    "struct": (
        pa.struct({"at": pa.timestamp("ms", "UTC"), "n": pa.decimal128(4, 1)}),
        [{}, {"at": datetime(2024, 1, 1, tzinfo=UTC), "n": Decimal("1.5")}],
    ),
}


class Tables(etl.Source):
    schema = None

    def __init__(self, table):
        self.table, self.schema = table, table.schema

    def plan(self):
        return [0]

    def read(self, split):
        yield self.table


def round_trip(table, folder, format, split_size=None, **options):
    getattr(etl.read(Tables(table)), f"write_{format}")(folder, mode="overwrite", **options)
    return getattr(etl, f"read_{format}")(folder, split_size=split_size).to_arrow()


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize("name", COLUMNS)
def test_every_type_reads_back_equal(tmp_path, monkeypatch, format, name):
    monkeypatch.setattr("etl.values.cells.SMALL_INPUT", 0)
    kind, values = COLUMNS[name]
    table = pa.table({name: pa.array([*values, None], kind)})
    assert round_trip(table, tmp_path / "out", format).equals(table)


def test_every_type_reads_back_equal_when_the_exact_parser_takes_them_all(any_dir):
    table = pa.table({name: pa.array([*v, None], kind) for name, (kind, v) in COLUMNS.items()})
    assert round_trip(table, f"{any_dir}/out", "jsonl", compression="zstd").equals(table)


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
def test_partition_columns_keep_their_type_and_place(tmp_path, format):
    keys = ["int8", "float32", "bool", "decimal", "date", "zoned", "time", "duration", "uuid"]
    columns = {name: pa.array([*COLUMNS[name][1], None], COLUMNS[name][0]) for name in keys}
    table = pa.table({"a/b": ["007", "x=/% 数", None], "n": [0, 1, 2], **columns})
    found = round_trip(table, tmp_path / "out", format, partition_by=["a/b", *keys])
    assert found.sort_by("n").equals(table)
    empty = round_trip(table[:0], tmp_path / "out", format, partition_by=["a/b", *keys])
    assert empty.schema == table.schema


@settings(max_examples=25)
@given(
    values=st.lists(st.decimals(-(10**10), 10**10, places=8) | st.none(), max_size=4),
    format=st.sampled_from(["jsonl", "parquet"]),
    split_size=st.integers(9, 60),
)
def test_what_is_written_reads_back_at_any_split_size(tmp_path, values, format, split_size):
    table = pa.table({"d": pa.array(values, pa.decimal128(20, 8))})
    assert round_trip(table, tmp_path / "out", format, split_size).equals(table)


def test_one_partition_folder_or_part_keeps_its_types(tmp_path):
    table = pa.table({"k": [1, 2], "day": [date.min, date.max]})
    round_trip(table, tmp_path / "out", "jsonl", partition_by="k")
    assert etl.read_jsonl(tmp_path / "out/k=2").to_arrow().to_pylist() == [{"day": date.max}]
    assert etl.read_jsonl(tmp_path / "out/k=*/part-*").to_arrow().equals(table)


def test_a_manifest_does_not_speak_for_files_that_it_does_not_list(tmp_path):
    round_trip(pa.table({"a": [1]}), out := tmp_path / "out", "jsonl")
    put(out / "zz.jsonl", '{"a": 1.5, "b": true}')
    assert etl.read_jsonl(out).to_arrow().to_pydict() == {"a": [1, 1.5], "b": [None, True]}


def test_another_tool_s_manifest_does_not_stop_a_read(tmp_path, caplog):
    put(tmp_path / "_manifest.json", "[]"), put(tmp_path / "a", "x")
    assert etl.read_text(tmp_path).count() == 1
    assert "without the manifest" in caplog.text


def test_text_gets_partition_columns(tmp_path):
    put(tmp_path / "day=2024-01-01/a", "x")
    assert etl.read_text(tmp_path).to_arrow().to_pylist() == [
        {"line": "x", "day": date(2024, 1, 1)}
    ]


def test_a_wrong_guess_is_put_right_on_a_cluster(client, any_dir):
    path = put(f"{any_dir}/in", '{"a": 1}\n' * 30_000 + '{"a": 0.5, "late": [1]}')
    events = etl.read_jsonl(path, split_size="64KiB")
    assert events.write_parquet(f"{any_dir}/out").rows == 30_001
    last = etl.read_parquet(f"{any_dir}/out").filter(pc.field("a") < 1)
    assert last.to_arrow().to_pylist() == [{"a": 0.5, "late": [1]}]
    assert events.select("late").to_arrow()["late"].null_count == 30_000


def test_a_dataset_sees_the_files_as_they_are_when_a_job_starts(tmp_path):
    events = etl.read_jsonl(put(tmp_path / "f", '{"a": 1}'))
    assert events.to_arrow().to_pylist() == [{"a": 1}]
    put(tmp_path / "f", '{"b": "x"}\n' * 30_000 + '{"c": 1}')
    assert events.to_arrow().column_names == ["b", "c"]


def test_a_bad_record_publishes_nothing_unless_skipped(tmp_path):
    path, out = put(tmp_path / "in", '{"a": 1}\noops\n'), tmp_path / "out"
    with pytest.raises(etl.EtlError, match="in, byte 9"):
        etl.read_jsonl(path).write_jsonl(out)
    assert not out.exists()
    result = etl.read_jsonl(path, on_error="skip").write_jsonl(out)
    assert (result.rows, result.counters["REJECTED_RECORDS"]) == (1, 1)


def test_word_count_splits_on_hadoop_s_whitespace_only(tmp_path):
    words = etl.wordcount(put(tmp_path / "f", "a\vb c\xa0d e\ff"), split_size=1).to_arrow()
    assert sorted(words["word"].to_pylist()) == ["a\vb", "c\xa0d", "e", "f"]


def test_parquet_takes_no_option_of_the_text_formats():
    with pytest.raises(etl.UsageError, match='no option "on_error"'):
        etl.read_parquet("anywhere", on_error="skip")


def test_plain_reads_do_not_load_pandas(tmp_path):
    put(tmp_path / "k=1/f", '{"a": [0.5], "b": "x"}\n' * 20_000)
    script = (
        "import etl, sys; etl.read_text('.', with_path=True).count();"
        "etl.read_jsonl('.').write_parquet('../out'); etl.read_parquet('../out').to_arrow();"
        "assert 'pandas' not in sys.modules"
    ).replace("../out", f"{tmp_path}-out")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("mark", ";|\t\x01")
def test_a_single_file_of_one_column_shows_no_false_delimiter(tmp_path, mark):
    table = pa.table({"full name": [f"a{mark}b", f"c{mark}d", f"e{mark}f"]})
    from_table(table).write_csv(tmp_path / "f.csv", single_file=True)
    assert etl.read_csv(tmp_path / "f.csv").to_arrow() == table


def test_a_partition_column_may_be_a_view(tmp_path):
    table = pa.table({"n": [1, 2], "k": pa.array(["a", "b"], pa.string_view())})
    from_table(table).write_parquet(tmp_path / "out", partition_by="k")
    assert etl.read_parquet(tmp_path / "out").to_arrow() == table


def test_a_write_loads_no_reader_of_another_format(tmp_path):
    put(tmp_path / "in.csv", "a,b\n1,x\n")
    script = (
        "import etl, sys; etl.read_csv('in.csv').write_text('out');"
        "print(*(m for m in sys.modules if m.startswith('etl.formats.') and m.endswith('reader')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert sorted(loaded.split()) == ["etl.formats.csv.reader", "etl.formats.reader"]
