"""Every value arrives exact, and each fast reader agrees with the plain one."""

import datetime as dt
import math
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.values.batches import BATCH_BYTES
from tests.databases.backends import Sql, read_both_ways

UTC = dt.UTC
TEXTS = [
    "\ufeffmark",
    None,
    "",
    "null",
    "NULL",
    "\\N",
    "\\.",
    "a\nb",
    "a\r\nb",
    '"',
    "a,b",
    " x ",
    "😀",
]


def column_of(db, type_, values, **options):
    """Store values, and read them back in two pages with both readers."""
    table = db.table(f"n INTEGER NOT NULL PRIMARY KEY, v {type_}", list(enumerate(values)))
    return read_both_ways(db, table, columns=["v"], split_by="n", splits=2, **options)["v"]


@pytest.mark.parametrize(
    ("type_", "arrow", "values"),
    [
        ("BIGINT", pa.int64(), [1, None, 9007199254740993, 2**63 - 1]),
        ("DECIMAL(4,0)", pa.decimal128(4, 0), [Decimal(1999), None]),
        (
            "DECIMAL(9,2)",
            pa.decimal128(9, 2),
            [Decimal("-0.10"), Decimal("1234567.89"), Decimal(3)],
        ),
        ("DOUBLE PRECISION", pa.float64(), [0.1 + 0.2, None, -1e300, 1.5]),
        ("DATE", pa.date32(), [dt.date.min, None, dt.date(1582, 10, 10), dt.date.max]),
        ("TIME", pa.time64("us"), [dt.time.min, None, dt.time.max]),
        ("TIMESTAMP", pa.timestamp("us"), [dt.datetime.min, None, dt.datetime.max]),
        ("VARCHAR(20)", pa.string(), TEXTS),
        ("VARCHAR(20)", pa.string(), [None, None, None]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_standard_types(db, type_, arrow, values):
    if type_ == "TIME":
        db.needs("times of day")
    values = [db.storable(value) for value in values]
    column = column_of(db, db.type(type_), values)
    assert column.type == arrow
    assert column.to_pylist() == values


def test_long_decimals_keep_every_digit(db):
    db.needs("exact decimals")
    values = [Decimal("1.123456789012345678"), Decimal("-" + "9" * 20 + "." + "9" * 18)]
    column = column_of(db, db.type("DECIMAL(38,18)"), values)
    assert column.type == pa.decimal128(38, 18)
    assert column.to_pylist() == values


def test_large_integers_survive_pandas(db):
    table = db.table("v BIGINT", [(1,), (None,), (9007199254740993,)])
    result = db.read(table).map_pandas(lambda frame: frame).to_arrow()
    assert set(result["v"].to_pylist()) == {1, None, 9007199254740993}


@pytest.fixture
def new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        patch.setenv("PGTZ", "America/New_York")
        patch.setenv("PGDATESTYLE", "German")
        time.tzset()
        yield
    time.tzset()


def test_a_timestamp_that_the_local_zone_skips_is_unchanged(db, new_york):
    moment = dt.datetime(2024, 3, 10, 2, 30)
    assert column_of(db, db.type("TIMESTAMP"), [moment]).to_pylist() == [moment]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_text_that_looks_like_null_stays_distinct_in_files(db, kind, tmp_path):
    table = db.table("n INTEGER NOT NULL PRIMARY KEY, v VARCHAR(20)", list(enumerate(TEXTS)))
    getattr(db.read(table), f"write_{kind}")(str(tmp_path / "out"))
    assert getattr(etl, f"read_{kind}")(str(tmp_path / "out")).to_arrow()["v"].to_pylist() == TEXTS


def test_any_text_reads_back(db, monkeypatch):
    monkeypatch.setattr("etl.sources.sql.throttle.batch_bytes", lambda limits: 64)
    table = db.table("n INTEGER NOT NULL PRIMARY KEY, v VARCHAR(400)")
    texts = st.text('a"\\,\r\n\t é\ufeff', max_size=6) | st.text("xÿ", min_size=100, max_size=300)

    @settings(max_examples=10)
    @given(st.lists(st.none() | texts, max_size=40))
    def law(values):
        db.run(f"DELETE FROM {table}")
        db.insert(table, enumerate(values))
        assert read_both_ways(db, table, columns=["v"])["v"].to_pylist() == values

    law()


def test_batches_stay_small_when_values_grow(db):
    table = db.table(f"n INTEGER NOT NULL PRIMARY KEY, v {db.type('TEXT')}")
    db.insert(table, [(n, "x") for n in range(2000)] + [(2000, "y" * 60_000)])
    db.run(
        f"INSERT INTO {table} SELECT a.n + 2001, b.v FROM {table} a, {table} b "
        "WHERE a.n < 300 AND b.n = 2000"
    )
    sizes = []

    def weigh(batch):
        sizes.append(batch.nbytes)
        return batch

    dataset = db.read(table, splits=1)
    assert dataset.map_batches(weigh, schema=dataset.schema).count() == 2301
    assert max(sizes) < 2 * BATCH_BYTES < sum(sizes)


def test_schema_overrides_types(db):
    table = db.table("n BIGINT, price DECIMAL(9,2), code VARCHAR(5)", [(7, Decimal("0.35"), "12")])
    schema = {"n": pa.string(), "price": pa.float64(), "code": pa.int8()}
    result = read_both_ways(db, table, schema=schema)
    assert result.schema == pa.schema(schema)
    assert result.to_pylist() == [{"n": "7", "price": 0.35, "code": 12}]


@pytest.mark.parametrize(
    ("type_", "value", "wanted"),
    [
        ("INTEGER", 300, pa.int8()),
        ("INTEGER", 2, pa.bool_()),
        ("DECIMAL(9,2)", Decimal("1.25"), pa.decimal128(9, 1)),
        ("DOUBLE PRECISION", 1.25, pa.decimal128(9, 1)),
        ("DOUBLE PRECISION", 1.5, pa.int64()),
        ("TIMESTAMP", dt.datetime(2024, 1, 1, 12), pa.date32()),
    ],
)
def test_schema_never_changes_a_value(db, type_, value, wanted):
    with pytest.raises(etl.EtlError, match=r'column "v".*does not fit'):
        column_of(db, db.type(type_), [value], schema={"v": wanted})


def check(db, type_, arrow, pairs, tmp_path):
    """Each pair is a value as SQL and as it must arrive, also in Parquet and from a query."""
    stored = [Sql(sql) for sql, _ in pairs] + [None]
    table = db.table(f"n INTEGER PRIMARY KEY, v {type_}", list(enumerate(stored)))
    expected = repr([value for _, value in pairs] + [None])
    column = read_both_ways(db, table, splits=2)["v"]
    assert (column.type, repr(column.to_pylist())) == (arrow, expected)
    db.read(query=f"SELECT * FROM {table} ORDER BY n").write_parquet(str(tmp_path / "out"))
    written = pq.read_table(tmp_path / "out")["v"]
    assert written.type == arrow
    assert repr(written.cast(arrow).to_pylist()) == expected


def same(*texts):
    return [(f"'{text}'", text) for text in texts]


MOMENT = dt.datetime(1800, 1, 1, 0, 0, 0, 1)
IN_UTC = pa.scalar(MOMENT, pa.timestamp("us", "UTC")).as_py()
POSTGRES = {
    "smallint": (pa.int16(), [("-32768", -32768)]),
    "integer": (pa.int32(), [("2147483647", 2**31 - 1)]),
    "oid": (pa.uint32(), [("4294967295", 2**32 - 1)]),
    "boolean": (pa.bool_(), [("true", True), ("false", False)]),
    "real": (pa.float32(), [("16777215", 16777215.0), ("'NaN'", math.nan), ("'-inf'", -math.inf)]),
    "float8": (pa.float64(), [("'5e-324'", 5e-324), ("'-0'", -0.0), ("'inf'", math.inf)]),
    "numeric": (pa.string(), same("0.1", "NaN", "1" + "0" * 90, "1.50")),
    "numeric(76,30)": (
        pa.decimal256(76, 30),
        [("9" * 46 + "." + "9" * 30, Decimal("9" * 46 + "." + "9" * 30))],
    ),
    "numeric(100,1)": (pa.string(), same("9" * 99 + ".5")),
    "numeric(3,-2)": (pa.decimal128(5, 0), [("99900", Decimal(99900))]),
    "numeric(2,4)": (pa.decimal128(4, 4), [("0.0099", Decimal("0.0099"))]),
    "money": (
        pa.decimal128(19, 2),
        [("'-92233720368547758.08'", Decimal("-92233720368547758.08"))],
    ),
    "timestamptz": (pa.timestamp("us", "UTC"), [("'1800-01-01 02:00:00.000001+02'", IN_UTC)]),
    "timetz": (pa.string(), same("01:02:03+05:30")),
    "interval": (pa.string(), same("P1Y2M3DT4H5M6.789S", "P-1D")),
    "bit varying(9)": (pa.string(), same("00101", "")),
    "bytea": (pa.binary(), [("'\\x00ff5c0a'", b"\0\xff\\\n"), ("''", b"")]),
    "char(4)": (pa.string(), same("a   ")),
    "uuid": (pa.string(), same("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
    "json": (pa.string(), same('{"a":  1.10000000000000000001}', "null")),
    "jsonb": (pa.string(), same('{"a": [1, "é"]}')),
    "inet": (pa.string(), same("192.0.2.1", "192.0.2.0/24")),
    "int4range": (pa.string(), same("[1,5)")),
    "point": (pa.string(), same("(1.5,2)")),
    "box[]": (pa.string(), same("{(1,1),(0,0);(2,2),(0,0)}")),
    "bigint[]": (
        pa.list_(pa.int64()),
        [("'{}'", []), ("'{9007199254740993,NULL}'", [2**53 + 1, None]), ("'{}'", [])],
    ),
    "text[]": (
        pa.list_(pa.string()),
        [
            (
                r"""ARRAY['', NULL, 'NULL', 'a,b', '"', '\', '\"', '{x}', ' é']""",
                ["", None, "NULL", "a,b", '"', "\\", '\\"', "{x}", " é"],
            )
        ],
    ),
    "boolean[]": (pa.list_(pa.bool_()), [("'{t,f,NULL}'", [True, False, None])]),
    "bytea[]": (pa.list_(pa.binary()), [("ARRAY['\\x00ff'::bytea, NULL]", [b"\0\xff", None])]),
    "numeric(5,2)[]": (pa.list_(pa.decimal128(5, 2)), [("'{1.5}'", [Decimal("1.50")])]),
    "timestamp[]": (pa.list_(pa.timestamp("us")), [(f"'{{{MOMENT}}}'", [MOMENT])]),
}


@pytest.mark.parametrize("type_", POSTGRES)
def test_postgres_types(postgres, type_, tmp_path, new_york):
    check(postgres, type_, *POSTGRES[type_], tmp_path)


def test_postgres_types_that_users_define(postgres):
    mood = postgres.create("TYPE", "AS ENUM ('sad', 'ok', 'happy')")
    price = postgres.create("DOMAIN", "AS numeric(6,2)")
    pair = postgres.create("TYPE", "AS (a int, b text)")
    columns = f"a {mood}, b {mood}[], c {price}, d {price}[], e {pair}, f int[][]"
    table = postgres.table(columns, [("ok", "{sad}", 1.5, "{2}", "(,)", "{{1},{2}}")])
    assert read_both_ways(postgres, table).to_pylist() == [
        {
            "a": "ok",
            "b": ["sad"],
            "c": Decimal("1.50"),
            "d": [Decimal("2.00")],
            "e": "(,)",
            "f": "{{1},{2}}",
        }
    ]


MARIADB = {
    "TINYINT(1)": (pa.int8(), [("2", 2), ("-128", -128)]),
    "TINYINT UNSIGNED": (pa.uint8(), [("255", 255)]),
    "SMALLINT": (pa.int16(), [("-32768", -32768)]),
    "MEDIUMINT UNSIGNED": (pa.uint32(), [("16777215", 2**24 - 1)]),
    "INT(8) ZEROFILL": (pa.uint32(), [("42", 42), ("0", 0)]),
    "BIGINT UNSIGNED": (pa.uint64(), [("18446744073709551615", 2**64 - 1)]),
    "DECIMAL(65,30)": (
        pa.decimal256(65, 30),
        [("9" * 35 + "." + "9" * 30, Decimal("9" * 35 + "." + "9" * 30))],
    ),
    "DECIMAL(5,2) UNSIGNED ZEROFILL": (pa.decimal128(5, 2), [("1.5", Decimal("1.50"))]),
    "DECIMAL(2,2)": (pa.decimal128(2, 2), [("-0.99", Decimal("-0.99"))]),
    "FLOAT": (pa.float32(), [("16777215", 16777215.0)]),
    "DOUBLE": (
        pa.float64(),
        [("5e-324", 5e-324), ("1.7976931348623157e308", 1.7976931348623157e308)],
    ),
    "TIME(6)": (
        pa.duration("us"),
        [
            ("'-838:59:59'", -dt.timedelta(hours=838, minutes=59, seconds=59)),
            ("'-00:00:00.5'", -dt.timedelta(seconds=0.5)),
        ],
    ),
    "TIMESTAMP(6) NULL": (
        pa.timestamp("us", "UTC"),
        [("FROM_UNIXTIME(86400.5)", pa.scalar(86400_500000, pa.timestamp("us", "UTC")).as_py())],
    ),
    "YEAR": (pa.int16(), [("2155", 2155), ("0", 0)]),
    "BIT(1)": (pa.bool_(), [("1", True), ("0", False)]),
    "BIT(64)": (pa.uint64(), [("18446744073709551615", 2**64 - 1)]),
    "BINARY(3)": (pa.binary(), [("X'FFFB'", b"\xff\xfb\0")]),
    "BLOB": (pa.binary(), [("X'00FE'", b"\0\xfe"), ("''", b"")]),
    "VARCHAR(9) CHARACTER SET latin1": (pa.string(), same("é€")),
    "VARCHAR(9) CHARACTER SET gbk": (pa.string(), same("中文")),
    "VARCHAR(9) CHARACTER SET utf16": (pa.string(), same("😀")),
    "VARCHAR(9) COLLATE utf8mb4_bin": (pa.string(), [("'a\\0b'", "a\0b")]),
    "ENUM('z', 'a')": (pa.string(), same("a", "z")),
    "SET('x', 'y')": (pa.string(), same("x,y", "")),
    "JSON": (pa.string(), same('{"a": 1.10000000000000000001}')),
    "UUID": (pa.string(), same("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
    "INET6": (pa.string(), same("2001:db8::1")),
}


@pytest.mark.parametrize("type_", MARIADB)
def test_mariadb_types(mariadb, type_, tmp_path):
    check(mariadb, type_, *MARIADB[type_], tmp_path)


def test_mariadb_rows_longer_than_a_packet(mariadb):
    # The second row fills one packet exactly, and so is followed by an empty one.
    sizes = [(70_000, 300), (2**23, 2**23 - 19), (9_000_000, 9_000_000), (1, 1)]
    rows = " UNION ALL ".join(f"SELECT {n} n, {a} a, {b} b" for n, (a, b) in enumerate(sizes))
    query = f"SELECT n, REPEAT('a', a) a, REPEAT('b', b) b FROM ({rows}) sizes"
    result = mariadb.read(query=query).to_arrow().to_pylist()
    assert [(row["a"].count("a"), row["b"].count("b")) for row in result] == sizes


@pytest.mark.parametrize(
    ("backend", "type_", "good", "bad"),
    [
        ("postgres", "timestamp", "2024-01-01 00:00:00", "infinity"),
        ("postgres", "timestamptz", "2024-01-01 00:00:00+00", "-infinity"),
        ("postgres", "date", "2024-01-01", "0044-03-15 BC"),
        ("postgres", "time", "01:00:00", "24:00:00"),
        ("postgres", "numeric(5,2)", "1.50", "NaN"),
        ("postgres", "int[]", "{1}", "{{1},{2}}"),
        ("postgres", "int[]", "{1}", "[0:0]={1}"),
        ("mariadb", "DATE", "2024-01-01", "0000-00-00"),
        ("mariadb", "DATETIME", "2024-01-01 00:00:00", "2024-00-01 00:00:00"),
    ],
)
def test_a_value_that_arrow_cannot_hold_has_two_ways_out(
    request, backend, type_, good, bad, tmp_path
):
    db = request.getfixturevalue(backend)
    values = [good, bad, None, bad]
    table = db.table(f"n INTEGER PRIMARY KEY, v {type_}", list(enumerate(values)))
    with pytest.raises(
        etl.EtlError, match=r'(?s)column "v".*pa\.string.*on_invalid="null"'
    ) as caught:
        db.read(table).to_arrow()
    assert bad in str(caught.value)
    assert read_both_ways(db, table, schema={"v": pa.string()})["v"].to_pylist() == values
    assert read_both_ways(db, table, on_invalid="null")["v"].null_count == 3
    result = db.read(table, on_invalid="null").write_parquet(str(tmp_path / "out"))
    assert result.counters["INVALID_VALUES"] == 2


@pytest.mark.parametrize(
    ("declared", "stored", "arrow", "expected"),
    [
        ("NUMERIC", [None, 1, 1.5], pa.float64(), [None, 1.0, 1.5]),
        ("NUMERIC", [2**53 + 1, 0.1], pa.string(), ["9007199254740993", "0.1"]),
        ("INTEGER", [1, "n/a", None], pa.string(), ["1", "n/a", None]),
        ("REAL", [0.1 + 0.2, ""], pa.string(), ["0.30000000000000004", ""]),
        ("REAL", [Sql("9e999"), None], pa.float64(), [math.inf, None]),
        ("", [1, 2], pa.int64(), [1, 2]),
        ("", [None, None], pa.string(), [None, None]),
        ("", [1, Sql("X'FF'")], pa.string(), ["1", "\\xff"]),
        ("TEXT", ["é", Sql("X'FF'")], pa.binary(), ["é".encode(), b"\xff"]),
        ("BLOB", [Sql("X'00'"), None], pa.binary(), [b"\0", None]),
        ("BOOLEAN", [1, 0, None], pa.bool_(), [True, False, None]),
        ("BOOLEAN", [1, 2], pa.int64(), [1, 2]),
        ("DECIMAL(5,2)", [1, 0.125], pa.float64(), [1.0, 0.125]),
        ("DECIMAL(5,2)", [1, 1000], pa.int64(), [1, 1000]),
        ("DECIMAL(18,0)", [2**53 + 1, 1], pa.decimal128(18, 0), [2**53 + 1, 1]),
        ("DATE", ["2024-02-29", "2023-02-29"], pa.string(), ["2024-02-29", "2023-02-29"]),
        ("DATETIME", [1700000000], pa.int64(), [1700000000]),
        ("DATETIME", ["2024-01-01 00:00:00+02:00"], pa.string(), ["2024-01-01 00:00:00+02:00"]),
        (
            "DATETIME",
            ["2024-01-01T03:04", "2024-01-02"],
            pa.timestamp("us"),
            [dt.datetime(2024, 1, 1, 3, 4), dt.datetime(2024, 1, 2)],
        ),
    ],
)
def test_a_sqlite_column_widens_to_hold_its_values(sqlite, declared, stored, arrow, expected):
    column = column_of(sqlite, declared, stored)
    assert (column.type, column.to_pylist()) == (arrow, expected)


def test_sqlite_text_that_is_not_utf8_can_be_read_as_bytes(sqlite):
    stored = [Sql("CAST(X'E9' AS TEXT)")]
    with pytest.raises(etl.EtlError, match=r"(?s)column 'v'.*pa\.binary"):
        column_of(sqlite, "TEXT", stored)
    assert column_of(sqlite, "TEXT", stored, schema={"v": pa.binary()}).to_pylist() == [b"\xe9"]
