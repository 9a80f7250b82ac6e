"""The columns of a join: their names and types, and which keys can be compared."""

import datetime
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.ops.join.keys import key_type
from tests.databases.backends import rows_of
from tests.support import Tables, from_table
from tests.values.samples import LEAVES, in_struct, listed, mapped, meanings

A = from_table(pa.table({"id": [1, 2], "name": ["a", "b"], "qty": [5, 6]}))
B = from_table(pa.table({"name": ["x", "y"], "id": [2, 3], "city": ["Oslo", "Rome"]}))


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"on": "id"}, "id name qty name_right city"),
        ({"on": ["id", "name"], "how": "full"}, "id name qty city"),
        ({"on": "id", "suffix": "2", "how": "right"}, "id name qty name2 city"),
        ({"left_on": "qty", "right_on": "id"}, "id name qty name_right id_right city"),
        ({"on": "id", "how": "anti"}, "id name qty"),
    ],
)
def test_the_left_columns_come_first_and_a_shared_key_comes_once(options, names):
    joined = A.join(B, **options)
    assert joined.schema.names == joined.to_arrow().column_names == names.split()


def test_a_column_keeps_its_suffix_when_its_namesake_is_not_read(tmp_path):
    A.write_parquet(tmp_path / "a")
    joined = etl.read_parquet(tmp_path / "a").join(B, on="id")
    assert joined.select("name_right").to_arrow().to_pydict() == {"name_right": ["x"]}
    assert joined.drop("name").to_arrow().column_names == ["id", "qty", "name_right", "city"]
    assert joined.count() == 1


def test_the_key_of_a_full_join_holds_the_values_of_both_sides(way):
    left = from_table(pa.table({"k": pa.array([1, 2], pa.int8())}))
    right = from_table(pa.table({"k": [Decimal("2.0"), Decimal("300.5")]}))
    keys = left.join(right, on="k", how="full").to_arrow()["k"].to_pylist()
    assert sorted(keys) == [1, 2, Decimal("300.5")]
    assert left.join(right, on="k", how="left").schema.field("k").type == pa.int8()
    assert left.join(right, on="k", how="right").schema.field("k").type == pa.decimal128(4, 1)


def test_keys_of_any_two_types_match_where_their_values_are_equal():
    for one in LEAVES:
        for other in LEAVES:
            floats = [pa.types.is_floating(each.type) for each in (one, other)]
            decimals = [pa.types.is_decimal(each.type) for each in (one, other)]
            if key_type(one.type, other.type) is None or (any(floats) and any(decimals)):
                continue
            left = from_table(pa.table({"k": one, "l": range(len(one))}))
            right = from_table(pa.table({"k": other, "r": range(len(other))}))
            assert rows_of(left.join(right, on="k").select("l", "r").to_arrow()) == [
                (i, j)
                for i, a in enumerate(meanings(one))
                for j, b in enumerate(meanings(other))
                if a is not None and a == b
            ], (one.type, other.type)


def test_a_decimal_matches_the_float_that_is_nearest_to_it():
    decimals = from_table(pa.table({"k": [Decimal("0.10"), Decimal("0.35")]}))
    assert decimals.join(from_table(pa.table({"k": [0.1, 0.3]})), on="k").count() == 1


PAYLOADS = [*LEAVES, *(nest(LEAVES[-4]) for nest in (listed, in_struct, mapped))]
PAYLOADS += [pa.array(["a", None, "b"]).dictionary_encode(), pc.run_end_encode([1, 1, 2])]


@pytest.mark.parametrize("way", ["broadcast", "shuffled"], indirect=True)
def test_other_columns_keep_their_exact_types_and_values(way):
    columns = {f"c{number}": values[:2] for number, values in enumerate(PAYLOADS)}
    left, right = (pa.table({"k": keys, **columns}) for keys in ([1, 2], [2, 3]))
    found = from_table(left, 1).join(from_table(right, 1), on="k", how="full").to_arrow()
    found.validate(full=True)
    rows = [found["k"].to_pylist().index(k) for k in (1, 2, 3)]
    for name, values in columns.items():
        for suffix, padded in (
            ("", [*meanings(values), None]),
            ("_right", [None, *meanings(values)]),
        ):
            column = found[name + suffix]
            assert column.type == values.type
            own = [each for chunk in column.chunks for each in meanings(chunk)]
            assert [own[row] for row in rows] == padded, values.type


