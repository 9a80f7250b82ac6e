"""The steps that a dataset can add to its splits' tasks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.dataset.recipe import Recipe
from etl.errors import UsageError
from etl.ops.sql.type_names import as_type
from etl.ops.steps.columns import Cast, Drop, Rename, Select
from etl.ops.steps.expressions import Filter, WithColumns, as_expression
from etl.ops.steps.functions import FlatMap, MapBatches, MapPandas
from etl.ops.steps.words import WHITE_SPACE, SplitWords
from etl.values.schema import SchemaLike, as_schema

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

_NO_DICT = {
    "join": "For keys whose names differ, pass left_on= and right_on=.",
    "sort": "For directions, pass descending=.",
}


class Transforms(Recipe):
    """The methods of a dataset that work row by row or batch by batch."""

    def select(self, /, *names: str | Sequence[str] | Mapping[str, Any], **computed: Any) -> Self:
        """Keep the named columns in that order, then any computed ones. The rest are not read.

        A plain argument is a column's name. A keyword's value is as for `with_columns`.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> sales.select("item", twice="qty * 2").head(1).to_pylist()
        [{'item': 'pen', 'twice': 4}]
        """
        chosen = column_names(
            [list(each) if isinstance(each, Mapping) else each for each in (*names, computed)],
            "select",
        )
        if not chosen:
            raise UsageError("select needs at least one column.")
        for each in names:
            if isinstance(each, Mapping):
                computed |= each
        return (self.with_columns(computed) if computed else self)._then(Select(chosen))

    def filter(self, predicate: str | pc.Expression) -> Self:
        """Keep the rows for which SQL or an Arrow expression is true. NULL is not true.

        Examples
        --------
        >>> etl.read_csv("sales.csv").filter("qty > 1").count()
        2
        """
        if not isinstance(predicate, str | pc.Expression):
            raise UsageError(
                'filter takes SQL such as "qty > 0", or an Arrow expression, not '
                f"{type(predicate).__name__}. For a Python function use flat_map or map_pandas."
            )
        return self._then(Filter(as_expression(predicate)))

    def with_columns(self, columns: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Add or replace columns, each from SQL, an Arrow expression or a constant.

        A string is SQL in DuckDB's dialect, so a text constant needs single quotes. Each expression
        sees the columns as they were before this step.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> marked = sales.with_columns(item="upper(item)", shop="'web'", year=2024)
        >>> marked.select("item", "shop", "year").head(1).to_pylist()
        [{'item': 'PEN', 'shop': 'web', 'year': 2024}]
        """
        if not isinstance(columns, Mapping | None):
            raise UsageError("with_columns takes name=expression, or a dict of them.")
        given = {**(columns or {}), **named}
        return self._then(WithColumns({name: as_expression(given[name]) for name in given}))

    def rename(self, names: Mapping[str, str]) -> Self:
        """Give columns new names, as in `{"old": "new"}`. They keep their places.

        Examples
        --------
        >>> etl.read_text("poem.txt").rename({"line": "verse"}).schema.names
        ['verse']
        """
        if not isinstance(names, Mapping) or not all(
            isinstance(name, str) for pair in names.items() for name in pair
        ):
            raise UsageError('rename takes a dict of column names, as in {"old": "new"}.')
        return self._then(Rename(dict(names)))

    def drop(self, *names: str | Sequence[str]) -> Self:
        """Keep all columns but these, which are not read unless an earlier step needs them.

        Examples
        --------
        >>> etl.read_csv("sales.csv").drop("region", "price").schema.names
        ['item', 'qty']
        """
        return self._then(Drop(column_names(names, "drop")))

    def cast(self, types: SchemaLike) -> Self:
        """Give columns other types. Only a float is rounded: any other change is an error.

        A type is Arrow's, its name, or else a name in SQL.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv").cast({"price": "decimal(8, 2)", "qty": pa.int16()})
        >>> sales.select("price").head(1).to_pylist()
        [{'price': Decimal('1.50')}]
        """
        if isinstance(types, Mapping):
            types = {
                name: as_type(each) if isinstance(each, str) else each
                for name, each in types.items()
            }
        return self._then(Cast(as_schema(types, "cast")))

    def split_words(
        self, column: str, *, name: str = "word", separators: str = WHITE_SPACE
    ) -> Self:
        """Give a row for each word of a text column. The other columns are repeated.

        No word is empty, so a row with NULL or with nothing but separators gives no row.

        Parameters
        ----------
        name
            The column of words, which takes the place of `column`.
        separators
            The characters between words. By default they are Hadoop's: space, tab, line feed,
            carriage return and form feed.

        Examples
        --------
        >>> etl.read_text("poem.txt").split_words("line").head(3).to_pydict()
        {'word': ['to', 'be', 'or']}
        """
        if not isinstance(column, str) or not isinstance(name, str):
            raise UsageError('split_words takes names, as in split_words("line", name="word").')
        if not isinstance(separators, str) or not separators:
            raise UsageError(f'separators= takes characters, as in " ,;", not {separators!r}.')
        return self._then(SplitWords(column, name, separators))

    def map_batches(
        self, function: Callable[[pa.Table], Any], schema: SchemaLike | None = None
    ) -> Self:
        """Turn each batch, an Arrow table of a few megabytes, into another.

        Parameters
        ----------
        function
            Returns an Arrow table, a pandas DataFrame or a dict of columns, or yields several.
        schema
            The output's schema, or a dict with the types of some columns. What is not given is
            inferred: each column gets the type that holds its values in every batch.

        Examples
        --------
        >>> def lengths(table):
        ...     return pa.table({"length": pc.utf8_length(table["line"])})
        >>> etl.read_text("poem.txt").map_batches(lengths).to_arrow().to_pydict()
        {'length': [18, 6, 6]}
        """
        return self._then(MapBatches(function, **schema_arguments(schema)))

    def map_pandas(
        self, function: "Callable[[pd.DataFrame], pd.DataFrame]", schema: SchemaLike | None = None
    ) -> Self:
        """Like `map_batches`, on a DataFrame whose columns are Arrow-backed, so none is rounded.

        A named index in the result becomes columns.

        Examples
        --------
        >>> def add_revenue(frame):
        ...     return frame.assign(revenue=frame.qty * frame.price)
        >>> etl.read_csv("sales.csv").map_pandas(add_revenue).to_arrow()["revenue"].to_pylist()
        [3.0, 4.25, 6.0]
        """
        return self._then(MapPandas(function, **schema_arguments(schema)))

    def flat_map(
        self,
        function: Callable[[Row], Iterable[Row] | Row | None],
        schema: SchemaLike | None = None,
    ) -> Self:
        """Turn each row, a dict, into any number of dicts, as a Hadoop mapper does.

        A key that a dict lacks is NULL. `schema` is as for `map_batches`, which is much faster.

        Examples
        --------
        >>> def words(row):
        ...     for word in row["line"].split():
        ...         yield {"word": word}
        >>> etl.read_text("poem.txt").flat_map(words).count()
        10
        """
        return self._then(FlatMap(function, **schema_arguments(schema)))


def schema_arguments(schema: SchemaLike | None) -> dict[str, Any]:
    """Sort `schema=` into a whole schema or the types of some columns."""
    if schema is None:
        return {}
    types = as_schema(schema)
    return {"types": types} if isinstance(schema, Mapping) else {"types": types, "schema": types}


def column_names(given: Iterable[Any], method: str, *, repeats: bool = False) -> tuple[str, ...]:
    """Flatten names, given one by one or in lists, and unless it `repeats`, refuse a second one."""
    several = (list, tuple)
    names = [name for each in given for name in (each if isinstance(each, several) else [each])]
    seen = set()
    for name in names:
        if isinstance(name, Mapping):
            advice = _NO_DICT.get(method, "Pass a list.")
            raise UsageError(f"{method} takes column names, not a dict. {advice}")
        if not isinstance(name, str):
            raise UsageError(
                f"{method} takes column names, not {type(name).__name__}. "
                "Give an expression a name first, with name=expression in select or with_columns."
            )
        if name in seen and not repeats:
            raise UsageError(f'{method} was given the column "{name}" twice.')
        seen.add(name)
    return tuple(names)
