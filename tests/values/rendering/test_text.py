"""The kernels search, change and join text as Python's strings do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl.values.rendering.characters import contains, flag_doubtful, replace
from etl.values.rendering.fields import Field, joined

# Some of these start with the same bytes.
ALPHABET = '\0\x01\x02\n "\\aéè\ufeff\uff01😀😁'
CHARACTERS = st.sampled_from(ALPHABET)
PIECES = CHARACTERS | st.sampled_from(["x" * 15, "y" * 63])
TEXTS = st.lists(PIECES, max_size=4).map("".join)
COLUMNS = st.lists(TEXTS | st.none(), max_size=12)


def column(values):
    """Make a slice, in which each NULL hides some text."""
    full = pa.array([ALPHABET, *(ALPHABET if v is None else v for v in values), ALPHABET])
    valid = pa.array([True, *(v is not None for v in values), True]).buffers()[1]
    return pa.Array.from_buffers(pa.string(), len(full), [valid, *full.buffers()[1:]])[1:-1]


@given(COLUMNS, st.sets(CHARACTERS))
def test_values_with_a_character_are_marked(values, characters):
    expected = [bool(characters & set(value or "")) for value in values]
    mask = contains(column(values), sorted(characters))
    assert mask.to_pylist() == expected if any(expected) else mask is None


@given(COLUMNS, st.lists(TEXTS, max_size=4))
def test_given_words_and_spaces_at_an_end_are_doubtful(values, words):
    values = [value for value in values if value is not None] + words[:2]
    expected = [value in words or value != value.strip(" ") for value in values]
    assert flag_doubtful(column(values), tuple(words)).tolist() == expected


@given(COLUMNS, st.dictionaries(CHARACTERS, CHARACTERS))
def test_characters_are_replaced(values, escapes):
    replacements = {character: escape + character for character, escape in escapes.items()}
    replaced = replace(column(values), replacements)
    replaced.validate(full=True)
    assert replaced.to_pylist() == [v and v.translate(str.maketrans(replacements)) for v in values]


@given(st.data(), st.integers(0, 6), st.integers(1, 3))
def test_fields_are_joined(data, rows, width):
    def some(values, count):
        return data.draw(st.lists(values, min_size=count, max_size=count))

    gaps, fields = some(TEXTS, width + 1), []
    expected = [gaps[0]] * rows
    for gap in gaps[1:]:
        values, quoted = some(TEXTS | st.none(), rows), some(st.booleans(), rows)
        null, quote = some(TEXTS, 2)
        fields.append(Field(column(values), null, quote, np.array(quoted, bool)))
        for row, value in enumerate(values):
            mark = quote * quoted[row]
            expected[row] += (null if value is None else mark + value + mark) + gap
    assert joined(fields, gaps).to_pylist() == expected


def test_offsets_out_of_order_are_refused():
    offsets = pa.py_buffer(np.array([0, 900, 3], np.int32))
    text = pa.Array.from_buffers(pa.string(), 2, [None, offsets, pa.py_buffer(b"abc")])
    with pytest.raises(pa.ArrowInvalid, match="out of order"):
        joined([Field(text)], ["", ""])
