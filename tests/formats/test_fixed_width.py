import gzip
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etl
from tests.formats.reading import read_all, source_of

WIDTHS = {"name": 6, "zip": 5, "qty": 4, "note": 5}
LINES = ["Ann   00501  12fine ", "Zoë   10001  -3     "]
ROWS = [
    {"name": "Ann", "zip": "00501", "qty": 12, "note": "fine"},
    {"name": "Zoë", "zip": "10001", "qty": -3, "note": None},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.txt"


def rows_of(path, data, widths=WIDTHS, **options):
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_all(source_of(etl.read_fixed_width(path, widths=widths, **options))).to_pylist()


def text(lines, end="\n"):
    return "".join(line + end for line in lines)


values = st.text(st.sampled_from("az é漢ｱ"), max_size=3).map(str.strip)


@settings(max_examples=120)
@given(
    rows=st.lists(st.tuples(values, st.integers(-99, 999), values), min_size=1, max_size=8),
    encoding=st.sampled_from(["utf-8", "gb18030", "utf-16-le"]),
    unit=st.sampled_from(["characters", "bytes"]),
    end=st.sampled_from(["\n", "\r\n", "\r", ""]),
    skipped=st.tuples(st.integers(0, 2), st.integers(0, 2)),
    split_size=st.integers(7, 150),
)
def test_the_splits_together_give_each_record_once(
    path, checked_kernels, rows, encoding, unit, end, skipped, split_size
):
    unit = unit if end else "bytes"

    def field(value, width):
        size = (lambda t: len(t.encode(encoding))) if unit == "bytes" else len
        return value + " " * ((width - size(value)) // size(" "))

    lines = [field(a, 12) + field(str(n), 6) + field(b, 12) for a, n, b in rows]
    extra = ["TRAILER" if end else field("TRAILER", 30)]
    data = text(extra * skipped[0] + lines + extra * skipped[1], end).encode(encoding)
    options = {"skip_rows": skipped[0], "skip_footer": skipped[1], "split_size": split_size}
    options |= {"encoding": encoding, "unit": unit, "lines": bool(end)}
    found = rows_of(path, data, {"a": 12, "n": 6, "b": 12}, **options)
    assert found == [{"a": a or None, "n": n, "b": b or None} for a, n, b in rows]


@pytest.mark.parametrize(
    "data",
    [
        text(LINES),
        text(LINES)[:-1],
        text(map(str.rstrip, LINES), "\r\n"),
        text(line + "   " for line in LINES),
        text(["", LINES[0], "  ", LINES[1], ""]) + "\x1a",
        text(["NAME  ZIP   QTYNOTE", *LINES]),
        text(["Stock", "", "name zip qty note", "----- ---- --- ----", *LINES]),
        text(LINES).encode("utf-8-sig"),
        text(LINES).encode("utf-16"),
    ],
)
@pytest.mark.parametrize("split_size", [None, 9])
def test_a_file_as_people_save_it_gives_the_same_rows(path, data, split_size):
    assert rows_of(path, data, split_size=split_size) == ROWS


def test_a_header_and_a_trailer_may_be_long_or_compressed(tmp_path):
    data = text(["HDR " * 9] * 400 + LINES + ["TRL " * 9] * 400 + [""]).encode()
    options = {"skip_rows": 400, "skip_footer": 400}
    assert rows_of(tmp_path / "in.txt", data, split_size=5000, **options) == ROWS
    assert rows_of(tmp_path / "in.gz", gzip.compress(data), **options) == ROWS
    result = etl.read_fixed_width(tmp_path / "in.gz", WIDTHS, **options).write_csv(tmp_path / "o")
    assert result.counters["TITLE_ROWS_SKIPPED"] == result.counters["FOOTER_ROWS_SKIPPED"] == 400


def test_a_mainframes_records_have_no_line_ends(path):
    lines = [LINES[0].replace("fine", "a\nb\r"), LINES[1]]
    data = "".join(lines).encode("cp037")
    expected = [ROWS[0] | {"note": "a\nb\r"}, ROWS[1]]
    assert rows_of(path, data, lines=False, encoding="cp037", split_size=15) == expected
    with pytest.raises(etl.EtlError, match=r"in\.txt, byte 20: the last record has 19 of its 20"):
        rows_of(path, data[:-1], lines=False, encoding="cp037", on_error="skip")


def test_types_and_their_options_are_those_of_csv(path):
    data = text(["31/01/2024 1.234,50true -999", "01/02/2024    -0,25false   7"])
    widths = {"day": 10, "amount": 9, "flag": 5, "n": 4}
    assert rows_of(path, data, widths, null=["", "-999"]) == [
        {"day": date(2024, 1, 31), "amount": 1234.5, "flag": True, "n": None},
        {"day": date(2024, 2, 1), "amount": -0.25, "flag": False, "n": 7},
    ]
    found = rows_of(path, text(LINES), columns=["zip"], schema={"zip": pa.int32()})
    assert found == [{"zip": 501}, {"zip": 10001}]


def test_values_after_the_sample_decide_the_types_too(path):
    path.write_text(text([f"{n:9}    " for n in range(30_000)] + ["      0.5  17"]))
    table = etl.read_fixed_width(path, {"n": 9, "late": 4}, split_size=100_000).to_arrow()
    assert table.schema.types == [pa.float64(), pa.int64()]
    assert table.slice(29_999).to_pydict() == {"n": [29_999, 0.5], "late": [None, 17]}


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("Bo    12345   1fine more\n", {}, "has 24 characters, but the widths add up to 20"),
        ("Bo    123\n", {}, "has 9 characters.*pad=True"),
        ("Bo    12345  1\n", {}, "has 14 characters.*pad=True"),
        ("Bo    12345   1fi", {}, "may be cut off"),
        ("Zoë  12345   1fine \n", {}, 'pass unit="bytes"'),
        ("Zoë   12345   1fines\n", {"unit": "bytes"}, 'pass unit="characters"'),
        ("Annieë2345   1fine \n", {"unit": "bytes"}, "middle of a character"),
        ("Bo    12345 n/afine \n", {"schema": {"qty": pa.int64()}}, 'column "qty": "n/a" is not'),
    ],
)
def test_a_bad_record_is_named_by_its_line_or_set_aside(path, tmp_path, line, options, message):
    with pytest.raises(etl.EtlError, match=rf"in\.txt, line 3\b.*{message}"):
        rows_of(path, text([LINES[0]] * 2) + line, split_size=25, **options)
    rows = etl.read_fixed_width(path, WIDTHS, on_error="skip", split_size=25, **options)
    result = rows.write_parquet(tmp_path / "out")
    assert (result.rows, result.counters["REJECTED_RECORDS"]) == (2, 1)


