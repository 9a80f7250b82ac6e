"""Keep DuckDB from rounding nanoseconds, which can carry a timestamp into the next day.

It compares them exactly, but most of its functions first cast them to microseconds.
"""

from collections.abc import Mapping

import pyarrow as pa

from etl.ops.sql import session, tree
from etl.ops.sql.tree import Tree

# These use every digit, and give something that is not a time.
_READING = {"epoch_ns", "nanosecond", "strftime", "typeof", "count", "::varchar", "::text"}
# These pass every digit on.
_KEEPING = {
    *("+", "greatest", "least", "min", "max"),
    *("lag", "lead", "first", "last", "first_value", "last_value", "nth_value"),
}
# These have no use for what is finer than a microsecond, or are asked to drop it.
_CUTTING = {
    *("year", "quarter", "month", "week", "day", "hour", "minute", "second", "dayofweek", "isodow"),
    *("dayofyear", "dayname", "monthname", "last_day", "date_part", "date_trunc", "time_bucket"),
    *("::date", "::time", "::timestamp", "::timestamptz", "::timestamp with time zone"),
}
_CUT = "CASE WHEN {1}::{2} > {0} THEN {1} - INTERVAL 1 MICROSECOND ELSE {1} END"
_CHECKED = "CASE WHEN {1}::{2} <> {0} THEN error('{3}') ELSE {1} END"
_ADVICE = "A column has nanoseconds, which this would round. To drop them, cast it to {0} first."


def has_nanoseconds(type_: pa.DataType) -> bool:
    return getattr(type_, "unit", None) == "ns"


def unrounded(expression: Tree, columns: Mapping[str, pa.DataType]) -> Tree:
    """Have each use of these columns, which count nanoseconds, be exact or fail."""

    def enter(node: Tree, need: str | None) -> str | None:
        name = tree.function_name(node)
        if node["class"] == "CAST":
            name = "::" + node["type_expr"]["type_name"].lower()
        if name in _READING or node["type"].startswith(("COMPARE_", "OPERATOR_IS_")):
            return None
        if name in _CUTTING:
            return _CUT
        if name == "-" and (tree.function_name(tree.children(node)[-1]) or "").startswith("to_"):
            name = "+"  # An interval is taken away.
        return need if name is None or name in _KEEPING else _CHECKED

    def change(node: Tree, need: str | None) -> Tree:
        name = node.get("column_names", [None])[0]
        if need is None or name not in columns:
            return node
        type_ = columns[name]
        coarse = "TIME" if pa.types.is_time(type_) else "TIMESTAMPTZ" if type_.tz else "TIMESTAMP"
        fine = session.quoted(name)
        sql = need.format(fine, f"{fine}::{coarse}", f"{coarse}_NS", _ADVICE.format(coarse))
        return tree.of(sql) | {"alias": node["alias"]}

    return tree.rewritten(expression, change, enter, None)
