"""`read_sql`: a table or query as a dataset."""

import operator
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa

from etl.databases.database import Database, database_for
from etl.databases.jdbc.address import Jars
from etl.databases.model import Paging
from etl.databases.sql_text import strip_terminator
from etl.dataset import Dataset
from etl.errors import UsageError, require_known
from etl.sources.incremental.options import Lookback, Options
from etl.sources.sql.layout import Request
from etl.sources.sql.snapshot import Snapshot
from etl.sources.sql.source import DEFAULT_CONNECTIONS, SqlSource
from etl.sources.sql.throttle import rate_limits
from etl.values.schema import SchemaLike, as_names, as_schema


def read_sql(
    url: str | sa.URL | sa.Engine | Snapshot,
    table: str | None = None,
    *,
    query: str | sa.ClauseElement | None = None,
    columns: Sequence[str] | None = None,
    where: str | sa.ClauseElement | None = None,
    split_by: str | Sequence[str] | None = None,
    bounds: tuple[Any, Any] | tuple[()] | None = None,
    rows_per_split: int | None = None,
    splits: int | None = None,
    paging: Literal["auto", "range", "offset"] = "auto",
    max_connections: int | None = None,
    max_rows_per_second: float | None = None,
    schema: SchemaLike | None = None,
    incremental: str | bool | None = None,
    last_value: Any = None,
    include_last: bool = False,
    lookback: Lookback | None = None,
    key: str | Sequence[str] | None = None,
    on_invalid: Literal["error", "null"] = "error",
    row_security: bool = False,
    user: str | None = None,
    password: str | None = None,
    jars: Jars | None = None,
    driver: str | None = None,
    fetch_size: int | None = None,
) -> Dataset:
    """Read a table, view or query in parallel pages: every row once, every value exact.

    Parameters
    ----------
    url
        A SQLAlchemy URL, such as ``postgresql://user:password@host/database``, or a JDBC URL.
        Of an engine, only the URL is used. Or what `etl.snapshot` yields.
    table
        A table or view, as ``name`` or ``schema.name``.
    query
        A SELECT statement to read instead of a table, as text or from SQLAlchemy.
    columns
        The columns to read, in this order. By default, all.
    where
        A condition in the database's own SQL.
    split_by
        The column or columns whose ranges make the pages. By default, the best key there is.
    bounds
        Read only the rows whose first split column is NULL or lies from ``low`` to ``high``,
        both included, as Sqoop's ``--boundary-query`` does. ``()`` is the empty range.
    rows_per_split, splits
        The size of a page, or the number of pages. By default they follow the table's size.
    paging
        ``"auto"`` takes the scan that is cheapest for the server. ``"range"`` keeps to the key,
        and so to its order. ``"offset"`` counts the rows and skips to each page.
    max_connections
        The most connections that the job has open at once, across the cluster. By default, 5.
    max_rows_per_second
        The most rows that the job reads in a second, over all its connections, to spare the server.
    schema
        Arrow types for some or all columns, in place of those from the catalogue.
    incremental
        A column that grows with each new row, such as an id or a time of change. A write with
        ``mode="append"`` or ``"merge"`` then takes only the rows that its output lacks. With
        True, those are found without such a column.
    last_value, include_last
        Read no row whose cursor is below this value, nor one at it unless `include_last`.
    lookback
        How far below the last run's mark to look for late rows. By default, all the way.
    key
        The columns that tell rows apart in an incremental read. By default, a unique index.
    on_invalid
        What to do with a value that its Arrow type cannot hold, such as the date 0000-00-00.
        ``"null"`` reads it as NULL and adds to the counter ``INVALID_VALUES``.
    row_security
        Read the rows that PostgreSQL's row-level security lets this user see. By default, a table
        whose policies apply to the user is an error, since its copy would lack rows.
    user, password
        Replace those in the URL.
    jars, driver
        For a JDBC URL: the driver's jars, as files, folders or globs at the same path on every
        worker, and its class if the jars do not announce it. PostgreSQL, MySQL, MariaDB and
        SQLite need neither.
    fetch_size
        Rows per round trip for JDBC and the plain reader. The others stream, and ignore it.

    Examples
    --------
    >>> orders = etl.read_sql("sqlite:///shop.db", "orders", rows_per_split=25)
    >>> orders.plan()[1].sql
    'SELECT id, region, qty FROM orders WHERE id >= 26 AND id < 51 ORDER BY id'
    >>> orders.write_parquet("orders").rows
    100
    """
    if (table is None) == (query is None):
        raise UsageError("Pass either a table or query=, and not both.")
    if table is not None and not isinstance(table, str):
        raise UsageError("table takes a name. Pass a SQLAlchemy statement as query=.")
    if table and table.lower().split()[:1] in (["select"], ["with"]) and " from " in table.lower():
        raise UsageError("The second argument names a table. Pass a statement as query=.")
    if rows_per_split is not None and splits is not None:
        raise UsageError("Pass either rows_per_split or splits, and not both.")
    require_known("paging", [paging], ("auto", "range", "offset"))
    if on_invalid not in ("error", "null"):
        raise UsageError(
            'on_invalid takes "error" or "null". To keep a column as text, pass '
            'schema={"name": pa.string()}.'
        )
    if bounds is not None and len(bounds) not in (0, 2):
        raise UsageError("bounds takes a pair: (low, high).")
    if columns is not None and not len(columns):
        raise UsageError("columns is empty. Leave it out to read every column.")

    if not isinstance(url, Snapshot):
        database = database_for(url, user, password, jars, driver)
    elif (user, password, jars, driver) == (None,) * 4:
        database = url.database
    else:
        raise UsageError("A snapshot has its own login. Pass it, and jars, to etl.snapshot.")
    database = database.with_row_security(row_security)
    request = Request(
        table=table,
        query=_sql(database, "query", query),
        columns=as_names(columns) or None,
        where=_sql(database, "where", where),
        schema=None if schema is None else as_schema(schema),
        split_by=as_names(split_by),
        bounds=bounds,
    )
    sizes = _positive("rows_per_split", rows_per_split), _positive("splits", splits)
    source = SqlSource(
        database,
        request,
        Paging(paging, request.split_by, *sizes),
        max_connections=_positive("max_connections", max_connections) or DEFAULT_CONNECTIONS,
        fetch_size=_positive("fetch_size", fetch_size),
        null_invalid=on_invalid == "null",
        limits=rate_limits(max_rows_per_second),
    )
    source = url.share(source) if isinstance(url, Snapshot) else source
    cursor = None if incremental is False else incremental
    options = Options(cursor, last_value, include_last, lookback, as_names(key))
    if cursor is None:
        return Dataset(source)
    from etl.sources.incremental.source import IncrementalSource  # Other reads start sooner.

    return Dataset(IncrementalSource(source, options))


def _positive(name: str, value: Any) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise UsageError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return operator.index(value)


def _sql(database: Database, name: str, given: str | sa.ClauseElement | None) -> str | None:
    if given is None:
        return None
    if not isinstance(given, str | sa.ClauseElement):
        raise UsageError(f"{name} takes SQL, as text or from SQLAlchemy.")
    with database.errors():
        text = given if isinstance(given, str) else database.sql.compile(given)
    if not (text := strip_terminator(text, database.sql.quoted, database.sql.comment)):
        raise UsageError(f"{name} is empty.")
    return text
