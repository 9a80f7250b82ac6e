import pyarrow as pa
import pytest

import etl
from tests.formats.tables import dataset


@pytest.fixture
def written(tmp_path):
    def write(table, method="text", **options):
        table = table if isinstance(table, pa.Table) else pa.table(table)
        getattr(dataset(table), f"write_{method}")(tmp_path / "out", single_file=True, **options)
        return (tmp_path / "out").read_bytes().decode()

    return write


def test_text_has_tabs_and_hives_null(written):
    assert written({"a": ['"x\\', None, ""], "b": [1, 2, None]}) == '"x\\\t1\n\\N\t2\n\t\\N\n'


@pytest.mark.parametrize("value", ["a\tb", "a\nb", "a\rb", "\\N"])
def test_text_that_would_not_read_back_is_refused(written, tmp_path, value):
    with pytest.raises(etl.EtlError, match=r'"note".*escape="\\\\".*CSV or Parquet'):
        written({"id": [1, 2], "note": ["fine", value]})
    assert not list(tmp_path.iterdir())


def test_a_delimiter_inside_a_number_is_refused_too(written):
    with pytest.raises(etl.EtlError, match='"b"'):
        written({"a": [1], "b": [-1]}, delimiter="-")


def test_a_tab_is_fine_in_a_lone_column(written):
    assert written({"line": ["a\tb"]}) == "a\tb\n"


def test_the_null_marker_is_fine_where_null_cannot_be(written):
    schema = pa.schema([pa.field("word", pa.string(), nullable=False)])
    assert written(pa.table({"word": ["\\N"]}, schema)) == "\\N\n"


def test_bytes_that_a_null_hides_break_nothing(written):
    hidden = pa.Array.from_buffers(
        pa.string(), 2, [pa.py_buffer(b"\1"), *pa.array(["a", "\n"]).buffers()[1:]]
    )
    assert written({"a": hidden}) == "a\n\\N\n"


def test_escape_keeps_every_value_apart(written):
    text = written({"a": ["\\N", None, "a\tb\n", '"q"']}, escape="\\")
    assert text == '\\\\N\n\\N\na\\\tb\\\n\n\\"q"\n'


def test_csv_quotes_only_where_a_reader_needs_it(written):
    values = [None, "", "plain", "a,b", 'a"b', "a\nb", " a", "null"]
    assert (
        written({"a,": values}, "csv") == '"a,"\n\n""\nplain\n"a,b"\n"a""b"\n"a\nb"\n" a"\n"null"\n'
    )


def test_csv_quotes_a_value_that_looks_like_its_null(written):
    options = {"null": "-1", "delimiter": ";", "header": False}
    assert written({"a": [-1, None], "b": ["x;", "y,"]}, "csv", **options) == '"-1";"x;"\n-1;y,\n'


def test_json_lines_have_every_key(written):
    assert written({"a": ["é\n\0"], "b": [None]}, "jsonl") == '{"a":"é\\n\\u0000","b":null}\n'


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("text", {"delimiter": "||"}, "one character"),
        ("text", {"delimiter": "\n"}, "another meaning"),
        ("text", {"null": "a\tb"}, "null="),
        ("text", {"escape": "\t"}, "another meaning"),
        ("text", {"compression": "gzp"}, 'Did you mean "gzip"'),
        ("text", {"style": "sqoop"}, "SqoopText"),
        ("csv", {"null": '"'}, "null="),
        ("parquet", {"compression": "xz"}, "snappy"),
    ],
)
def test_bad_options_are_named(written, method, options, message):
    with pytest.raises(etl.EtlError, match=message):
        written({"a": [1]}, method, **options)


@pytest.mark.parametrize("method", ["jsonl", "parquet"])
def test_columns_of_one_name_are_refused(written, method):
    with pytest.raises(etl.EtlError, match='named "a"'):
        written(pa.table([[1], [2]], names=["a", "a"]), method)


@pytest.mark.parametrize("method", ["text", "csv", "jsonl", "parquet"])
def test_a_type_that_cannot_be_written_names_its_column(written, method):
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    with pytest.raises(etl.EtlError, match='Cannot write column "odd"'):
        written({"odd": union}, method)
