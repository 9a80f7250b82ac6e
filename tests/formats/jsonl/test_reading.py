import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.attempt import Attempt
from etl.errors import EtlError, UsageError, WrongGuessError
from etl.formats.jsonl import reader as module
from etl.source import Guess
from tests.formats.reading import jsonl_source, put, read_all, read_guess, serial_map


@pytest.fixture(autouse=True)
def small_files_go_the_way_of_large_ones(monkeypatch):
    monkeypatch.setattr("etl.values.cells.SMALL_INPUT", 0)
    monkeypatch.setattr(module, "_SAMPLE_BYTES", 1)


def column_file(folder, values):
    return put(folder / "f", "".join(f'{{"a": {value}}}\n' for value in values))


NUMBERS = ["0", "-7", "1.5", "1e-3", "2.50", "NaN", str(2**53 + 1), str(2**64), "0." + "123" * 8]
SCALARS = st.sampled_from([*NUMBERS, "null", "null", "true", '"x\\n"', '"2024-01-01"', '"1"'])


def objects(values):
    members = st.dictionaries(st.sampled_from("abc"), values, max_size=2)
    return members.map(lambda d: "{" + ",".join(f'"{k}":{v}' for k, v in d.items()) + "}")


def nested(scalars):
    def grow(inner):
        return objects(inner) | st.lists(inner, max_size=2).map(lambda v: f"[{','.join(v)}]")

    return st.recursive(scalars, grow, max_leaves=3)


@settings(max_examples=150)
@given(
    lines=st.lists(objects(nested(SCALARS)) | st.just(" "), max_size=6)
    | st.lists(st.sampled_from(NUMBERS).map('{{"a":{}}}'.format), max_size=5),
    ending=st.sampled_from(["\n", "\r\n"]),
    split_size=st.sampled_from([1, 7, 20, 1000]),
)
def test_any_split_size_and_either_parser_give_the_table_of_the_whole(
    tmp_path, lines, ending, split_size
):
    path = put(tmp_path / "f", ending.join(['{"id":1}', *lines]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SAMPLE_BYTES", 10**6)
        patch.setattr("etl.values.cells.SMALL_INPUT", float("inf"))
        whole = read_guess(jsonl_source(path))
    found = read_all(jsonl_source(path, split_size=split_size))
    assert found.schema == whole.schema
    assert repr(found.to_pylist()) == repr(whole.to_pylist())


@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "i": st.none() | st.integers(-(2**63), 2**63 - 1),
                "f": st.floats(allow_nan=False),
                "s": st.none() | st.text(),
                "l": st.lists(st.fixed_dictionaries({"b": st.none() | st.booleans()}), max_size=2),
            }
        ),
        max_size=5,
    ),
    st.booleans(),
)
def test_what_python_writes_reads_back(tmp_path, rows, escaped):
    path = put(tmp_path / "f", "\n".join(json.dumps(row, ensure_ascii=escaped) for row in rows))
    assert read_all(jsonl_source(path, split_size=50)).to_pylist() == rows


@pytest.mark.parametrize("split_size", [1, 10**6])
@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        ([1, "null", 2**53 + 1], pa.int64(), [1, None, 2**53 + 1]),
        ([1, 1.5], pa.float64(), [1, 1.5]),
        ([0.5, 0.30000000000000004, "1.0E-5"], pa.float64(), [0.5, 0.30000000000000004, 1e-5]),
        ([1, 10**30 + 1], pa.decimal128(38, 0), [1, 10**30 + 1]),
        ([1, 10**60 + 1], pa.decimal256(76, 0), [1, 10**60 + 1]),
        ([1, 10**80], pa.string(), ["1", str(10**80)]),
        ([0.5, 2**53 + 1], pa.decimal128(38, 1), [0.5, 2**53 + 1]),
        ([1, 2**53 + 1, 0.5], pa.decimal128(38, 1), [1, 2**53 + 1, 0.5]),
        ([0.5, 0.125, 2**53 + 1], pa.decimal128(38, 3), [0.5, 0.125, 2**53 + 1]),
        ([0.5, "1.123456789012345678"], pa.decimal128(38, 18), [0.5, "1.123456789012345678"]),
        ([f"{2**60}.25", "4e36"], pa.decimal256(76, 2), [f"{2**60}.25", "4e36"]),
        ([0.5, "NaN", 2**53 + 1], pa.string(), ["0.5", "NaN", str(2**53 + 1)]),
        ([0.5, "1e-400"], pa.string(), ["0.5", "1e-400"]),
        ([0.5, "1e400"], pa.string(), ["0.5", "1e400"]),
        ([2**63, '"1"'], pa.string(), [str(2**63), "1"]),
        (['"2024-01-01"', '"2024-01-02 03:04:05"'], pa.string(), None),
        (['"00123"', '"94103-2585"'], pa.string(), None),
        (
            [1, '"x"', "true", '[1.10, {"b": "é"}]'],
            pa.string(),
            ["1", "x", "true", '[1.10,{"b":"é"}]'],
        ),
        (["[null]", "[null, null]"], pa.list_(pa.null()), None),
        (["[1]", "[null, null, 2]", "[null]"], pa.list_(pa.int64()), None),
        (["null", "[]", "[null, 2]"], pa.list_(pa.int64()), None),
    ],
)
def test_types_are_those_of_the_whole_input(tmp_path, values, kind, read, split_size):
    column = read_all(jsonl_source(column_file(tmp_path, values), split_size=split_size))["a"]
    if pa.types.is_decimal(kind):
        read = map(Decimal, read)
    assert column.type == kind
    assert column.to_pylist() == list(read or map(json.loads, values))


