"""`show` draws every column with its type, and each value so that it cannot be mistaken."""

import sys
import uuid
from decimal import Decimal
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.values.preview import previews
from tests.kernel import run_cells
from tests.support import Numbers, from_table

CHOICE = pa.array([0, 1, 1], pa.int8())
MEMBERS = [pa.array([1, 2, 3]), pa.array(["a", "b", None])]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([None, "NULL", "", " a", "a  b"]), ["NULL", "'NULL'", "''", "' a'", "a  b"]),
        (pa.array(["'NULL'", "a\n\x1b\u202e"]), ["\"'NULL'\"", r"'a\n\x1b\u202e'"]),
        (pa.array([b"\xff"]).view(pa.string()), [r"'\udcff'"]),
        (pa.array([b"", b"\x00a"]), ["b''", r"b'\x00a'"]),
        (pa.array([2**63 - 1, None]), ["9223372036854775807", "NULL"]),
        (pa.array([0.1 + 0.2, -0.0, float("nan")]), ["0.30000000000000004", "-0.0", "NaN"]),
        (pa.array([Decimal("1e-40")], pa.decimal256(76, 40)), ["0." + "0" * 39 + "1"]),
        (pa.array([1], pa.timestamp("ns", "Asia/Tokyo")), ["1970-01-01 00:00:00.000000001Z"]),
        (pa.array([3_000_000, -719_528], pa.date32()), ["10183-09-21", "0000-01-01"]),
        (pa.array([2**63 - 1], pa.timestamp("s")), ["9223372036854775807 as timestamp[s]"]),
        (pa.array([2**62], pa.duration("s")), ["1281023894007607:45:04"]),
        (pa.array([(1, 2, 3)], pa.month_day_nano_interval()), ["1 months 2 days 3 ns"]),
        (pa.array([[None, "NULL"], [], None]), ["[NULL, 'NULL']", "[]", "NULL"]),
        (pa.array([{"a": 1, "b": ["x"]}]), ["{a: 1, b: ['x']}"]),
        (pa.array([[], [("k", 1)]], pa.map_(pa.string(), pa.int8())), ["{}", "{'k': 1}"]),
        (pa.DictionaryArray.from_arrays([0, 1], ["a", None]), ["a", "NULL"]),
        (pc.run_end_encode(pa.array([1, 1, None])), ["1", "1", "NULL"]),
        (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), [str(uuid.UUID(int=1))]),
        (pa.UnionArray.from_sparse(CHOICE, MEMBERS), ["1", "b", "NULL"]),
        (pa.UnionArray.from_dense(CHOICE, pa.array([2, 1, 0], "int32"), MEMBERS), ["3", "b", "a"]),
        (pa.array(["x" * 100], pa.string_view()), ["x" * 60 + "... (40 more)"]),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_a_value_is_exact(values, expected):
    assert previews(values, 60) == expected


@given(st.lists(st.none() | st.text("NUL '\"\\n\n", max_size=4), unique=True))
def test_no_two_texts_look_alike(texts):
    shown = previews(pa.array(texts, pa.string()), 60)
    assert len({each.strip() for each in shown}) == len(texts)
    assert all(each.isprintable() for each in shown)


@pytest.mark.parametrize("on_terminal", [False, True])
def test_no_column_is_left_out(capsys, monkeypatch, on_terminal):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_terminal)
    assert from_table(pa.table({f"c{i}": [f"v{i}"] for i in range(500)})).show() is None
    out = capsys.readouterr().out
    assert {f"{letter}{i}" for letter in "cv" for i in range(500)} < set(out.split())
    assert out.count("string") == 500
    assert (max(map(len, out.splitlines())) <= 60) == on_terminal


def test_it_reads_only_the_first_rows_and_says_if_they_are_all(capsys, tmp_path):
    source = Numbers(control=tmp_path)
    etl.read(source).show(3)
    assert capsys.readouterr().out.endswith("    2\n\nThe first 3 rows, 1 column\n")
    assert source.take_reads() == [0]
    etl.read(Numbers(0)).show()
    assert capsys.readouterr().out == "    n\nint64\n-----\n\nAll 0 rows, 1 column\n"
    with pytest.raises(etl.UsageError, match="show takes a number"):
        etl.read(source).show(-1)


def test_a_notebook_draws_it_once_and_users_text_stays_text(tmp_path):
    text = "<img src=x>$a$ &amp;"
    make = f"from_table(pa.table({{{text!r}: [{text!r}, None, '\\x1b[2J']}}))"
    cell = f"import pyarrow as pa\nfrom tests.support import from_table\n{make}.show()"
    [[output]] = run_cells([cell], tmp_path)
    page = ElementTree.fromstring(output.data["text/html"])
    cells = [each.text for row in page.iter("tr") for each in row]
    assert cells == [text, "string", text, "NULL", r"'\x1b[2J'"]
    assert "mathjax_ignore" in page.get("class")
    assert text in output.data["text/plain"]
