"""Avro from fastavro, which shares no code with this package."""

import datetime as dt
import io
import json
from decimal import Decimal

import fastavro
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.formats.avro.container import ContainerWriter
from tests.formats.reading import read_all, source_of
from tests.formats.tables import SAMPLE, dataset, exact

pytestmark = pytest.mark.usefixtures("checked_kernels")


def record(name="Row", **types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def put(path, schema, rows, **options):
    with open(path, "wb") as file:
        fastavro.writer(file, schema, rows, **options)
    return path


def put_block(path, schema, count, block):
    with open(path, "wb") as file:
        ContainerWriter(file, json.dumps(schema).encode(), "null", {}).write(count, block)
    return path


def read(path, **options):
    return read_all(source_of(etl.read_avro(path, **options)))


LEAVES = [
    ("int", st.integers(-(2**31), 2**31 - 1)),
    ("long", st.integers(-(2**63), 2**63 - 1)),
    ("boolean", st.booleans()),
    ("double", st.floats(allow_nan=False)),
    ("float", st.floats(allow_nan=False, width=32)),
    ("string", st.text(max_size=40)),
    ("bytes", st.binary(max_size=40)),
    ({"type": "int", "logicalType": "date"}, st.dates()),
    ({"type": "long", "logicalType": "time-micros"}, st.times()),
    (
        {"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 2},
        st.decimals(-(10**22), 10**22, places=2),
    ),
]


@st.composite
def types(draw, name, depth):
    """Draw an Avro type, and a strategy for its values."""
    shape = draw(st.sampled_from(["leaf", "array", "map", "record"] if depth else ["leaf"]))
    if shape == "leaf":
        schema, values = draw(st.sampled_from(LEAVES))
    elif shape == "record":
        (a, left), (b, right) = (draw(types(name + each, depth - 1)) for each in "ab")
        schema, values = record(name, a=a, b=b), st.fixed_dictionaries({"a": left, "b": right})
    else:
        item, items = draw(types(name, depth - 1))
        schema, values = {"type": "array", "items": item}, st.lists(items, max_size=3)
        if shape == "map":
            schema = {"type": "map", "values": item}
            values = st.dictionaries(st.text(max_size=2), items, max_size=2)
    union = draw(st.sampled_from([None, ["null", schema], [schema, "null"]]))
    return (union, st.none() | values) if union else (schema, values)


@given(data=st.data(), codec=st.sampled_from(["null", "deflate", "bzip2", "xz"]))
def test_the_splits_of_any_schema_together_are_the_whole(data, codec, tmp_path):
    (a, left), (b, right) = (data.draw(types(name, 3)) for name in "ab")
    rows = data.draw(st.lists(st.fixed_dictionaries({"a": left, "b": right}), max_size=12))
    path = put(tmp_path / "a", record(a=a, b=b), rows, codec=codec, sync_interval=20)
    columns = data.draw(st.sampled_from([["a"], ["b"], ["b", "a"]]))
    back = read(path, split_size=data.draw(st.integers(1, 99)) + 8, columns=columns)
    expected = [{name: row[name] for name in columns} for row in rows]
    assert back.to_pylist(maps_as_pydicts="strict") == expected


def test_a_split_may_start_on_any_byte(tmp_path):
    path = put(tmp_path / "a", "long", range(5), sync_interval=1)
    assert read(path, split_size=1).to_pydict() == {"value": [0, 1, 2, 3, 4]}


def test_named_types_and_unions(tmp_path):
    money = {"type": "fixed", "name": "x.M", "size": 20, "logicalType": "decimal", "precision": 9}
    schema = record(
        color={"type": "enum", "name": "Color", "symbols": ["RED", "BLUE"]},
        again=["null", "Color"],
        money=money,
        debt=["x.M", "null"],
        number=["int", "null", "long"],
        either=["null", "string", {"type": "array", "items": "int"}],
        span={"type": "fixed", "name": "Span", "size": 12, "logicalType": "duration"},
        nothing="null",
    )
    span = b"\1\0\0\0\2\0\0\0\3\0\0\0"
    columns = {
        "color": ["BLUE", "RED", "RED"],
        "again": [None, "BLUE", "RED"],
        "money": [Decimal(5), Decimal(-300), Decimal(0)],
        "debt": [None, Decimal(-1), None],
        "number": [1, None, 2**40],
        "either": ["a", [1], None],
        "span": [span] * 3,
        "nothing": [None] * 3,
    }
    rows = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    assert read(put(tmp_path / "a", schema, rows)).to_pydict() == columns | {
        "either": [{"member0": "a", "member1": None}, {"member0": None, "member1": [1]}, None],
        "span": [pa.MonthDayNano([1, 2, 3_000_000])] * 3,
    }


def test_an_array_may_come_in_blocks_that_state_their_size(tmp_path):
    schema = {"type": "array", "items": "int"}
    path = put_block(tmp_path / "a", schema, 1, bytes([3, 4, 2, 4, 2, 6, 0]))
    assert read(path).to_pydict() == {"value": [[1, 2, 3]]}


def test_files_with_other_schemas_are_joined(tmp_path):
    put(tmp_path / "1", record(id="int", old="string"), [{"id": 1, "old": "a"}])
    put(tmp_path / "2", record(new="float", ID="long"), [{"ID": 2**40, "new": 0.5}])
    assert etl.read_avro(tmp_path).to_arrow().to_pydict() == {
        "id": [1, 2**40],
        "old": ["a", None],
        "new": [None, 0.5],
    }
    put(tmp_path / "3", record(id="string"), [{"id": "x"}])
    with pytest.raises(etl.EtlError, match=r'"id".*schema='):
        read(tmp_path)
    assert read(tmp_path, schema={"id": pa.string()})["id"].to_pylist() == ["1", str(2**40), "x"]


def test_hives_julian_days_keep_their_spelling(tmp_path):
    schema, marks = {"type": "int", "logicalType": "date"}, {"writer.proleptic": "false"}
    path = put(tmp_path / "a", schema, [-719_164], metadata=marks)
    assert read(path)["value"].to_pylist() == [dt.date(1, 1, 1)]


@pytest.mark.parametrize(
    ("schema", "count", "block", "fault"),
    [
        (record(next=["null", "Row"]), 1, b"\0", '"Row" holds itself'),
        ("string", 1, b"\2\xff", "not UTF-8"),
        ("string", 1, b"\x7ea", "damaged"),
        ("int", 1, b"\xff\xff\xff\xff\x7f", "damaged"),
        ("int", 1, b"\2\2", "damaged"),
        ("int", 2, b"\2", "damaged"),
        (["null", "int"], 1, b"\4\2", "damaged"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, 1, b"\2", "damaged"),
        ({"type": "bytes", "logicalType": "decimal", "precision": 1}, 1, b"\2\x7f", "outside"),
        ("Unknown", 0, b"", "schema is not valid"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(schema, count, block, fault, tmp_path):
    with pytest.raises(etl.EtlError, match=f"bad.avro.*{fault}"):
        read(put_block(tmp_path / "bad.avro", schema, count, block))


def test_a_damaged_marker_loses_no_block_between_splits(tmp_path):
    path = put(tmp_path / "a", "long", range(3), sync_interval=1, sync_marker=b"m" * 16)
    content = path.read_bytes()
    path.write_bytes(content[:-25] + b"x" + content[-24:])
    with pytest.raises(etl.EtlError, match="sync marker"):
        read(path, split_size=5)


@pytest.mark.parametrize("codec", [None, "deflate", "bz2", "xz"])
def test_fastavro_reads_what_is_written(codec, tmp_path):
    dataset(SAMPLE, 2).write_avro(tmp_path / "a", single_file=True, compression=codec)
    rows = list(fastavro.reader(io.BytesIO((tmp_path / "a").read_bytes())))
    assert exact(pa.Table.from_pylist(rows, SAMPLE.schema)) == exact(SAMPLE)