def test_a_right_guess_needs_no_second_pass_and_a_wrong_one_fails(tmp_path):
    right = jsonl_source(column_file(tmp_path, [0.5, 1, 0.1 + 0.2]))
    assert right.guess
    assert read_guess(right)["a"].to_pylist() == [0.5, 1, 0.1 + 0.2]
    with pytest.raises(WrongGuessError, match='column "a" is decimal'):
        read_guess(jsonl_source(column_file(tmp_path, [0.5, "0.1000000000000000000001"])))


def test_late_keys_are_found_at_any_depth_and_in_later_files(tmp_path):
    put(tmp_path / "1", '{"a": {"x": 1}}\n{"a": {"y": 2}}'), put(tmp_path / "2", '{"b": true}')
    a = [{"x": 1, "y": None}, {"x": None, "y": 2}, None]
    assert read_all(jsonl_source(tmp_path)).to_pydict() == {"a": a, "b": [None, None, True]}
    assert read_all(jsonl_source(tmp_path, columns=["a"])).to_pydict() == {"a": a}
    assert read_all(jsonl_source(tmp_path, columns=["b"])).to_pydict() == {"b": [None, None, True]}
    for options in ({"columns": ["c"]}, {"schema": {"c": pa.int8()}}):
        with pytest.raises(UsageError, match='no column "c"'):
            read_all(jsonl_source(tmp_path, **options))


def test_a_settled_source_sees_later_changes(tmp_path):
    settled = jsonl_source(column_file(tmp_path, [1, 2])).settle(serial_map)
    column_file(tmp_path, [1, 2, 2.5])
    assert read_guess(settled)["a"].to_pylist() == [1, 2, 2.5]


def test_a_whole_schema_skips_inference_and_other_keys(tmp_path):
    schema = pa.schema({"day": pa.date32(), "n": pa.int8(), "absent": pa.string()})
    source = jsonl_source(tmp_path / "f", schema=schema)
    put(tmp_path / "f", "not JSON")
    assert (source.schema, source.guess) == (schema, Guess.NOTHING)
    put(tmp_path / "f", '{"n": 2.0, "other": [], "day": "2024-02-29"}')
    assert read_guess(source).to_pylist() == [{"day": date(2024, 2, 29), "n": 2, "absent": None}]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (300, pa.int8()),
        (1.5, pa.int64()),
        (1.234, pa.decimal128(5, 2)),
        ("4" + "0" * 36 + ".5", pa.decimal128(38, 2)),
        (f'"{2**128 + 5}"', pa.decimal128(38, 2)),
        ('"2024-02-30"', pa.date32()),
        ('"2024-01-01 00:00:00.5"', pa.timestamp("s")),
        ('"1:00:00.5"', pa.duration("s")),
        (1, pa.list_(pa.int8())),
        ("[1e50, 1]", pa.list_(pa.float32(), 2)),
    ],
)
def test_a_value_that_a_given_type_would_change_is_an_error(tmp_path, value, kind):
    with pytest.raises(EtlError, match=r'f, byte 12: column "a": .* is not .*schema='):
        read_all(jsonl_source(column_file(tmp_path, ["null", value]), schema={"a": kind}))


@pytest.mark.parametrize("split_size", [1, 1000])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"a": 1', "not valid JSON"),
        (b'{"a": 1}{"a": 2}', "Extra data"),
        (b'[{"a": 1}]', "one object on each line"),
        (b"null", "not a JSON object"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a": "\xff"}', "not valid utf-8"),
        (b'{"a": "\\ud800"}', "surrogate"),
        pytest.param(b'{"a":' + b"[" * 1100 + b"]" * 1100 + b"}", "too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_an_error_or_set_aside_once(tmp_path, line, message, split_size):
    path = put(tmp_path / "f", b'{"a": 0}\n' + line + b'\n{"a": 3}')
    with pytest.raises(EtlError, match=f"f, byte 9: .*{message}"):
        read_all(jsonl_source(path, split_size=split_size))
    rejected = []
    with Attempt(on_reject=rejected.append).active():
        source = jsonl_source(path, split_size=split_size, on_error="skip").settle(serial_map)
        assert read_guess(source).to_pydict() == {"a": [0, 3]}
    assert [(each.offset, each.record) for each in rejected] == [(9, line)]


def test_an_object_over_two_lines_is_refused(tmp_path):
    with pytest.raises(EtlError, match="byte 9"):
        read_all(jsonl_source(put(tmp_path / "f", '{"a": 0}\n{"a":\n1}{"a": 2}')))


def test_objects_keyed_by_ids_stay_text(tmp_path):
    values = [f'{{"user{n}":1}}' for n in range(1200)]
    table = read_all(jsonl_source(column_file(tmp_path, values), split_size=5000))
    assert table["a"].to_pylist() == values


def test_an_empty_input_has_the_columns_asked_for(tmp_path):
    assert read_all(jsonl_source(tmp_path)).num_rows == 0
    assert read_all(jsonl_source(put(tmp_path / "f", "\n"), columns=["a"])).to_pydict() == {"a": []}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("value", "kind"),
    [("1e400", "double"), ("1e-400", "double"), ("1e40", "float"), ("1e-50", "float")],
)
def test_a_number_past_the_range_of_a_given_float_is_an_error(tmp_path, value, kind, whole):
    schema = pa.schema({"a": kind}) if whole else {"a": kind}
    with pytest.raises(EtlError, match=f'column "a": {value} is not {kind}'):
        read_all(jsonl_source(column_file(tmp_path, [0, value]), schema=schema))
