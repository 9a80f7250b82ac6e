"""No line is passed over on a guess, and each error's advice leads to the table."""

import gzip
import re

import dask
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.formats import stream
from tests.formats.csv.helpers import notes, rows

HEADER, BODY = "id,temp,rain\n", "1,20.5,3\n2,21.5,0\n3,19.5,7\n"
TABLE = [(1, 20.5, 3), (2, 21.5, 0), (3, 19.5, 7)]
SURVEY = "id,Cycles?,Rank these,,,\n,Response,Bus,Car,Tram,Train\n1,Yes,1,2,3,4\n2,No,4,3,2,1\n"


def advice(path, option, **options):
    """Return the first value that the error of a read advises for an option."""
    with pytest.raises(etl.EtlError) as error:
        rows(path, **options)
    return {option: int(re.search(rf"{option}=(\d+)", str(error.value))[1])}


def lines(count, spell):
    return "".join(f"{spell.format(n)}\n" for n in range(count))


@pytest.mark.parametrize(
    "title",
    [
        "Weather\n",
        "Weather,,\n",
        "rain\n\n",
        "Weather report\n2024-01-31\nDraft\n\n",
        ",Weather report,\n,,\n",
        "Weather, by day\n\n",
        "# Exported: 2024-01-31\n# Source: roof, east\n",
        "Exported:,2024-01-31,\nBy:,Ann,\n,,\n",
    ],
)
def test_a_title_is_passed_over_and_counted(save, tmp_path, title):
    result = etl.read_csv(save(title + HEADER + BODY), split_size=20).write_csv(tmp_path / "out")
    assert rows(tmp_path / "out") == TABLE
    assert result.counters["TITLE_ROWS_SKIPPED"] == title.count("\n")
    assert re.search(r"Passed over: \d rows? above the table", repr(result))


@pytest.mark.parametrize("title", ["People\n\n", "People,\n,\n", "# People\n"])
def test_a_title_over_nothing_but_text_is_set_apart(save, title):
    assert rows(save(f"{title}name,city\nAnn,Rome\n")) == [("Ann", "Rome")]
    assert etl.read_csv(save(f"{title}name,city\n")).schema.names == ["name", "city"]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "above",
    [
        "id,temp\n" + lines(40, "{},5"),
        "id,temp\n1,5\n\n",
        "id,temp\n",
        "name,city\nAnn,Rome\n\n",
        "Account,123,\nPeriod,May,\n,,\n",
        "id\n1\n2\n",
        lines(11, "x{}"),
        ",Weather,\n",
    ],
)
def test_lines_that_may_be_a_table_or_a_header_are_an_error(save, above, delimiter):
    path = save((above + HEADER + BODY * 150).replace(",", delimiter))
    assert rows(path, **advice(path, "skip_rows")) == TABLE * 150
    assert advice(path, "skip_rows", on_error="skip") == {"skip_rows": above.count("\n")}


@pytest.mark.parametrize(
    ("content", "count"),
    [
        ("Q1: name,Age\nBob,unknown\nAl,3\nCy,4\n", 3),
        ("#items,shop\nmany,a\n2,b\n3,c\n", 3),
        ("1,,\n2,,\n3,unknown,unknown\n4,1,2\n5,3,4\n", 5),
    ],
)
def test_a_full_row_or_a_key_right_above_a_row_of_words_is_no_title(save, content, count):
    path = save(content)
    with pytest.raises(etl.EtlError, match="skip_rows=0"):
        rows(path)
    assert len(rows(path, skip_rows=0)) == count


def test_any_number_of_blank_lines_may_come_first(save):
    assert rows(save("\n" * 300 + HEADER + BODY)) == TABLE
    assert rows(save("\n" * 300 + "5\n6\n")) == [(None,)] * 300 + [(5,), (6,)]


def test_the_rows_above_can_be_declared_the_table(save):
    path = save("id,temp\n1,5\n" + HEADER + BODY)
    assert rows(path, skip_rows=0, on_error="skip") == [(1, 5)]


@pytest.mark.parametrize("top", ["Full name\n", "\n\nFull name\n", "sep=,\nFull name\n"])
def test_a_line_right_above_nothing_but_text_is_an_error(save, top):
    path = save(top + "Smith,John\nDoe,Jane\n")
    assert rows(path, **advice(path, "skip_rows")) == [("Doe", "Jane")]


