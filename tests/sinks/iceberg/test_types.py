"""Every value is stored exactly or refused, and the statistics tell the truth about it."""

import datetime as dt
import math
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from pyiceberg.conversions import from_bytes
from pyiceberg.types import IcebergType

import etl
from etl.iceberg.types import to_json
from etl.sinks.iceberg.data_files import DataFormat, DataWriter
from etl.storage.local import LocalStore
from etl.values.schema import conform

MOMENT = dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)
NOON = dt.datetime(2024, 1, 1, 12, tzinfo=dt.UTC)
ID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
NESTED = pa.struct({"a": pa.large_list(pa.uint8()), "m": pa.map_(pa.string(), pa.uint32())})
SAME = object()

# A value, its Arrow type, the type that stores it, and the value there.
CASES = {
    "bool": (True, pa.bool_(), "boolean", SAME),
    "int8": (-128, pa.int8(), "int", SAME),
    "uint16": (65535, pa.uint16(), "int", SAME),
    "uint32": (2**32 - 1, pa.uint32(), "long", SAME),
    "uint64": (2**64 - 1, pa.uint64(), "decimal(20, 0)", SAME),
    "half": (1.5, pa.float16(), "float", SAME),
    "double": (-math.inf, pa.float64(), "double", SAME),
    "narrow": (Decimal("-1.28"), pa.decimal32(5, 2), "decimal(5, 2)", SAME),
    "tens": (Decimal(1200), pa.decimal128(3, -2), "decimal(5, 0)", SAME),
    "small": (Decimal("0.001"), pa.decimal128(2, 4), "decimal(4, 4)", SAME),
    "wide": (Decimal("9" * 50), pa.decimal256(50, 0), "string", "9" * 50),
    "date64": (dt.date(1, 1, 1), pa.date64(), "date", SAME),
    "seconds": (dt.datetime(9999, 12, 31), pa.timestamp("s"), "timestamp", SAME),
    "nanos": (MOMENT, pa.timestamp("ns"), "timestamp", SAME),
    "zoned": (NOON, pa.timestamp("ms", "Asia/Tokyo"), "timestamptz", SAME),
    "time": (dt.time(23, 59, 1), pa.time32("s"), "string", "23:59:01"),
    "span": (dt.timedelta(hours=-838), pa.duration("s"), "string", "-838:00:00"),
    "view": ("é", pa.string_view(), "string", SAME),
    "codes": ("a", pa.dictionary(pa.int8(), pa.string()), "string", SAME),
    "json": ("{}", pa.json_(), "string", SAME),
    "nothing": (None, pa.null(), "string", SAME),
    "bytes": (b"\xff" * 20, pa.large_binary(), "binary", SAME),
    "fixed": (b"ab", pa.binary(2), "fixed[2]", SAME),
    "uuid": (ID, pa.uuid(), "uuid", str(ID)),
    "pair": ([1, None], pa.list_(pa.int16(), 2), "list<int>", SAME),
    "odd name.1": ({"a": [255], "m": [("k", 1)]}, NESTED, "struct", SAME),
}


def pair(value, type_):
    """Make an array of a value and NULL. Arrow builds some decimals only by a cast."""
    if pa.types.is_decimal(type_):
        return pa.array([value, None]).cast(type_)
    return pa.array([value, None], type_)


def test_spark_reads_every_type_exactly(out, in_spark):
    out.write({name: pair(value, type_) for name, (value, type_, *_) in CASES.items()})
    first, second = in_spark.arrow("SELECT * FROM {t}").to_pylist()
    for field in out.table.schema().fields:
        value, _, stored_as, stored = CASES[field.name]
        assert str(field.field_type).partition("<")[0] == stored_as.partition("<")[0]
        assert (first[field.name], second[field.name]) == (
            value if stored is SAME else stored,
            None,
        )
    # Spark skips a file by its bounds, so each must let its own value through.
    same = ["narrow = -1.28", "uint64 = 18446744073709551615", "half = 1.5", "view = 'é'", "bool"]
    same += ["date64 = DATE '0001-01-01'", f"bytes = X'{'ff' * 20}'", "`odd name.1`.a IS NOT NULL"]
    assert in_spark(f"SELECT int8 FROM {{t}} WHERE {' AND '.join(same)}") == [(-128,)]


def test_files_have_the_tables_ids_at_every_depth(out):
    from pyiceberg.io.pyarrow import pyarrow_to_schema

    deep = pa.map_(pa.string(), pa.list_(pa.struct({"x": pa.int8(), "y": NESTED})))
    out.write({"deep": pa.array([[("k", [{"x": 1}])]], deep), "n": [1]})
    out.write(out.read(), mode="overwrite")
    assert len(out.table.schemas()) == 1
    (path,) = out.paths()
    in_file = pq.ParquetFile(path.removeprefix("file://")).schema.to_arrow_schema()
    assert pyarrow_to_schema(in_file).as_struct() == out.table.schema().as_struct()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.array([1], pa.timestamp("ns")), r'"c".*microseconds.*t::timestamp'),
        (pa.array([pa.MonthDayNano([1, 2, 3])]), '"c": Iceberg has no type'),
        (pa.array([{"a": {}}]), '"c.a": Iceberg has no type'),
    ],
)
def test_what_cannot_be_stored_exactly_is_refused(out, values, message):
    with pytest.raises(etl.EtlError, match=message):
        out.write({"c": values})
    assert out.table is None


