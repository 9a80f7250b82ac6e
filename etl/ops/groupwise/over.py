"""Give each aggregate and window function in an expression its OVER clause.

The rows are in order before DuckDB sees them, and its clauses name only numbers that stand for
that order. So keys may be of any type, and DuckDB is left no ties to break.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.errors import UsageError
from etl.ops.sql import session, tree
from etl.ops.sql.evaluation import compute
from etl.ops.sql.expression import Expression, parse
from etl.ops.sql.refusals import needs_other_rows
from etl.ops.sql.tree import Tree
from etl.values.schema import empty_table

GROUP = "#group of window"
ROW = "#row of window"
PEERS = "#peers of window"
"""One number for the rows that tie in the order."""
PEERS_BEFORE = "#peers before in window"
PEERS_AFTER = "#peers after in window"

_RANKS = {"rank", "dense_rank", "rank_dense", "percent_rank", "cume_dist"}
_WITHOUT_FRAME = {"row_number", "ntile", "lag", "lead"}
_PICKS = {"lag", "lead", "first_value", "last_value", "nth_value"}
_IN_ANY_ORDER = {
    *("count", "count_star", "count_if", "countif", "min", "max", "bool_and", "bool_or"),
    *("sum", "fsum", "avg", "favg", "mean", "median", "quantile_cont", "quantile_disc"),
    *("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"),
}
# These carry their rounding errors along, so it does not show how DuckDB has paired the terms.
_FOR_FLOATS = {"sum": "fsum", "avg": "favg", "mean": "favg"}
_FRAME_WORDS = {"order", "rows", "range", "groups"}


def parse_windowed(text: str) -> Expression:
    """Parse an expression whose calls may lack their OVER, or raise a `UsageError`."""
    completed = text.encode(errors="replace")
    for place, clause in sorted(_missing_clauses(completed), reverse=True):
        completed = completed[:place] + clause + completed[place:]
    is_complete = completed == text.encode(errors="replace")
    return replace(parse(text if is_complete else completed.decode(), windows=True), text=text)


def _missing_clauses(text: bytes) -> Iterator[tuple[int, bytes]]:
    """Say what to insert, and where, for the two things that a parse tree cannot show.

    The parser takes IGNORE NULLS only before an OVER. And it does not tell an OVER without a
    frame, which in SQL is the whole group, from one with the frame that ends at the current row.
    """
    tokens = [*_tokens(text), (len(text), ""), (len(text), "")]
    open_brackets: list[tuple[str, list[str]]] = []
    awaits_over = None  # The depth of a call that has just closed.
    for i, (place, word) in enumerate(tokens[:-1]):
        following = tokens[i + 1][1]
        if word == "(":
            open_brackets.append((tokens[i - 1][1], []))
        elif word == ")" and open_brackets:
            opener, words = open_brackets.pop()
            if opener == "over" and not _FRAME_WORDS.intersection(words):
                yield place, b" rows between unbounded preceding and unbounded following"
            if words[-2:] in (["ignore", "nulls"], ["respect", "nulls"]):
                awaits_over = len(open_brackets)
            if awaits_over == len(open_brackets) and following != "filter":
                awaits_over = None
                if following != "over":
                    yield place + 1, b" over (range unbounded preceding)"
        elif open_brackets:
            open_brackets[-1][1].append(word)


def _tokens(text: bytes) -> Iterator[tuple[int, str]]:
    """Yield where each token but a comment begins, with its first word or character."""
    import duckdb

    for place, kind in duckdb.tokenize(text.decode()):
        if kind.name != "comment" and (start := re.match(rb"\w+|.", text[place:], re.DOTALL)):
            yield place, start[0].decode(errors="replace").lower()


@dataclass(frozen=True)
class Windowed:
    """What DuckDB computes. With `picks`, that is the row whose value of this column is wanted."""

    expression: Expression
    picks: str | None = None


@dataclass(frozen=True)
class Over:
    """A window over rows of `schema`: the groups of `keys`, in the order of `by`."""

    keys: tuple[str, ...]
    by: tuple[str, ...]
    descending: tuple[bool, ...]
    schema: pa.Schema

    def applied(self, expression: Expression) -> Windowed:
        """Return what to compute on the rows and the columns that are named above."""
        meant = expression.columns(self.schema.names)

        def windowed(node: Tree) -> Tree:
            if node["class"] != "WINDOW" and not needs_other_rows(node):
                return tree.with_children(node, windowed)
            if (tree.function_name(node) or "").startswith("quantile_") and (
                len(node["arguments"]) < 2
            ):
                raise UsageError(
                    f"The expression {expression} cannot have WITHIN GROUP here. Write it as in "
                    '"quantile_cont(amount, 0.5)".'
                )
            if any(map(needs_other_rows, list(tree.walk(node))[1:])):
                raise UsageError(
                    f"The expression {expression} has one window function inside another. Compute "
                    "the inner one first, in a window of its own."
                )
            return self._exact(expression, self._framed(expression, _as_window(node)))

        result = expression.rewritten(windowed)
        call = result.tree
        if (column := meant.get(_picked(call))) is None:
            return Windowed(result)
        # The column goes around DuckDB, and so keeps its exact type, whichever that is.
        first, *others = call["arguments"]
        of_rows = call | {"arguments": [first | {"expression": tree.column(ROW)}, *others]}
        return Windowed(result.rewritten(lambda _: of_rows), column)

    def _framed(self, expression: Expression, call: Tree) -> Tree:
        named = [each.get("column_names", ()) for each in call["partitions"]]
        meant = expression.columns(self.schema.names)
        if named and {meant[each[0]] if len(each) == 1 else None for each in named} != {*self.keys}:
            raise UsageError(
                f"The expression {expression} has a partition other than the groups. Leave out "
                "PARTITION BY, and compute it in another groupby(...).window(...)."
            )
        call = call | {"partitions": [tree.column(GROUP)]}
        name, own, bounds = tree.function_name(call), call["orders"], (call["start"], call["end"])
        excludes_peers = call["exclude_clause"] in ("GROUP", "TIES")
        counts_rows = any(each.endswith("ROWS") for each in bounds)
        if name in _RANKS:
            return call | {"orders": own or _order(PEERS)}
        if name == "fill":
            raise UsageError(
                f"The expression {expression} interpolates, which has no one result among ties. "
                'To carry values forward, write "last_value(amount ignore nulls)".'
            )
        if counts_rows and excludes_peers:
            raise UsageError(
                f"The expression {expression} excludes ties from a frame of ROWS, where none tie "
                "since source order decides. Use a frame of RANGE or GROUPS."
            )
        if call["distinct"] and name not in _IN_ANY_ORDER and not call["arg_orders"]:
            arguments = (each["expression"] for each in call["arguments"][:1])
            call["arg_orders"] = [_order(ROW)[0] | {"expression": each} for each in arguments]
        elif call["arg_orders"] and not call["distinct"]:
            call["arg_orders"] = call["arg_orders"] + _order(ROW)
        is_whole = all(each.startswith("UNBOUNDED") for each in bounds) and not excludes_peers
        if counts_rows or is_whole or (name in _WITHOUT_FRAME and not call["arg_orders"]):
            return call | {"orders": own + _order(ROW)}
        if not (own or excludes_peers or any(each.startswith("EXPR") for each in bounds)):
            return call | _frame_of_rows(call) | {"orders": _order(ROW)}
        # This frame is found by the values of the order, so only the arguments can break ties.
        if name not in _IN_ANY_ORDER and not call["arg_orders"]:
            call["arg_orders"] = own + _order(ROW)
        by_distance = any(each.startswith("EXPR") and each.endswith("RANGE") for each in bounds)
        return call | {
            "orders": own or (self._values(expression) if by_distance else _order(PEERS))
        }

    def _values(self, expression: Expression) -> list[Tree]:
        if len(self.by) != 1:
            raise UsageError(
                f"The expression {expression} measures a RANGE, so order_by= must be one column."
            )
        return _order(self.by[0], "DESC" if self.descending[0] else "ASC")

    def _exact(self, expression: Expression, call: Tree) -> Tree:
        """Have integers add up to int64 as in `agg`, and floats without losing digits."""
        name = tree.function_name(call) or ""
        is_count = name in ("count_if", "countif")
        if name in _FOR_FLOATS and len(call["arguments"]) == 1:
            term = expression.rewritten(lambda _: call["arguments"][0]["expression"])
            [values] = compute(empty_table(self.schema), [term])
            if pa.types.is_floating(values.type):
                better = _FOR_FLOATS[name]
                return call | {"function_name": better, "qualified_name": {"path": [better]}}
            is_integer = pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)
            is_count = name == "sum" and is_integer
        return tree.of("x::BIGINT") | {"child": call} if is_count else call


def _picked(call: Tree) -> str:
    """Name the column, if any, of which a call gives another row's value without looking at it."""
    arguments = call.get("arguments", ())
    if tree.function_name(call) not in _PICKS or not 0 < len(arguments) < 3 or call["ignore_nulls"]:
        return ""
    path = arguments[0]["expression"].get("column_names", ())
    return path[0] if len(path) == 1 else ""


def _as_window(call: Tree) -> Tree:
    """Turn a call into one with SQL's default frame."""
    if call["class"] == "WINDOW":
        return call
    return tree.of(f"{session.quoted(call['function_name'])}() OVER ()") | {
        "arguments": call["arguments"],
        "filter_expr": call["filter"],
        "distinct": call["distinct"],
        "arg_orders": call["order_bys"]["orders"],
    }


def _order(column: str, direction: str = "ASC") -> list[Tree]:
    term = f"{session.quoted(column)} {direction} NULLS LAST"
    return list(tree.of(f"rank() OVER (ORDER BY {term})")["orders"])


def _frame_of_rows(call: Tree) -> Tree:
    """Say in rows what a frame means by the current row, which takes in its peers."""
    frame: Tree = {}
    if call["start"].startswith("CURRENT"):
        frame |= {"start": "EXPR_PRECEDING_ROWS", "start_expr": tree.column(PEERS_BEFORE)}
    if call["end"].startswith("CURRENT"):
        frame |= {"end": "EXPR_FOLLOWING_ROWS", "end_expr": tree.column(PEERS_AFTER)}
    return frame
