import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import etl
from etl.ops.steps.words import WHITE_SPACE, SplitWords
from tests.support import from_table

# Words around the lengths of one copy, of one look for the end, and of one block.
PIECES = st.text("ab \t\n\r\f\v\0\xa0é,、", max_size=6) | st.sampled_from([15, 55, 62, 130]).map(
    "x".__mul__
)
TEXTS = st.none() | st.lists(PIECES, max_size=4).map("".join)


@pytest.mark.usefixtures("either_kernels")
@given(st.lists(TEXTS), st.sampled_from([WHITE_SPACE, "\0,", "、", " \xa0é"]))
def test_words_are_what_a_regular_expression_finds(lines, separators):
    table = pa.table({"row": range(-1, len(lines)), "line": ["cut off", *lines]})[1:]
    words = SplitWords("line", "word", separators).apply(table)
    words.validate(full=True)
    assert words.to_pylist() == [
        {"row": row, "word": word}
        for row, line in enumerate(lines)
        for word in re.findall(f"[^{separators}]+", line or "")
    ]


@pytest.mark.parametrize(
    "kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str
)
def test_text_may_be_stored_in_any_way(kind):
    texts = pa.array(["a b", None, "c"], kind)
    words = from_table(pa.table({"text": texts, "same": texts})).split_words("text", name="text")
    assert words.to_arrow().to_pydict() == {"text": ["a", "b", "c"], "same": ["a b", "a b", "c"]}
    assert words.schema.field("same").type == kind


@pytest.mark.parametrize("wrap", [str, lambda text: [{"text": text}]])
def test_a_long_value_is_repeated_a_batch_at_a_time(wrap):
    others = [wrap("x" * 100_000), *[wrap("")] * 1000]
    table = pa.table({"line": ["a " * 400, *["b"] * 1000], "other": others})
    pieces = SplitWords("line", "word", " ").run(iter([table]))
    sizes, rows = zip(*((piece.nbytes, len(piece)) for piece in pieces), strict=True)
    assert max(sizes) < 5_000_000
    assert sum(rows) == 1400


def test_later_steps_see_the_words_and_not_the_text(tmp_path):
    table = pa.table({"id": [1, 2], "text": ["a b", "b"], "more": [0, 0]})
    from_table(table).write_parquet(tmp_path / "in")
    words = etl.read_parquet(tmp_path / "in").split_words("text", name="text")
    assert words.count() == 3
    assert words.filter("text = 'b'").select("id").to_arrow()["id"].to_pylist() == [1, 2]
    assert words.filter("id = 1").drop("id").limit(1).to_arrow().to_pylist() == [
        {"text": "a", "more": 0}
    ]


def test_the_keys_of_a_groupby_are_no_longer_unique():
    table = pa.table({"id": [1], "text": ["a b"]})
    words = from_table(table).groupby("id").agg(text=("text", "first")).split_words("text")
    with pytest.raises(etl.CheckError):
        words.check(unique=["id"]).to_arrow()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("txt", {}, 'Did you mean "text"'),
        ("id", {}, r'Cast it first, as in cast\(\{"id": "string"\}\)'),
        ("text", {"name": "id"}, 'two columns named "id"'),
        (["text"], {}, "takes names"),
        ("text", {"separators": ""}, "takes characters"),
        ("text", {"separators": [" "]}, "takes characters"),
    ],
)
def test_mistakes_are_explained(column, options, message):
    rows = from_table(pa.table({"id": [1], "text": ["a"]}))
    with pytest.raises(etl.EtlError, match=message):
        rows.split_words(column, **options).to_arrow()
    assert rows.cast({"id": "string"}).split_words("id").count() == 1
