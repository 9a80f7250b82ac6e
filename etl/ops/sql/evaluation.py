"""Compute expressions over a batch in one call of DuckDB, which sees only their columns."""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from etl.errors import ColumnTypeError, EtlError
from etl.ops.sql import session, tree, types
from etl.ops.sql.decimals import with_all_places
from etl.ops.sql.expression import Expression
from etl.ops.sql.nanoseconds import has_nanoseconds, unrounded
from etl.values.misfits import MisfitError
from etl.values.schema import TEXT_BY_DEFAULT, empty_table
from etl.values.spelling import is_text

_FILLER = "#rows"
_BATCH = 'batch AS "#batch"'  # Under its own name it would hide the fields of a column `batch`.
_OPERATIONS = ("COMPARISON", "BETWEEN", "CAST")


@dataclass(frozen=True)
class _Plan:
    """A query over `batch`, whose `inputs` are the columns named `sources`."""

    sql: str
    sources: tuple[str, ...]
    inputs: pa.Schema
    results: tuple[pa.DataType, ...]


def compute(
    table: pa.Table,
    expressions: Sequence[Expression],
    clauses: str = "",
    helpers: Mapping[str, pa.Array | pa.ChunkedArray] | None = None,
) -> list[pa.ChunkedArray]:
    """Return a column for each expression. Its type depends only on the table's schema.

    What is wrong whatever the rows hold is a `UsageError`, also on a table without rows. A value
    that cannot be computed is an `EtlError`. Both name the expression.

    Parameters
    ----------
    clauses
        Our own SQL to follow FROM, such as a WINDOW and an ORDER BY.
    helpers
        Columns for `clauses`, handed over as they are. Their names begin with "#".
    """
    schema = pa.schema(
        {f.name: f for each in expressions for f in each.inputs(table.schema)}.values()
    )
    helpers = helpers or {_FILLER: pa.nulls(table.num_rows)}
    helping = pa.schema({name: each.type for name, each in helpers.items()})
    try:
        return _run(_plan(tuple(expressions), schema, clauses, helping), table, helpers)
    except EtlError as error:
        if len(expressions) == 1:
            said = f"Cannot compute {expressions[0]}. {error}"
            if isinstance(error, ColumnTypeError) and not str(error).startswith("Column"):
                said += "".join(f' "{each.name}" is {each.type}.' for each in schema)
                said += f" {TEXT_BY_DEFAULT}" * any(map(is_text, schema.types))
            raise type(error)(said) from None
        failed = error
    for each in expressions:  # DuckDB does not say which one it was.
        compute(table, [each], clauses, helpers)
    raise failed


def holds(table: pa.Table, condition: Expression) -> pa.ChunkedArray:
    """Flag the rows of which a condition is true, without NULLs. Errors are as for `compute`."""
    return compute(table, [_guarded(condition, condition.inputs(table.schema))])[0]


@functools.lru_cache(maxsize=256)
def _guarded(condition: Expression, schema: pa.Schema) -> Expression:
    """Check a condition, and have AND and OR stop early, as in `n <> 0 and total / n > 1`."""
    [flags] = compute(empty_table(schema), [condition])
    if flags.type not in (pa.bool_(), pa.null()):
        raise ColumnTypeError(f"{condition} gives {flags.type}, and must give true or false.")

    def is_true(node: tree.Tree) -> str:
        if node["class"] != "CONJUNCTION":
            return f"coalesce(({tree.to_sql(node)})::BOOLEAN, false)"
        test, stop = ("NOT ", False) if node["type"] == "CONJUNCTION_AND" else ("", True)
        checks = " ".join(f"WHEN {test}{is_true(each)} THEN {stop}" for each in node["children"])
        return f"CASE {checks} ELSE {not stop} END"

    return replace(condition, sql=f"({is_true(condition.tree)})")


