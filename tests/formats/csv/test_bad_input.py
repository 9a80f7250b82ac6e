"""Bad input is named by file, line and column, or set aside."""

import gzip
import tracemalloc

import pyarrow as pa
import pytest

import etl
from tests.formats.csv.helpers import rows

TOP = b'name,qty\r\n"two\nlines",1\r\n'
BAD = {
    b"x,2,3": "line 4: the row has 3 fields, but should have 2",
    b"x": "line 4: the row has 1 field,",
    b"\xe9,2": 'line 4, column "name": 0xe9 is not valid utf-8',
    b'"x"y,2': 'line 4, column "name": a quote is not closed',
    b"x,n/a": 'line 4, column "qty": "n/a" is not an int64. Pass null=',
}


@pytest.mark.parametrize("size", [5, None])
@pytest.mark.parametrize(("record", "message"), BAD.items())
def test_an_error_says_where_and_publishes_nothing(
    save, tmp_path, shortsighted, size, record, message
):
    path = save(TOP + record + b"\r\nlast,3\r\n")
    with pytest.raises(etl.EtlError) as error:
        etl.read_csv(path, schema={"qty": pa.int64()}, split_size=size).write_csv(tmp_path / "out")
    assert f"{path}, {message}" in str(error.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("size", [5, None])
def test_skip_counts_and_saves_the_bad_records(save, tmp_path, shortsighted, size):
    path = save(TOP + b"".join(record + b"\nok,2\n" for record in BAD))
    dataset = etl.read_csv(path, schema={"qty": pa.int64()}, split_size=size, on_error="skip")
    result = dataset.write_csv(tmp_path / "out")
    assert rows(tmp_path / "out") == [("two\nlines", 1)] + [("ok", 2)] * len(BAD)
    assert result.counters["REJECTED_RECORDS"] == len(BAD)
    assert dataset.count() == result.rows
    saved = b"".join(
        each.read_bytes()
        for each in tmp_path.rglob("*")
        if "_rejected" in str(each) and each.is_file()
    )
    assert b"x,2,3" in saved
    assert b"x,n/a" in saved


def test_skip_widens_an_inferred_type_and_rejects_nothing(save, shortsighted):
    assert rows(save("a,b\n1,2\n3,x\n4\n"), on_error="skip") == [(1, "2"), (3, "x")]


@pytest.mark.parametrize("rest", ["", "2,y\n", '2,"y"\n'])
def test_an_unclosed_quote_never_swallows_rows_silently(save, rest):
    with pytest.raises(etl.EtlError, match=r'line 2, column "b": a quote is n'):
        rows(save(f'a,b\n1,"x\n{rest}'))


def test_a_ragged_first_row_is_no_title(save):
    for content in ("a,b\n1,2,3\n4,5,6\n", "a,b\nx,y,z\nu,v,w\n"):
        with pytest.raises(etl.EtlError, match="line 2: the row has 3 fields"):
            rows(save(content))


def test_null_in_a_column_that_is_not_nullable(save):
    schema = pa.schema([pa.field("a", pa.int64(), nullable=False)])
    with pytest.raises(etl.EtlError, match=r"line 3.*not nullable"):
        rows(save("a\n1\n\n"), schema=schema)


def test_unmarked_utf16_read_as_utf8_names_the_encoding(save):
    with pytest.raises(etl.EtlError, match="utf-16-le"):
        rows(save("a,b\n1,2\n".encode("utf-16-le")))


def test_a_cut_off_archive(save):
    whole = gzip.compress(b"a,b\n" + b"".join(b"%d,x\n" % n for n in range(100_000)))
    with pytest.raises(etl.EtlError, match=r"cut\.csv\.gz.*cut off"):
        rows(save(whole[:-100], "cut.csv.gz"))


@pytest.mark.parametrize("size", [3, None])
def test_the_record_limit_is_exact(save, size):
    path = save("a,b\r\n1,2\r\n12345,7890\r\n3,4\r\n")
    assert len(rows(path, max_record_size=10, split_size=size)) == 3
    with pytest.raises(etl.EtlError, match=r"line 3: .* limit of 9 bytes"):
        rows(path, max_record_size=9, split_size=size)


@pytest.mark.parametrize("top", [b"", b'a,b\n1,2\n3,"'])
def test_an_endless_record_is_refused_in_bounded_memory(save, top):
    path = save(gzip.compress(top) + gzip.compress(b"x" * (1 << 20)) * 1000, "endless.csv.gz")
    tracemalloc.start()
    try:
        with pytest.raises(etl.EtlError, match="max_record_size"):
            rows(path, max_record_size="1MiB")
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "||"}, {"delimiter": '"'}, {"escape": "\n"}, {"header": 0}, {"null": 0},
        {"header": ["a", "a"]}, {"skip_rows": -1}, {"decimal": ";"}, {"empty_rows": "drop"},
        {"header_rows": 0}, {"header_rows": 2, "header": False}, {"skip_footer": True},
        {"skip_after_header": -1}, {"currency": "1"}, {"earliest_year": 50},
        {"encoding": "klingon"}, {"sep": ";"},
    ],
)  # fmt: skip
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(etl.UsageError, match=next(iter(options))):
        etl.read_csv("unread.csv", **options)


@pytest.mark.parametrize("options", [{"columns": ["qyt"]}, {"schema": {"qyt": pa.int64()}}])
def test_an_unknown_column_gets_a_suggestion(save, options):
    with pytest.raises(etl.UsageError, match='Did you mean "qty"'):
        rows(save("name,qty\nx,1\n"), **options)


def test_a_number_too_large_for_a_given_float_is_not_infinity(tmp_path):
    (tmp_path / "in.csv").write_text("x\n-inf\n1e60\n")
    with pytest.raises(etl.EtlError, match=r'line 3.*"1e60" is not a float'):
        etl.read_csv(tmp_path / "in.csv", schema={"x": pa.float32()}).to_arrow()


def test_a_lone_name_above_unquoted_commas_is_not_taken_for_a_title(tmp_path):
    (tmp_path / "in.csv").write_text("Full name\nSmith, John\nDoe, Jane\nRoe, Ann\n")
    with pytest.raises(etl.EtlError, match="field"):
        etl.read_csv(tmp_path / "in.csv").to_arrow()


def test_too_many_columns_are_refused_until_some_are_named(save):
    names = [f"c{n}" for n in range(20_001)]
    path = save(",".join(names) + "\n" + ",".join(["7"] * len(names)) + "\n")
    with pytest.raises(etl.UsageError, match=r"20,001 columns.*20,000.*columns="):
        rows(path)
    assert rows(path, columns=["c0", "c20000"]) == [(7, 7)]


@pytest.mark.parametrize("top", ["", "a,b\n1,2\n"])
def test_a_record_of_too_many_fields_is_refused(save, top):
    with pytest.raises(etl.EtlError, match="limit of 1,000,000 fields"):
        rows(save(top + "1," * 5_000_000 + "\n"))