def test_pad_takes_whatever_a_line_lacks_for_blank(path):
    assert rows_of(path, "Bo", pad=True) == [dict.fromkeys(WIDTHS) | {"name": "Bo"}]


@pytest.mark.parametrize(
    "options",
    [
        {"widths": [6, 5]},
        {"widths": {"a": 0}},
        {"unit": "words"},
        {"lines": False, "unit": "characters"},
        {"unit": "bytes", "encoding": "iso2022_jp"},
    ],
)
def test_a_layout_that_cannot_work_is_refused(path, options):
    with pytest.raises(etl.UsageError):
        etl.read_fixed_width(path, **{"widths": WIDTHS, **options})


@pytest.mark.parametrize("end", ["\x1a", "  \r\n", "\r\n \r\n\x1a"])
@pytest.mark.parametrize("split_size", [9, 1000])
def test_what_is_no_record_does_not_stand_in_for_the_trailer(path, end, split_size):
    data = text([*LINES, "TOTAL 00000   9     "], "\r\n") + end
    assert rows_of(path, data, skip_footer=1, split_size=split_size) == ROWS


@pytest.mark.parametrize("pad", [False, True])
def test_a_line_that_tabs_have_shortened_is_a_bad_record(path, checked_kernels, pad):
    widths = {"item": 8, "note": 6}
    with pytest.raises(etl.EtlError, match=r"line 1: .* tabs stand for spaces"):
        rows_of(path, "pen\tblue\n", widths, pad=pad)
    assert rows_of(path, "pen     a\tb\n", widths, pad=pad) == [{"item": "pen", "note": "a\tb"}]
