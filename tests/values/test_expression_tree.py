"""The trees come from a private form of Arrow's. These tests fail when that form changes."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from etl.values.expression_tree import columns_in, from_tree, to_tree

A, B = pc.field("a"), pc.field("b")


def outline(node):
    if node.kind == "options":
        return "options"
    return (node.kind, node.value, *map(outline, node.arguments))


def test_a_tree_shows_functions_columns_typed_constants_and_options():
    tree = to_tree(pc.greater(A, pa.scalar(1, pa.int8())) & B.isin(["x"]))
    assert outline(tree) == (
        "call",
        "and_kleene",
        ("call", "greater", ("field_ref", "a"), ("literal", pa.scalar(1, pa.int8()))),
        ("call", "is_in", ("field_ref", "b"), "options"),
    )
    assert tree.arguments[1].arguments[1].value["value_set"].as_py() == ["x"]


@pytest.mark.parametrize(
    ("expression", "columns"),
    [
        (pc.scalar(None), set()),
        (A * 2.5 + B - Decimal("1.10"), {"a", "b"}),
        (A.cast(pa.decimal128(9, 2)).is_null(), {"a"}),
        (pc.field("s", "a", "deep") == B, {"s", "b"}),
        (pc.field("it's\n名: 'x") != "end: 'add'\n", {"it's\n名: 'x"}),
        (pc.field("long" * 100) != float("nan"), {"long" * 100}),
    ],
)
def test_a_tree_gives_its_expression_back_and_names_its_columns(expression, columns):
    assert from_tree(to_tree(expression)).equals(expression)
    assert columns_in(expression) == columns


@pytest.mark.parametrize("column", [pc.field(0), pc.field("a'\nfield_ref: 'b")])
def test_what_cannot_be_taken_apart_is_not_misread(column):
    assert to_tree(column > 1) is None
    assert columns_in(column > 1) is None
