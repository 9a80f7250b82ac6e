"""Read an output back as the rows that were written to it."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from etl.errors import UsageError
from etl.formats.base import Format, ReadBack
from etl.formats.options import FileArguments
from etl.sinks.folder.target import Target
from etl.sources.files.source import FileSource
from etl.values.schema import conform

Restore = Callable[[pa.Table], pa.Table]


def check_readable(format: Format) -> None:
    """Raise unless `reader` can read what this format writes."""
    if option := format.unreadable_option():
        raise UsageError(
            f"A merge reads its output back, and cannot with this {option}. "
            "Use ASCII separators and end lines with LF, or write Parquet."
        )


def reader(target: Target, format: Format, schema: pa.Schema) -> tuple[FileSource, Restore]:
    """Return a source of an output's files, and what turns its tables into ones of `schema`."""
    names = [name for name in schema.names if name not in target.partition_by]
    how = format.read_back(schema, names)
    arguments = FileArguments(storage_options=target.storage_options, max_record_size="1GiB")
    source = FileSource(how.make_reader, target.path, arguments, schema=how.schema)
    return source, partial(_restore, how, schema, names)


def _restore(how: ReadBack, schema: pa.Schema, names: list[str], table: pa.Table) -> pa.Table:
    if how.restore is None:
        return conform(table, schema)
    columns = [how.restore(f, table[f.name]) if f.name in names else table[f.name] for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)