@functools.lru_cache(maxsize=256)
def _plan(
    expressions: tuple[Expression, ...], schema: pa.Schema, clauses: str, helping: pa.Schema
) -> _Plan:
    aliases = _aliases(schema)
    inputs = pa.schema({aliases[f.name]: types.input_type(f.name, f.type) for f in schema})
    batch = empty_table(pa.schema([*inputs, *helping]))
    names = [session.quoted(f"#result{place}") for place in range(len(expressions))]

    def types_of(nodes: list[tree.Tree]) -> list[Any]:
        listed = ", ".join(map(tree.to_sql, nodes))
        try:
            return session.result_types(f"SELECT {listed} FROM {_BATCH} {clauses}", batch=batch)
        except session.failure():  # They are inside a lambda, or the whole query will say why.
            return []

    unrounding = functools.partial(with_all_places, types_of=types_of)
    items = [_bound(each, aliases, inputs).rewritten(unrounding) for each in expressions]
    listed = ", ".join(f"{item.sql} AS {name}" for item, name in zip(items, names, strict=True))
    inner = f"SELECT {listed} FROM {_BATCH} {clauses}"
    try:
        own = session.result_types(inner, batch=batch)
        exports = list(map(types.export, names, own))
        sql = inner if exports == names else f"SELECT {', '.join(exports)} FROM ({inner})"
        exported = session.run(sql, batch=batch).schema.types
        _try_literals(items, inputs)
    except session.failure() as error:
        raise ColumnTypeError(reason(error)) from None
    return _Plan(sql, tuple(schema.names), inputs, tuple(map(types.result_type, own, exported)))


def _try_literals(expressions: list[Expression], inputs: pa.Schema) -> None:
    """DuckDB finds out that `qty > 'ten'` is wrong only at the first row, so give it a row."""
    nodes = [each.tree for each in expressions]
    simple = []
    for node in nodes:
        parts = tree.children(node)
        if node["class"] == "LAMBDA" or node["type"] == "OPERATOR_TRY":
            continue
        nodes.extend(parts)
        if (
            (
                node["class"] in _OPERATIONS
                or node["type"].endswith("_IN")
                or node.get("is_operator")
            )
            and all(part["class"] in ("CONSTANT", "COLUMN_REF") for part in parts)
            and any(part.get("literal", {}).get("kind") == "STRING" for part in parts)
        ):
            simple.append(f"({tree.to_sql(node)})::VARCHAR")
    if simple:
        nulls = {field.name: pa.nulls(1, field.type) for field in inputs} or {_FILLER: pa.nulls(1)}
        row = pa.Table.from_arrays(list(nulls.values()), list(nulls))
        session.run(f"SELECT {', '.join(simple)} FROM {_BATCH}", batch=row)


def _aliases(schema: pa.Schema) -> dict[str, str]:
    """Name the columns for DuckDB, which ignores letter case. Most keep their names, for errors."""
    counts = Counter(name.lower() for name in schema.names)
    aliases = {}
    for place, (name, type_) in enumerate(zip(schema.names, schema.types, strict=True)):
        # `unrounded` must not take a lambda's parameter for one of its columns.
        kept = counts[name.lower()] == 1 and name[:1] not in "#" and not has_nanoseconds(type_)
        aliases[name] = name if kept else f"#{place} {name}"
    return aliases


def _bound(expression: Expression, aliases: dict[str, str], inputs: pa.Schema) -> Expression:
    """Have an expression speak of the columns as DuckDB is handed them."""
    meant = {spelt: aliases[name] for spelt, name in expression.columns(list(aliases)).items()}
    finest = {field.name: field.type for field in inputs if has_nanoseconds(field.type)}

    def renamed(reference: tree.Tree) -> tree.Tree:
        name, *fields = reference["column_names"]
        return reference | {"column_names": [meant.get(name, name), *fields]}

    return expression.rewritten(lambda root: unrounded(tree.with_columns(root, renamed), finest))


def _run(
    plan: _Plan, table: pa.Table, helpers: Mapping[str, pa.Array | pa.ChunkedArray]
) -> list[pa.ChunkedArray]:
    if not table.num_rows:
        return [pa.chunked_array([], each) for each in plan.results]
    pairs = zip(plan.sources, plan.inputs.types, strict=True)
    columns = [types.to_input(name, table[name], type_) for name, type_ in pairs]
    batch = pa.Table.from_arrays([*columns, *helpers.values()], [*plan.inputs.names, *helpers])
    try:
        return list(map(types.to_result, session.run(plan.sql, batch=batch).columns, plan.results))
    except session.failure() as error:
        raise EtlError(reason(error)) from None
    except MisfitError as error:
        raise EtlError(f"No column can hold the result: {error}.") from None


def reason(error: Exception) -> str:
    """Put an error of DuckDB's in a line, without our query or advice that cannot be followed."""
    text = re.split(r"\n+LINE \d+:|\s+Candidate functions:", str(error))[0]
    text = re.sub(r"^[\w ]+ Error: |, or SET \w+.*", "", " ".join(text.split())).rstrip(".!")
    if re.match(r"Overflow in \w+ of DECIMAL\(18\)", text):
        return f"{text.partition('. You might')[0]}. Cast one side to DECIMAL(38, its scale)."
    return text if text.endswith("?") else f"{text}."