@pytest.mark.parametrize("title", ["", "Survey\n\n"])
@pytest.mark.parametrize("body", ["", "3,No,1,1,1,1\n"])
def test_a_header_of_two_rows(save, title, body):
    path = save(title + SURVEY + body)
    with pytest.raises(etl.EtlError, match="header_rows=" if not title else "skip_rows="):
        rows(path)
    table = etl.read_csv(path, header_rows=2, split_size=9).to_arrow()
    ranks = [f"Rank these {each}" for each in ("Bus", "Car", "Tram", "Train")]
    assert table.column_names == ["id", "Cycles? Response", *ranks]
    assert table["Rank these Bus"].to_pylist()[:2] == [1, 4]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (
            "id,Likes,,\n,Bus,Car,Tram\na,y,n,y\nb,n,n,y\n",
            ["id", "Likes Bus", "Likes Car", "Likes Tram"],
        ),
        (
            "Who,,Sold,\nname,city,qty,sum\nAnn,Rome,1,2\n",
            ["Who name", "Who city", "Sold qty", "Sold sum"],
        ),
        ("Land,People,\n,2023,2024\nPeru,33,34\n", ["Land", "People 2023", "People 2024"]),
        (",A,A\n,x,y\n0,1,2\n", ["column_1", "A x", "A y"]),
    ],
)
def test_other_headers_of_two_rows_are_named(save, content, names):
    path = save(content)
    assert etl.read_csv(path, **advice(path, "header_rows")).schema.names == names


@pytest.mark.parametrize("units", [",degC,mm\n", "no.,degC,mm\n", "-,-,mm\n", ",-,-\n", "\n,C,\n"])
@pytest.mark.parametrize("header", [None, True])
def test_a_row_of_units(save, tmp_path, units, header):
    path = save(HEADER + units + BODY)
    option = advice(path, "skip_after_header", header=header)
    result = etl.read_csv([path, path], split_size=9, **option).write_csv(tmp_path / "out")
    assert rows(tmp_path / "out") == TABLE * 2
    assert result.counters["SUBHEADER_ROWS_SKIPPED"] == 2 * units.count("\n")
    assert len(rows(path, skip_after_header=0)) == 4


def test_the_plan_names_the_option_for_a_single_unit(save):
    assert "skip_after_header=" in notes(save("station,rain\nname,mm\na,1\nb,2\n"))


def test_the_advice_covers_every_row_of_names(save):
    path = save(HEADER + "Who,How warm?,How wet?\n{1},{2},{3}\n" + BODY * 4)
    assert rows(path, **advice(path, "skip_after_header")) == TABLE * 4


@pytest.mark.parametrize("first", ["0,n/a,n/a", "x,-,-", "0,warm,wet", ",,", ",20.5,", "A7,1,2"])
def test_a_first_row_with_gaps_is_data(save, first):
    assert len(rows(save(f"{HEADER}{first}\n{BODY}"))) == 4


@pytest.mark.parametrize("header", ["team,0,1,2", ",0,1,2", "team,1,2,3", "team,2022,2023,2024"])
def test_numbers_that_count_the_columns_are_their_names(save, header):
    assert rows(save(f"{header}\na,0.5,0.25,0.75\n")) == [("a", 0.5, 0.25, 0.75)]


@pytest.mark.parametrize(
    "content",
    [
        "team,0,1,2\na,5,7,1\nb,2,2,9\n",
        ",0,1,2\n0,5,7,1\n1,2,2,9\n",
        ",0\n0,0.5\n1,0.25\n",
        "0,1\n5,7\n2,9\n",
        "team,1,2\na,0.5,0.1\nb,0.25,0.2\n",
        "dose,10,50\na,0.5,0.1\nb,0.25,0.2\nc,0.5,0.5\n",
        "size,10,20\n1,5,6\n2,7,9\n",
        "Land,2023,2024\n",
    ],
)
def test_numbers_that_may_be_names_are_an_error(save, content):
    path = save(content)
    with pytest.raises(etl.EtlError, match=r"header=True.*header=False"):
        rows(path)
    assert len(rows(path, header=False)) == len(rows(path, header=True)) + 1 == content.count("\n")


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n4,5,6\n", "1,2,3\n7,7,2\n", "Ann,5\nBo,2.5\n", "1,null,5\n2,3,6\n", "a,1,2\n",
        "Ann,0,1\nBo,1,1\n", "Ann,$5\nBo,$7\n", "5,,\n6,a,b\n7,c,d\n", "1,Ann\nA2,Bo\n",
    ],
)  # fmt: skip
def test_a_file_without_a_header_keeps_its_first_row(save, content):
    assert len(rows(save(content))) == content.count("\n")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_byte_order_mark_does_not_decide_on_empty_rows(save, mark):
    path = save(f"{mark}a,b\n1,2\n,\n")
    assert rows(path) == [(1, 2), (None, None)]
    assert 'empty_rows="skip"' in notes(path)
    assert rows(path, empty_rows="skip") == [(1, 2)]


@pytest.mark.parametrize("size", [7, None])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,61,10\n", "\nTotal,61,10", '"Grand Total","61","10"\r\n\r\n', "TOTAL,,10\n,,\n",
        "TRAILER,3\n", "3 rows\n\nEnd of report\n", "(3 rows)\n",
        'Total,61,10\n,,\nSource: ONS,,\n"Figures, in mm",,\n',
    ],
)  # fmt: skip
def test_a_footer_is_named_and_left_out(save, shortsighted, footer, size):
    path = save(HEADER + BODY + footer)
    option = advice(path, "skip_footer", split_size=size)
    assert rows(path, split_size=size, **option) == TABLE


