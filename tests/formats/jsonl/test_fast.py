"""The kernels give what the exact reader gives, or decline."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.formats.jsonl.exact import convert_lines, parse_lines
from etl.formats.jsonl.fast import FastReader
from etl.formats.jsonl.shape import Shape
from etl.formats.records import Records

pytestmark = pytest.mark.usefixtures("either_kernels")


@pytest.fixture(autouse=True)
def small_batches_go_the_way_of_large_ones(monkeypatch):
    monkeypatch.setattr("etl.values.cells.SMALL_INPUT", -1)


def records(lines):
    lengths = np.array([len(line.encode()) for line in lines])
    ends = np.cumsum(lengths + 1) - 1
    return Records(memoryview("\n".join(lines).encode()), ends - lengths, ends, ends - lengths)


def fast(lines, schema, inferred=False):
    names = schema.names if inferred else ()
    table = FastReader(schema, names, other_keys=not inferred, mixed=True).read(records(lines))
    if table is None:
        return None
    table.validate(full=True)
    assert table.schema == schema
    return repr(table.to_pylist())


def exact(lines, schema):
    bad = []
    parsed = parse_lines(records(lines), lambda *fault: bad.append(fault))
    tables = list(convert_lines(parsed, schema, lambda *fault: bad.append(fault)))
    return None if bad else repr([row for table in tables for row in table.to_pylist()])


def schema_of(lines):
    shape = Shape()
    shape.observe([line.value for line in parse_lines(records(lines), None)])
    return pa.schema(shape.type())


LONG_KEY = "é" * 40
KEYS = ["a", "", 'q"', LONG_KEY, LONG_KEY + "x"]
SCALARS = {
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(),
    pa.bool_(): st.booleans(),
    pa.string(): st.text() | st.text('ab"\\\n\0é中😀', min_size=50, max_size=150),
}
TYPES = st.recursive(
    st.sampled_from(list(SCALARS)),
    lambda inner: (
        inner.map(pa.list_)
        | inner.map(lambda item: pa.list_(item, 2))
        | st.dictionaries(st.sampled_from(KEYS), inner, min_size=1).map(pa.struct)
    ),
    max_leaves=5,
)


def values(kind):
    if pa.types.is_struct(kind):
        members = {each.name: st.none() | values(each.type) for each in kind}
        found = st.fixed_dictionaries({}, optional=members)
        return found.flatmap(lambda each: st.permutations(list(each.items()))).map(dict)
    if kind.num_fields:
        size = getattr(kind, "list_size", 0)
        return st.lists(st.none() | values(kind.value_type), min_size=size, max_size=size or 3)
    return SCALARS[kind]


@settings(max_examples=60)
@given(st.data(), TYPES, TYPES, st.booleans(), st.sampled_from([(",", ":"), (" ,\t", "\t: ")]))
def test_what_python_writes_is_taken(data, first, second, escaped, separators):
    schema = pa.schema({"a": first, "b": second})
    rows = data.draw(st.lists(values(pa.struct(schema)), min_size=1, max_size=4))
    lines = [json.dumps(row, ensure_ascii=escaped, separators=separators) for row in rows]
    for wanted in (schema, schema.remove(0)):
        assert fast(lines, wanted) == exact(lines, wanted) is not None


SEEDS = [
    r'{"n":12,"x":-0.5e-3,"s":"a\n\u00e9\ud83d\ude00","b":true,"z":null}',
    r'{"x": 0.30000000000000004, "l": [[1, 2], [], null], "o": {"n": 0, "l": [{"b": false}]}}',
    r'{"x":-Infinity,"n":9007199254740993,"d":0.12345678901234567891,"\u0073":"\\","o":{}} ',
    r'{"x":NaN,"n":-0,"s":"1","d":1e3}',
    r'{"x":9007199254740991,"b":false}',
]


def test_a_damaged_line_is_declined_or_read_as_the_exact_reader_does():
    chance, schema, taken = random.Random(0), schema_of(SEEDS), 0
    given_types = pa.schema([pa.field("n", pa.int8(), nullable=False), ("x", pa.string())])
    assert fast(SEEDS, schema, inferred=True) == exact(SEEDS, schema)
    for _ in range(1500):
        line = chance.choice(SEEDS)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(line) + 1)
            new = chance.choice(["", "true", "null", '"n":1,', *'{}[]",:\\ \t\0\x0c019.eE+-udnx'])
            line = line[:at] + new + line[at + chance.choice([0, 0, 1, 4]) :]
        for wanted in (given_types, pa.schema([("absent", pa.string())])):
            assert fast([line], wanted) in (None, exact([line], wanted)), line
        if found := fast([line], schema, inferred=True):
            taken += 1
            assert (found, schema) == (exact([line], schema), schema_of([*SEEDS, line])), line
    assert taken > 40


def test_lines_that_fill_the_tape_or_the_stack_stay_inside_them():
    deep = pa.int64()
    for _ in range(70):
        deep = pa.list_(deep)
    for line in ('{"":' + "[" * 70, '{"x":' + "[" * 5000, '{"":["', '{"":"\\ud83d\\u', "{"):
        assert fast([line], pa.schema([("", deep)])) is None
    dense, schema = ['{"":[' + "0," * 5000 + "0]}", "{}"], pa.schema([("", pa.list_(pa.int8()))])
    assert fast(dense, schema) == exact(dense, schema)
