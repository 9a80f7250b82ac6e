"""The kernels give what the general reader gives, or decline."""

import datetime
import subprocess
import sys

import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from etl.formats import stream
from etl.formats.csv import fields, reader
from etl.formats.csv.plain import Grid
from etl.formats.csv.syntax import Syntax
from etl.values.cells import Target
from tests.formats.csv.helpers import reference

COMMAS = Syntax(b",")


def typed(texts, kind):
    grid = Grid.of([f"{text}\n".encode() for text in texts], COMMAS)
    (values,) = grid.columns([0], [Target(kind)])
    values.validate(full=True)
    return values.to_pylist() if values.type == kind else None


def spelt(value):
    return '"' + value.replace('"', '""') + '"' if set(value) & set('",\r\n') else value


@st.composite
def nearly_plain(draw):
    width, cell = draw(st.integers(1, 4)), st.text('aaaé ,"\r\n\0', max_size=40)
    rows = draw(st.lists(st.lists(cell, min_size=width, max_size=width), min_size=1, max_size=6))
    text = "".join(",".join(map(spelt, r)) + draw(st.sampled_from(["\n", "\r\n"])) for r in rows)
    at = draw(st.integers(0, len(text)))
    return text, text[:at] + draw(st.sampled_from('",\r\na')) + text[at:]


def cells(grid):
    columns = grid.columns(range(grid.width), [Target()] * grid.width)
    for column in columns:
        column.validate(full=True)
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


@pytest.mark.usefixtures("either_kernels")
@settings(max_examples=200)
@given(nearly_plain())
def test_fields_are_those_of_a_parser_that_reads_each_character(texts):
    sound, damaged = texts
    assert cells(Grid.of([sound.encode()], COMMAS)) == reference(sound)
    if grid := Grid.of([damaged.encode()], COMMAS):
        assert cells(grid) == reference(grid.cut(0)[0].decode())
        assert cells(grid) == reference(damaged)[: len(cells(grid))]


@pytest.mark.parametrize("fault", ['a"b,c\n', '"a"b,c\n', "a\rb,c\n", "a\nb,c,d\n", "a,b,c\n"])
def test_a_fault_is_seen_wherever_it_lies_in_a_word_of_64_bytes(fault):
    for shift in range(130):
        assert Grid.of([f"{'x' * shift},y\n{fault}".encode()], COMMAS) is None


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("-0", pa.int64()),
        ("128", pa.int8()),
        ("-1", pa.uint64()),
        ("1.005", pa.decimal128(9, 2)),
        ("100", pa.decimal128(4, 2)),
        *((f"{day}", pa.date32()) for day in ("1900-02-29", "2023-04-31", "2024-13-01")),
        *((f"{day}", pa.date32()) for day in ("2024-00-10", "2024-01-00", "2024-1-011")),
    ],
)
def test_a_value_that_its_type_cannot_hold_is_declined(text, kind):
    assert typed([text], kind) is None


@pytest.mark.usefixtures("either_kernels")
def test_a_block_of_many_stripes_has_every_value_in_its_row():
    count = 30_011
    table = pa.table(
        {
            "n": [n if n % 7 else None for n in range(count)],
            "b": [n % 3 == 0 if n % 5 else None for n in range(count)],
            "t": ['é"' * (n % 41) if n % 11 else None for n in range(count)],
        }
    )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    grid = Grid.of([sink.getvalue().to_pybytes()], COMMAS)
    found = grid.columns([0, 1, 2], list(map(Target, table.schema.types)))
    assert pa.table(found, table.column_names) == table


def test_a_small_input_loads_no_kernel(save):
    program = (
        "import etl, sys; etl.read_csv(sys.argv[1]).to_arrow(); sys.exit('llvmlite' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, save("a,b\n1,2\n")], check=True)


def test_a_plain_file_needs_no_other_parser(save, monkeypatch):
    monkeypatch.delattr(fields, "_read")
    path = save('n,x,day,t\r\n1,"0.5",2024-02-29,"a ""b"""\r\n,,,""\r\n-3,-0.0,,')
    table = etl.read_csv(path).to_arrow()
    assert repr(table.to_pydict()) == repr(
        {
            "n": [1, None, -3],
            "x": [0.5, None, -0.0],
            "day": [datetime.date(2024, 2, 29), None, None],
            "t": ['a "b"', "", None],
        }
    )


_POOLS = [
    ["1", "-20", "300", '"4"', "0", "", "-0", "007", "1.5"],
    ["1.5", "-0.25", "12", "", "1.234", "0.1234567890123456789", "1e5", " 2"],
    ['"1,5"', '"-0,25"', "12", "", '"1,234"', "1.234"],
    ["2024-02-29", "1999-12-31", "", "2023-02-29", "31/01/2024"],
    ["true", "FALSE", "", '"True"', "NA", "t", "1"],
    ["0.30000000000000004", "1e-07", "", "0.10000000000000001", "9007199254740993", "NaN"],
    [
        "2024-02-29 01:02:03",
        "2024-02-29T01:02:03.5",
        "",
        "2024-02-29 01:02:03.1234567",
        "2024-02-29",
    ],
    ["2024-02-29 01:02:03Z", "2024-02-29 01:02:03-03:30", "NA", "2024-02-29 01:02:03"],
    ["0.1234567890123456789", "1", "1234567890123456789", "-0"],
    ["a", '""', "", '"x\ny"', "NA", 'b"c'],
]
_TYPES = [
    pa.int16(),
    pa.float64(),
    pa.decimal128(6, 2),
    pa.date32(),
    pa.string(),
    pa.bool_(),
    pa.timestamp("s"),
]


@st.composite
def files(draw):
    pools = draw(st.lists(st.sampled_from(_POOLS), min_size=2, max_size=3))
    pools = [pool[: draw(st.integers(2, len(pool)))] for pool in pools]
    rows = draw(st.lists(st.tuples(*map(st.sampled_from, pools)), min_size=1, max_size=12))
    delimiter, end = draw(st.sampled_from(",;")), draw(st.sampled_from(["\n", "\r\n"]))
    options = {
        "schema": st.dictionaries(st.sampled_from("ab"), st.sampled_from(_TYPES)),
        "decimal": st.sampled_from(".,"),
        "empty_rows": st.sampled_from(["keep", "skip"]),
        "null": st.sampled_from([["NA"], ["", "NA"], ["4", "12"]]),
        "on_error": st.just("skip"),
        "split_size": st.integers(20, 60),
    }
    text = end.join(map(delimiter.join, ["abc"[: len(pools)], *rows]))
    return text, {"header": True, **draw(st.fixed_dictionaries({}, optional=options))}


@settings(max_examples=150)
@given(files())
def test_the_general_reader_gives_the_same_rows_or_the_same_error(tmp_path_factory, file):
    text, options = file
    (path := tmp_path_factory.mktemp("plain") / "rows.csv").write_bytes(text.encode())

    def outcome():
        try:
            table = etl.read_csv(path, **options).to_arrow()
        except etl.EtlError as error:
            # Of several splits with bad rows, any may fail first.
            return None if "split_size" in options else str(error)
        return table.schema, repr(table.to_pydict())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "SAMPLE_BYTES", 16)
        patch.setattr(stream, "CHUNK", 24)
        with_kernel = outcome()
        patch.setattr("etl.values.cells.SMALL_INPUT", float("inf"))
        assert with_kernel == outcome()