def test_a_total_may_be_data(save):
    path = save("firm,sales\nShell,5\nTotal,7\n")
    assert advice(path, "skip_footer") == {"skip_footer": 1}
    assert rows(path, skip_footer=0) == [("Shell", 5), ("Total", 7)]
    assert len(rows(save("firm,sales\nTotal,7\nShell,5\n"), split_size=4)) == 2
    assert len(rows(save("firm,land,sales\nShell,UK,5\nTotal,France,7\n"))) == 2


def test_an_output_has_no_footer(save, tmp_path):
    path = save("firm,sales\nShell,5\nTotal,7\n")
    etl.read_csv(path, skip_footer=0).write_csv(tmp_path / "out")
    assert len(rows(tmp_path / "out")) == 2


def test_a_total_that_does_not_fit_a_given_type(save):
    path, schema = save(HEADER + BODY + "Total,61,10\n"), {"id": pa.int64()}
    assert rows(path, schema=schema, **advice(path, "skip_footer", schema=schema)) == TABLE
    assert rows(path, schema=schema, on_error="skip", split_size=9) == TABLE


def test_a_bad_row_above_good_ones_is_not_called_a_footer(save):
    with pytest.raises(etl.EtlError) as error:
        rows(save(HEADER + BODY + "4\n5,1,1\n"))
    assert "skip_footer" not in str(error.value)


@given(
    values=st.lists(st.text('a,"\n', min_size=1, max_size=4), max_size=6),
    count=st.integers(1, 7),
    size=st.integers(1, 20),
    end=st.sampled_from(["", "\n", "\r\n\n"]),
)
def test_the_footer_is_the_same_at_any_split_size(
    save, monkeypatch, shortsighted, values, count, size, end
):
    monkeypatch.setattr(stream, "CHUNK", 5)
    monkeypatch.setattr("etl.formats.csv.spans.HEAD", 8)
    body = "".join('\nx,"{}"'.format(value.replace('"', '""')) for value in values)
    path = save(f"k,v{body}{end}")
    found = rows(path, skip_footer=count, split_size=size, delimiter=",", header=True)
    assert found == [("x", value) for value in values[:-count]]


def test_each_file_loses_its_footer_whatever_that_holds(save, tmp_path):
    text = f'Weather\n{HEADER}{BODY}bad\n\nsaid "Ann\n'.encode() + b'"\xff'
    paths = [save(text), save(gzip.compress(text), "b.csv.gz"), save(HEADER + "one\ntwo\n")]
    dataset = etl.read_csv(paths, skip_footer=2, on_error="skip", split_size=11)
    result = dataset.write_csv(tmp_path / "out")
    assert rows(tmp_path / "out") == TABLE * 2
    assert (result.counters["FOOTER_ROWS_SKIPPED"], result.counters["REJECTED_RECORDS"]) == (6, 2)
    assert "6 rows at the end" in repr(result)


def test_a_resumed_job_passes_over_the_same_rows(save, tmp_path):
    path = save(f"Weather\n{HEADER},degC,mm\n{BODY}Total,61,10\n")
    (broken := tmp_path / "broken").touch()

    def check(batch):
        if broken.exists() and 3 in batch["id"].to_pylist():
            raise ValueError("not yet")
        return batch

    def write(skip_footer=1):
        options = {"skip_rows": 1, "skip_after_header": 1, "skip_footer": skip_footer}
        dataset = etl.read_csv(path, split_size=30, **options).map_batches(check)
        with dask.config.set(scheduler="sync"):
            return dataset.write_csv(tmp_path / "out", resume=True)

    with pytest.raises(Exception, match="not yet"):
        write()
    broken.unlink()
    with pytest.raises(etl.EtlError, match="resume"):
        write(skip_footer=2)
    counters = write().counters
    assert counters["RESUMED_TASKS"]
    assert rows(tmp_path / "out") == TABLE
    assert [counters[f"{each}_ROWS_SKIPPED"] for each in ("TITLE", "SUBHEADER", "FOOTER")] == [
        1
    ] * 3


@pytest.mark.parametrize("schema", [None, pa.schema({"id": pa.int64(), "part": pa.string()})])
def test_quotes_that_join_rows_are_pointed_out(save, tmp_path, schema):
    path = save('id\tpart\n1\t"big bolt\n2\tnut\n3\tdisk 5"\n4\tcap\n')
    assert "quote=None" in notes(path, schema=schema)
    result = etl.read_csv(path, schema=schema).write_csv(tmp_path / "out")
    assert (result.rows, result.counters["ROWS_JOINED_BY_QUOTES"]) == (2, 2)
    assert "quote=None" in repr(result)
    assert len(rows(path, quote=None, schema=schema)) == 4
    assert "quote=None" not in notes(save('id\tpart\n1\t"two\nlines"\n'))


def test_a_final_ctrl_z_is_no_row_of_the_footer(save):
    assert rows(save("a,b\r\nx,1\r\nTRL,1\r\n\x1a"), skip_footer=1) == [("x", 1)]
