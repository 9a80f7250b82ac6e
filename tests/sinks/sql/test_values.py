"""What is written reads back, and a value that a column would change is refused by its name."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import etl
from etl.databases.mysql import loading as mysql_loading
from etl.values.casting import cast
from tests.support import from_table

_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
_MOMENTS = st.datetimes(dt.datetime(1, 1, 1), dt.datetime(9999, 12, 31))


def _integers(type_):
    low = -(2 ** (type_.bit_width - 1)) if pa.types.is_signed_integer(type_) else 0
    return st.integers(low, low + 2**type_.bit_width - 1)


def _decimals(type_):
    most = 10**type_.precision - 1
    return st.integers(-most, most).map(lambda digits: Decimal(f"{digits}e-{type_.scale}"))


_INTEGERS = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]
_DECIMALS = [pa.decimal128(*each) for each in ((15, 2), (9, 9), (18, 0), (38, 7), (38, 0), (20, 4))]
_VALUES = {
    **{each: _integers(each) for each in _INTEGERS},
    **{each: _decimals(each) for each in _DECIMALS},
    pa.bool_(): st.booleans(),
    pa.float32(): st.floats(width=32, allow_nan=False, allow_infinity=False),
    pa.float64(): st.floats(allow_nan=False, allow_infinity=False),
    pa.string(): _TEXT,
    pa.large_string(): _TEXT,
    pa.binary(): st.binary(max_size=20),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): _MOMENTS,
    pa.timestamp("us", "UTC"): _MOMENTS,
}
_ROWS = st.lists(st.tuples(*(st.none() | each for each in _VALUES.values())), min_size=1)


def read_back(db, name, schema):
    found = db.read(name).to_arrow().sort_by("id").combine_chunks()
    return pa.table([cast(found[each.name].chunk(0), each.type) for each in schema], schema=schema)


@pytest.mark.usefixtures("checked_kernels")
@pytest.mark.parametrize("also", [None, pa.decimal256(60, 20)], ids=["usual", "wide"])
@settings(max_examples=8, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=_ROWS)
def test_what_is_written_reads_back(db, rows, also):
    """With the wide decimal, PostgreSQL is sent text, and else binary values."""
    rows = [list(map(db.storable, row)) for row in rows]
    columns = {f"c{n}": pa.array([row[n] for row in rows], t) for n, t in enumerate(_VALUES)}
    if also:
        columns["wide"] = pa.array([Decimal("9" * 40 + "." + "1" * 20)] * len(rows), also)
    table, name = pa.table({"id": range(len(rows)), **columns}), db.fresh_name()
    db.write(from_table(table, 3), name)
    assert read_back(db, name, table.schema).to_pylist() == table.to_pylist()


def test_postgres_takes_arrays_nested_values_and_every_float(postgres):
    table = pa.table(
        {
            "id": [1, 2],
            "texts": [['a"b', "\\", None, "NULL", "", "{,}"], []],
            "numbers": [[1.5, None, float("inf")], None],
            "blobs": [[b"\0\\"], [b""]],
            "x": [float("nan"), -0.0],
            "point": [{"x": 1, "tags": ["é"]}, None],
        }
    )
    postgres.write(from_table(table), name := postgres.fresh_name())
    found = postgres.read(name).to_arrow().sort_by("id")
    assert found["point"].to_pylist() == ['{"x": 1, "tags": ["é"]}', None]
    assert repr(found.drop("point").to_pylist()) == repr(table.drop("point").to_pylist())


_NOON = dt.datetime(2024, 1, 1, 12)
_EVERYWHERE = [
    ("INTEGER", 1.5, 2.0),
    ("INTEGER", "12abc", "12"),
    ("BIGINT", Decimal(2**63), Decimal(2**63 - 1)),
    ("DECIMAL(6, 2)", Decimal("1.005"), Decimal("1.010")),
    ("DECIMAL(6, 2)", 0.1 + 0.2, 0.3),
    ("DECIMAL(6, 2)", 10_000, 9_999),
    ("DOUBLE PRECISION", 2**53 + 1, 2**53),
    ("DOUBLE PRECISION", "9007199254740993", "0.10000000000000001"),
    ("DOUBLE PRECISION", Decimal("0.12345678901234567891"), Decimal("0.10000000000000000000")),
    ("DATE", _NOON, dt.datetime(2024, 1, 1)),
    ("DATE", "2024-02-30", "2024-02-29"),
    ("INTEGER NOT NULL DEFAULT 7", None, 1),
]
_ON_SERVERS = [
    ("VARCHAR(3)", "abcd", "äöü"),
    ("VARCHAR(3)", "abc ", "ab "),
    ("CHAR(3)", "a ", "a  "),
    ("TIME(0)", dt.time(1, 2, 3, 500_000), dt.time(1, 2, 3)),
    ("TIMESTAMP(3)", _NOON.replace(microsecond=1), _NOON.replace(microsecond=1000)),
]
_POSTGRES = [
    ("real", 0.1234567891, 0.1),
    ("text", "a\0b", "ab"),
    ("name", "x" * 64, "x" * 63),
    ("interval(0)", "1.5 seconds", "2 seconds"),
    ("interval year", "13 months", "24 months"),
    ("numeric(90, 1)", "0.25", "0.50"),
    ("varchar(2)[]", ["ab", "ab "], ["ab"]),
    ("numeric(3, -2)", 149, 100),
    ("real[]", "{0.1234567891}", "{0.1,NULL}"),
    ("daterange", "[2024-01-01 12:00,)", "[2024-01-01,)"),
    ("money", Decimal("1.005"), Decimal("1.250")),
    ("uuid", "no", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
]
_MYSQL = [
    ("FLOAT", 0.1234567891, 0.1),
    ("DOUBLE", float("nan"), 1e300),
    ("DOUBLE(6, 2)", 1.005, 1.01),
    ("TINYINT UNSIGNED", -1, 255),
    ("YEAR", 24, 2024),
    ("ENUM('a', 'b''c')", "A", "b'c"),
    ("SET('a', 'b')", "b,a", "a,b"),
    ("BINARY(2)", b"a", b"a\0"),
    ("BIT(3)", 8, 7),
    ("TINYTEXT", "é" * 128, "é" * 127),
    ("VARCHAR(5) CHARACTER SET latin1", "😀", "é"),
    ("TIMESTAMP NULL", dt.datetime(1960, 1, 1), _NOON),
    ("TIME", dt.timedelta(hours=839), dt.timedelta(hours=-838)),
    ("INT AUTO_INCREMENT PRIMARY KEY", None, 0),
]
_SQLITE = [
    ("REAL", float("nan"), float("inf")),
    ("STRING", "007", "seven"),
    ("DECIMAL(30, 10)", Decimal("1234567890.0123456789"), Decimal("1234567890.0123400000")),
    ("INTEGER PRIMARY KEY", None, 0),
]
_SKIPPED, _SHIFTED = dt.date(1582, 10, 10), dt.date(1582, 10, 20)
_DERBY = [
    ("DATE", _SKIPPED, _SHIFTED),
    ("TIMESTAMP", dt.datetime(1582, 10, 10), dt.datetime(1, 1, 1)),
    ("DOUBLE", float("nan"), 1e300),
    ("CHAR(2) FOR BIT DATA", b"a", b"a\0"),
    ("VARCHAR(2)", "😀😀", "😀"),
    ("CLOB(3)", "abc ", "ab "),
]
_H2 = [
    ("DECFLOAT(3)", "1.234", "1.230"),
    ("ENUM('a', 'b')", "A", "b"),
    ("BINARY(2)", b"a", b"a\0"),
    ("TINYINT", 128, 127),
    ("TIMESTAMP(0) WITH TIME ZONE", _NOON.replace(microsecond=1), dt.datetime(1582, 10, 10)),
]
_DUCKDB = [
    ("HUGEINT", "1.5", "1.0"),
    ("UUID", "no", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("UTINYINT", -1, 255),
    ("DECIMAL(4, 1)[]", "[0.25]", "[0.5]"),
]
_INFORMIX = [
    ("SMALLINT", -32768, -32767),
    ("SERIAL", 0, 7),
    ("SERIAL", None, 7),
    ("FLOAT", float("inf"), 1e300),
    ("MONEY(6,2)", Decimal("1.005"), Decimal("1.010")),
    ("DECIMAL(3)", "1.234", "1.230"),
    ("DATE", _SKIPPED, _SHIFTED),
    ("DATETIME YEAR TO MINUTE", _NOON.replace(second=1), _NOON),
    ("DATETIME YEAR TO FRACTION(5)", _NOON.replace(microsecond=1), _NOON.replace(microsecond=10)),
    ("INTERVAL YEAR(2) TO MONTH", 1200, -1199),
    ("INTERVAL DAY(2) TO FRACTION(2)", dt.timedelta(0, 0, 1000), -dt.timedelta(99, 3723, 10_000)),
    ("LVARCHAR(9)", "a\0", "a "),
]
_CASES = {
    "postgres": _POSTGRES,
    "mysql": _MYSQL,
    "sqlite": _SQLITE,
    "derby": _DERBY,
    "h2": _H2,
    "duckdb": _DUCKDB,
    "informix-stand-in": _INFORMIX,
    "other-dialect": [("real", 0.1234567891, 0.1), ("real", 1e-50, 0.10000000149011612)],
}
# These databases take no such length or precision, or take no notice of it.
_UNENFORCED = {
    "sqlite": [each[0] for each in _ON_SERVERS],
    "duckdb": ["VARCHAR(3)", "CHAR(3)", "TIME(0)"],
    "derby": ["TIMESTAMP(3)"],
}


def test_a_value_that_a_column_would_change_is_refused_and_its_neighbour_is_kept(db):
    cases = [*_EVERYWHERE, *_CASES.get(db.family, ())]
    cases += [each for each in _ON_SERVERS if each[0] not in _UNENFORCED.get(db.family, ())]
    for declared, changed, kept in cases:
        table = db.table(f"price {db.type(declared)}")
        values = pa.table({"price": [kept, changed]})
        with pytest.raises(etl.EtlError, match=r"(?i)price"):
            db.write(from_table(values), table, mode="append")
        assert db.run(f"SELECT COUNT(*) FROM {table}")[0][0] == 0, declared
        assert db.write(from_table(values[:1]), table, mode="append").rows == 1, declared


def test_mysql_refuses_json_whose_numbers_it_would_round(mysql8):
    table = mysql8.table("j JSON")
    kept = '{"id": 12345678901234567, "s": "0.123456789012345678901", "x": 0.1}'
    mysql8.write(from_table(pa.table({"j": [kept]})), table, mode="append")
    with pytest.raises(etl.EtlError, match="rounds long numbers"):
        mysql8.write(
            from_table(pa.table({"j": ["[123456789012.123456789]"]})), table, mode="append"
        )


def test_column_types_are_held_to_the_same_rules(postgres):
    name, types = postgres.fresh_name(), {"code": "char(3)", "doc": "jsonb"}
    table = pa.table({"code": ["EUR", "EURO"], "doc": ['{"a":1}', None]})
    with pytest.raises(etl.EtlError, match=r'"code" is character\(3\)'):
        postgres.write(from_table(table), name, column_types=types)
    postgres.write(from_table(table[:1]), name, column_types=types)
    assert postgres.run(f"SELECT code, doc ->> 'a' FROM {name}") == [("EUR", "1")]


def test_postgres_keeps_the_rules_of_types_that_users_define(postgres):
    pair = postgres.create("TYPE", "AS (a numeric(3, 1), b text)")
    price = postgres.create("DOMAIN", "AS numeric(6, 2) CHECK (VALUE > 0)")
    table = postgres.table(f"one {pair}, many {pair}[], price {price}")
    kept = {"one": ["(1.2,x)"], "many": [['(1.2,"a b")', None]], "price": [Decimal("1.50")]}
    for name, changed in {"one": "(1.26,x)", "many": ["(1.26,x)"], "price": 123456}.items():
        rows = from_table(pa.table(kept | {name: [changed]}))
        with pytest.raises(etl.EtlError, match=f'olumn "{name}"'):
            postgres.write(rows, table, mode="append", schema_change="evolve")
    postgres.write(from_table(pa.table(kept)), table, mode="append")
    assert postgres.read(table).to_arrow().to_pydict() == kept


def test_mariadb_takes_hundreds_of_texts(mariadb):
    table = pa.table({f"c{n}": ["x"] for n in range(300)})
    mariadb.write(from_table(table), name := mariadb.fresh_name(), key="c0")
    assert mariadb.read(name).to_arrow().to_pylist() == table.to_pylist()


@pytest.mark.parametrize("server", ["mariadb", "mysql8"])
@pytest.mark.parametrize("way", ["load_data", "insert"])
def test_both_ways_into_mysql_keep_values_and_the_bulk_one_is_chosen(
    request, server, way, monkeypatch
):
    db, send = request.getfixturevalue(server), getattr(mysql_loading, way)
    monkeypatch.setattr(mysql_loading, "load_data", send)
    monkeypatch.setattr(mysql_loading, "insert", None)
    table = db.table(
        "id INT, t TEXT, b BLOB, f DOUBLE, bits BIT(9), y YEAR, l CHAR(1) CHARSET latin1"
    )
    texts = ["\\N", "a\tb\n\\'\0\r\x1a", None, "NULL", "é" * 30_000] * 8
    columns = {"id": range(40), "t": texts, "b": [each and each.encode() for each in texts]}
    columns |= {"f": [1e-300] * 40, "bits": [257] * 40, "y": [0] * 40, "l": ["é"] * 40}
    db.write(from_table(pa.table(columns)), table, mode="append")
    assert db.read(table).to_arrow().sort_by("id").to_pylist() == pa.table(columns).to_pylist()
    with pytest.raises(etl.EtlError, match="Incorrect string value"):
        db.write(from_table(pa.table({"l": ["😀"]})), table, mode="append")