def test_a_padded_side_may_be_null_and_is_written_so(tmp_path, way):
    point = pa.struct([pa.field("x", pa.int64(), nullable=False)])
    fields = [pa.field(name, kind, False) for name, kind in [("id", pa.int64()), ("at", point)]]
    right = pa.table({"id": [2], "at": [{"x": 7}]}, pa.schema(fields))
    A.select("id").join(from_table(right), on="id", how="left").write_parquet(tmp_path / "out")
    found = etl.read_parquet(tmp_path / "out").to_arrow().sort_by("id")
    assert rows_of(found) == [(1, None), (2, {"x": 7})]


def test_dictionaries_with_more_values_than_one_can_index_are_joined(way):
    kind = pa.dictionary(pa.int8(), pa.string())
    parts = [
        pa.table({"k": ns, "code": pa.array([f"c{n}" for n in ns]).cast(kind)})
        for ns in (range(100), range(100, 200))
    ]
    codes = etl.read(Tables([[part] for part in parts]))
    found = from_table(pa.table({"k": range(200)})).join(codes, on="k").to_arrow()
    assert sorted(rows_of(found)) == [(n, f"c{n}") for n in range(200)]


@pytest.mark.parametrize("how", ["inner", "left", "right", "full", "semi", "anti"])
def test_a_side_may_come_from_a_function_that_gives_late_types_or_no_rows(way, how):
    numbers = from_table(pa.table({"id": range(6)}), 2)
    late = numbers.flat_map(lambda row: {**row, "note": "x" if row["id"] == 5 else None})
    typed = from_table(late.to_arrow())
    for pair, plain in (((late, A), (typed, A)), ((A, late), (A, typed))):
        found, wanted = (a.join(b, on="id", how=how).to_arrow() for a, b in (pair, plain))
        assert (found.schema, Counter(rows_of(found))) == (wanted.schema, Counter(rows_of(wanted)))
    nothing = numbers.flat_map(lambda row: None)
    assert A.join(nothing, on="id", how=how).count() == 2 * (how in ("left", "full", "anti"))
    assert nothing.join(A, on="id", how=how).count() == 2 * (how in ("right", "full"))


MOMENT = datetime.datetime(2024, 1, 1)


@pytest.mark.parametrize(
    ("one", "other"),
    [(1, "1"), (1, True), ("a", b"a"), ([1], [1]), (MOMENT, MOMENT.replace(tzinfo=datetime.UTC))],
)
def test_keys_that_sql_would_not_compare_are_refused(one, other):
    left, right = (from_table(pa.table({"k": [each]})) for each in (one, other))
    with pytest.raises(etl.UsageError, match=r'Cannot join "k".* with cast or with_columns'):
        left.join(right, on="k").count()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs its keys"),
        ({"on": {"qty": "id"}}, "not a dict.* left_on="),
        ({"on": "id", "left_on": "id"}, "needs its keys"),
        ({"left_on": ["id", "name"], "right_on": "id"}, "as many columns"),
        ({"on": "id", "how": "outer"}, "Choose from: inner, left, right, full"),
        ({"on": "qty"}, 'On the right of the join: There is no column "qty"'),
        ({"on": "Id"}, 'On the left of the join: .* Did you mean "id"'),
        ({"on": "id", "suffix": ""}, 'two columns named "name"'),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(etl.UsageError, match=message):
        A.join(B, **options).count()


def test_a_full_join_may_take_no_column_from_a_side(way):
    joined = A.join(B, left_on="id", right_on="id", how="full")
    assert Counter(joined.select("qty").to_arrow()["qty"].to_pylist()) == {5: 1, 6: 1, None: 1}
    assert (
        joined.select("city").count()
        == A.join(B, left_on="qty", right_on="id", how="full").count() - 1
    )


def test_one_column_may_be_compared_with_two():
    pairs = from_table(pa.table({"a": [2, 2], "b": [2, 3]}))
    assert rows_of(pairs.join(A, left_on=["a", "b"], right_on=["id", "id"]).to_arrow()) == [
        (2, 2, 2, "b", 6)
    ]
