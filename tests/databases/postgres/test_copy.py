"""Binary COPY gives what the server's text says, and ends cleanly whatever happens on the way."""

import ctypes
import signal
import struct
import threading
import time
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import etl
from etl import attempt
from etl.databases.fields import Fields, Spans, row_buffer
from etl.databases.model import Column
from etl.databases.postgres import binary, libpq
from etl.databases.postgres.rows import copy_rows
from tests.databases.backends import read_both_ways, rows_of

NUMERIC = 1700
FAR = st.sampled_from(["infinity", "-infinity", "0001-12-31 BC", "10000-01-01"])
MOMENTS = st.datetimes().map(str) | FAR | st.just("9999-12-31 23:59:59.999999")
VALUES = {
    "bool": st.booleans(),
    "int2": st.integers(-(2**15), 2**15 - 1),
    "int4": st.integers(-(2**31), 2**31 - 1),
    "int8": st.integers(-(2**63), 2**63 - 1),
    "oid": st.integers(0, 2**32 - 1),
    "float4": st.floats(width=32),
    "float8": st.floats(),
    "numeric(38,9)": st.decimals(-(10**28), 10**28, places=9) | st.just("NaN"),
    "date": st.dates() | FAR,
    "time": st.times() | st.just("24:00"),
    "timestamp": MOMENTS,
    "timestamptz": MOMENTS,
    "uuid": st.uuids(),
    "text": st.text("aé😀\n", max_size=70),
    "bytea": st.binary(max_size=70).map(lambda value: f"\\x{value.hex()}"),
}


@pytest.mark.usefixtures("both_kernels")
def test_any_rows_agree_with_the_plain_reader(native, monkeypatch):
    monkeypatch.setattr("etl.sources.sql.throttle.batch_bytes", lambda limits: 500)
    table = native.table(", ".join(f"c{n} {type_}" for n, type_ in enumerate(VALUES)))
    row = st.tuples(*(each.map(str) | st.none() for each in VALUES.values()))

    @settings(max_examples=3, phases=[Phase.generate])
    @given(st.lists(row, min_size=15, max_size=15))
    def law(rows):
        native.run(f"TRUNCATE {table}")
        native.insert(table, rows)
        assert len(read_both_ways(native, table, on_invalid="null")) == len(rows)

    law()


@pytest.mark.usefixtures("both_kernels")
def test_a_numeric_is_exact_or_refused(postgres):
    digits = st.text("0019", min_size=1, max_size=40)
    numbers = st.builds("{}{}e{}".format, st.sampled_from("+-"), digits, st.integers(-45, 9))

    @settings(max_examples=30)
    @given(st.lists(numbers, min_size=30, max_size=30), st.integers(1, 38), st.integers(0, 38))
    def law(texts, precision, scale):
        scale %= precision + 1
        texts = [*texts, "9" * precision + f"e-{scale}", f"1e{precision - scale}", "0"]
        array = f"'{{{','.join(texts)}}}'::numeric[]"
        sent = postgres.run(f"SELECT numeric_send(n), n::text FROM unnest({array}) n")
        lengths = np.array([len(each) for each, _ in sent], np.int32)
        data = row_buffer(lengths.sum())
        data[: lengths.sum()] = np.frombuffer(b"".join(each for each, _ in sent), np.uint8)
        _, decode = binary.choose(NUMERIC, pa.decimal128(precision, scale))
        found = decode(Fields(data, lengths.cumsum(dtype=np.int32) - lengths, lengths))

        def fits(text):
            whole, _, fraction = text.lstrip("-0").partition(".")
            return len(whole) <= precision - scale and len(fraction.rstrip("0")) <= scale

        assert found.field("value").to_pylist() == [
            Decimal(t) if fits(t) else None for _, t in sent
        ]
        assert found.field("text")[0].as_py() == next(t for _, t in sent if not fits(t))

    law()


@pytest.mark.parametrize(
    ("type_", "text"),
    [
        ("date", "5874897-12-31"),
        ("timestamp", "0001-12-31 23:59:50.5 BC"),
        ("timestamptz", "294276-12-31 23:59:50+00"),
    ],
)
def test_a_date_beyond_the_calendar_is_shown_as_the_server_writes_it(postgres, type_, text):
    with pytest.raises(etl.EtlError) as caught:
        postgres.read(query=f"SELECT '{text}'::{type_} AS v").to_arrow()
    assert f'"{text}" does not fit' in str(caught.value)


def test_a_column_that_changes_its_type_after_planning_is_not_misread(postgres):
    table = postgres.table("a int, b int, c text, d numeric(3,1)", [(1, 2, "3", 4)])
    (page,) = postgres.read(table).to_delayed()
    changes = "ALTER a TYPE real, ALTER b TYPE int8, ALTER c TYPE int USING 3, ALTER d TYPE numeric"
    postgres.run(f"ALTER TABLE {table} {changes}")
    assert rows_of(page.compute(scheduler="sync")) == [(1, 2, "3", 4)]
    for name, value in [("a", "1.5"), ("b", "2147483648"), ("d", "4.25"), ("d", "100")]:
        postgres.run(f"UPDATE {table} SET a = 1, b = 2; UPDATE {table} SET {name} = {value}")
        with pytest.raises(etl.EtlError, match=f'column "{name}": "{value}" does not fit'):
            page.compute(scheduler="sync")


