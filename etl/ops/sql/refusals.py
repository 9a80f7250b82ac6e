"""What an expression may not hold, since its value would depend on more than its row."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from etl.errors import unknown
from etl.ops.sql import clock, session, tree

_SUBQUERY = (
    "a subquery, which would see only one batch of rows. Use join, or for a list, "
    "list_contains(list, value)."
)
_WINDOW = "a window function, which would see only one batch of rows. Use groupby(...).window(...)."
_AGGREGATE = (
    "an aggregate, which would see only one batch of rows. Use groupby(...).agg(...), or "
    "groupby(...).window(...) to keep the rows."
)
_BY_CLASS = {
    "SUBQUERY": _SUBQUERY,
    "STAR": "* or columns(...), which stand for several columns. Name each one.",
    "PARAMETER": "a parameter. Write the value itself, or use an Arrow expression.",
    "POSITIONAL_REFERENCE": "a column's position. Write its name.",
    "DEFAULT": "DEFAULT, which has no value here. Write the value itself.",
}
_SPELT_OTHERWISE = {
    **dict.fromkeys(["nvl", "isnull"], "coalesce"),
    **dict.fromkeys(["to_char", "date_format"], "strftime, or a cast to text"),
    **dict.fromkeys(["to_date", "str_to_date"], "strptime, or a cast to date"),
    **dict.fromkeys(["getdate", "sysdate"], "now()"),
}
_RANDOM = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid"}
_OF_THE_SESSION = {
    *("current_setting", "getvariable", "current_database", "current_schema", "current_schemas"),
    *("in_search_path", "txid_current", "json_serialize_plan"),
}


@dataclass
class _Function:
    kinds: set[str] = field(default_factory=set)
    volatile: bool = False
    definitions: list[str] = field(default_factory=list)


@functools.cache
def _functions() -> dict[str, _Function]:
    functions: dict[str, _Function] = {}
    for name, kind, stability, definition in session.fetch(
        "SELECT DISTINCT lower(function_name), function_type, stability, macro_definition "
        "FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro', 'aggregate', 'window')"
    ):
        function = functions.setdefault(name, _Function())
        function.kinds.add(kind)
        function.volatile |= stability == "VOLATILE" and name != "error"
        function.definitions += [definition] if definition else []
    return functions


def needs_other_rows(node: tree.Tree) -> bool:
    """Whether this very node calls an aggregate or a window function."""
    function = _functions().get(tree.function_name(node) or "")
    return bool(function and function.kinds & {"aggregate", "window"})


def refusals(expression: tree.Tree, *, windows: bool) -> Iterator[str]:
    """Yield what is wrong with an expression, each as the rest of a sentence about it."""
    for node in tree.walk(expression):
        if node["class"] in _BY_CLASS:
            yield f"has {_BY_CLASS[node['class']]}"
        elif node["class"] == "WINDOW" and not windows:
            yield f"has {_WINDOW}"
        elif (name := tree.function_name(node)) and not node.get("is_operator"):
            yield from _of_function(name, windows)


def _of_function(name: str, windows: bool) -> Iterator[str]:
    function = _functions().get(name)
    if name in clock.FUNCTIONS:
        return
    if name in ("unnest", "unlist"):
        yield f"calls {name}, which makes several rows of one. Use map_batches or flat_map."
    elif function is None and name in _SPELT_OTHERWISE:
        yield f"calls {name}, which DuckDB does not have. Use {_SPELT_OTHERWISE[name]}."
    elif function is None:
        known = [each for each in _functions() if each.isidentifier()]
        suggestion = unknown("function", name, known).partition(" Choose from")[0]
        yield f"cannot be computed. {suggestion}"
    elif name in _RANDOM:
        yield (
            f"calls {name}, whose values would change when a task runs again. Derive them from a "
            'key: "hash(id) % 100 < 10" for a sample, or "md5(id::text)::uuid" for an identifier.'
        )
    elif function.volatile or name in _OF_THE_SESSION:
        yield f"calls {name}, whose value does not come from the row. Write the value itself."
    elif not windows and function.kinds & {"aggregate", "window"}:
        yield f"calls {name}, {_AGGREGATE if 'aggregate' in function.kinds else _WINDOW}"
    else:
        for body in map(tree.of, function.definitions):
            # A macro's aggregate cannot be given a window, nor its clock be set.
            if windows and any(map(needs_other_rows, tree.walk(body))):
                yield f"calls {name}, which takes no window. Write it out: {tree.to_sql(body)}."
            if clock.is_read_by(body):
                yield f"calls {name}, whose value does not come from the row. Use now()."
            yield from (f"calls {name}, which {each}" for each in refusals(body, windows=False))