@pytest.mark.parametrize("more", [{"_pos": [1]}, {"S": [1]}, {"s.a": [1]}])
def test_names_that_spark_could_not_read_are_refused(out, more):
    with pytest.raises(etl.UsageError, match="with rename"):
        out.write({"s": [{"a": 1}]} | more)


def test_a_table_of_another_tool_keeps_its_types_and_its_required_columns(out):
    from pyiceberg.catalog import load_catalog

    key, items = pa.field("k", pa.int64(), False), pa.list_(pa.field("item", pa.int32(), False))
    with load_catalog("default", **out.catalog) as catalog:
        catalog.create_namespace("db")
        schema = pa.schema([key, ("at", pa.time64("us")), ("id", pa.uuid()), ("items", items)])
        catalog.create_table(out.name, schema)
    row = {
        "k": [1],
        "at": [dt.time(1, 2)],
        "id": [str(ID)],
        "items": pa.array([[1]], pa.list_(pa.int8())),
    }
    for options in {"mode": "overwrite"}, {"mode": "append", "schema_change": "evolve"}:
        out.write(row, **options)
        for name, null in ("k", [None]), ("items", pa.array([[None]], pa.list_(pa.int8()))):
            with pytest.raises(etl.EtlError, match=f'"{name}"'):
                out.write(row | {name: null}, **options)
    with pytest.raises(etl.EtlError, match='"k", which is required'):
        out.write(pa.table(row).drop_columns("k"), **options)
    assert (out.rows(), len(out.table.schemas())) == ([(1, dt.time(1, 2), ID, [1])] * 2, 1)


VALUES = {
    pa.int32(): st.integers(-(2**31), 2**31 - 1),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.decimal128(9, 2): st.decimals("-9999999.99", "9999999.99", places=2),
    pa.decimal128(38, 0): st.integers(1 - 10**38, 10**38 - 1).map(Decimal),
    pa.string(): st.text("a\ud7ff\U0010ffff", max_size=20) | st.just("b" * 5000),
    pa.binary(): st.lists(st.sampled_from([0, 254, 255]), max_size=20).map(bytes),
}


@pytest.mark.parametrize("type_", VALUES, ids=str)
@settings(max_examples=30)
@given(data=st.data())
def test_metrics_hold_for_every_value(tmp_path_factory, type_, data):

    groups = data.draw(
        st.lists(st.lists(st.none() | VALUES[type_], min_size=1), min_size=1, max_size=3)
    )
    tables = [
        pa.table({"s": pa.array([{"v": v} for v in each], pa.struct({"v": type_}))})
        for each in groups
    ]
    writer = DataWriter(DataFormat(), LocalStore(), str(tmp_path_factory.getbasetemp()))
    with writer.open_files(tables[0].schema, joined=False) as files:
        for table in tables:
            files.write("", table)
    metrics, values = files.pieces[0].metrics, [value for each in groups for value in each]
    nans = [each for each in values if each != each]
    assert len(metrics.split_offsets) == len(groups)
    assert metrics.split_offsets[0] == 4
    assert (metrics.value_counts, metrics.null_value_counts) == (
        {2: len(values)},
        {2: values.count(None)},
    )
    assert metrics.nan_value_counts.get(2, 0) == len(nans)
    ordered = [each for each in values if each is not None and each == each]
    kind = IcebergType.model_validate(to_json(type_))
    lower, upper = (
        each.get(2) and from_bytes(kind, each[2])
        for each in (metrics.lower_bounds, metrics.upper_bounds)
    )
    if type_ in (pa.string(), pa.binary()):
        assert all(len(each or "") <= 16 for each in (lower, upper))
        assert all((not lower or lower <= v) and (not upper or v <= upper) for v in ordered)
    elif ordered and not (nans and lower is None):
        assert (lower, upper) == (min(ordered), max(ordered))


def test_a_table_may_keep_values_out_of_its_manifests(out):
    modes = {"default": "counts", "column.b": "full", "column.c": "none"}
    properties = {f"write.metadata.metrics.{name}": mode for name, mode in modes.items()}
    out.write({name: [name * 20] for name in "abc"}, properties=properties)
    (file,) = out.files()
    assert (dict(file.value_counts), dict(file.upper_bounds)) == ({1: 1, 2: 1}, {2: b"b" * 20})


@pytest.mark.parametrize("server", ["postgres_url", "mysql_url"])
def test_an_ordinary_table_of_a_database_loads(server, request, out, in_spark):
    columns = {"a SMALLINT": "1", "b TIME(6)": "'10:00:00.5'", "c NUMERIC(50, 2)": "1.5"}
    columns |= {"d JSON": "'[1]'", "e TIMESTAMP(3)": "'2024-01-01'", "f BIT(3)": "b'101'"}
    if server == "postgres_url":
        columns |= {
            "g INTERVAL": "'1 mon'",
            "h UUID": f"'{ID}'",
            "i INT[]": "'{1}'",
            "j NUMERIC": "2",
        }
    else:
        columns |= {"g BIGINT UNSIGNED": "18446744073709551615", "h YEAR": "2024", "i TINYINT": "1"}
    url, name = request.getfixturevalue(server), f"t_{uuid.uuid4().hex}"
    with sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT").connect() as db:
        db.exec_driver_sql(f"CREATE TABLE {name} ({', '.join(columns)})")
        try:
            db.exec_driver_sql(f"INSERT INTO {name} VALUES ({', '.join(columns.values())})")
            out.write(source := etl.read_sql(url, name))
            expected = source.to_arrow()
        finally:
            db.exec_driver_sql(f"DROP TABLE {name}")
    assert conform(in_spark.arrow("SELECT * FROM {t}"), expected.schema).equals(expected)