def test_any_type_read_as_text_is_what_the_server_writes(postgres):
    values = [
        "true",
        "'a'::char(2)",
        "'::1'::inet",
        "'10/8'::cidr",
        "'\\351'::\"char\"",
        "0.1::real",
    ]
    values += ["'<?xml version=\"1.0\"?><a/>'::xml", "'a'::name", "ROW(NULL)", "'{t}'::bool[]"]
    names = [f"c{n}" for n in range(len(values))]
    query = f"SELECT {', '.join(map('{} AS {}'.format, values, names))}"
    found = read_both_ways(postgres, query=query, schema=dict.fromkeys(names, pa.string()))
    assert rows_of(found)[0][:3] == ("t", "a ", "::1")


def test_a_server_in_another_encoding_sends_utf8(native, new_database):
    db = new_database(native, "ENCODING 'EUC_JP' LOCALE 'C'")
    table = db.table("名 text, j jsonb, words text[]", [("表", '"表"', "{表}")])
    assert rows_of(db.read(table, where="名 = '表'").to_arrow()) == [("表", '"表"', ["表"])]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("1 / (n - n)", "etl: division by zero"),
        ("pg_terminate_backend(pg_backend_pid())::int", "terminating connection.*Gave up"),
    ],
)
def test_an_error_among_the_rows_is_raised(native, fault, message, monkeypatch):
    monkeypatch.setattr("etl.engine.run.task.BACKOFF", ())
    query = f"SELECT CASE n WHEN 9000 THEN {fault} END AS v FROM generate_series(1, 9001) n"
    (page,) = native.read(query=query).to_delayed()
    with pytest.raises(etl.EtlError, match=message):
        page.compute(scheduler="sync")


def test_ctrl_c_ends_a_wait_for_rows_and_the_statement(native, hears_ctrl_c):
    query = "SELECT repeat('x', 9000), pg_sleep(n)::text AS dozing FROM unnest('{0,0,60}'::int[]) n"
    running = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query ~ 'dozing'"
    (page,) = native.read(query=query).to_delayed()

    def press_ctrl_c():
        while not native.run(running):
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        page.compute(scheduler="sync")
    assert not native.run(running)
    assert time.monotonic() - start < 50


def test_a_stop_between_two_statements_is_not_lost(postgres, monkeypatch):
    (page,) = postgres.read(query="SELECT pg_sleep(60)::text AS v").to_delayed()
    begin_copy = libpq.Link.begin_copy

    def stopped_first(link, sql):
        attempt.current().interrupt()
        begin_copy(link, sql)

    monkeypatch.setattr(libpq.Link, "begin_copy", stopped_first)
    with pytest.raises(etl.EtlError, match="cancel"):
        page.compute(scheduler="sync")


def test_a_driver_that_hides_its_libpq_gets_the_plain_reader(postgres, monkeypatch):
    monkeypatch.setattr(libpq, "_SIGNATURES", {"PQunknown": (None,)})
    monkeypatch.setattr(libpq, "_load", libpq._load.__wrapped__)
    assert rows_of(postgres.read(query="SELECT 1 AS n").to_arrow()) == [(1,)]


@pytest.mark.usefixtures("checked_kernels")
@given(st.integers(0, 34), st.binary(min_size=1, max_size=4), st.integers(20, 35))
def test_a_damaged_row_is_never_read_outside_its_bytes(place, damage, length):
    whole = b"PGCOPY\n\xff\r\n\0" + bytes(8) + struct.pack(">hi3si3s", 2, 3, b"abc", 3, b"def")
    message = ctypes.create_string_buffer((whole[:place] + damage + whole[place:])[:length], length)
    lengths = [-1, length]

    def get(_, address, __):
        address[0] = ctypes.addressof(message) if lengths[-1] > 0 else 0
        return lengths.pop()

    word = ctypes.c_int64
    functions = {
        "PQgetCopyData": ctypes.CFUNCTYPE(ctypes.c_int, word, ctypes.POINTER(word), word)(get),
        "PQfreemem": ctypes.CFUNCTYPE(None, word)(lambda _: None),
    }
    link = SimpleNamespace(
        handle=1,
        address_of=lambda name: ctypes.cast(functions.get(name), ctypes.c_void_p).value or 0,
        library=SimpleNamespace(**functions),
        begin_copy=lambda _: None,
        end_copy=lambda: 1,
    )
    try:
        ((first, second),) = copy_rows(link, "", Spans.of([Column("", pa.string())] * 2, 64), 64)
    except etl.EtlError:
        return
    assert first.starts[0] < second.starts[0] == length - max(second.lengths[0], 0)
