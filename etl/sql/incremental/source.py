"""A table or query as a source of the rows that an output does not hold yet."""

from etl.errors import UsageError
from etl.sql.incremental.options import Options
from etl.sql.source import SqlSource


def incremental_source(source: SqlSource, options: Options) -> SqlSource:
    """Return the source itself, unless the options name a cursor."""
    if options.cursor is not None:
        raise UsageError("incremental= is not available yet.")
    return source
