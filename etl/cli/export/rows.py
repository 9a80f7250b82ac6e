"""Read the files of an export as rows of its table."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

import etl
from etl.cli.avro_import import field_name
from etl.cli.common import comma_list, given, note
from etl.cli.export import epochs, from_hive
from etl.cli.export.flags import TEXT_FLAGS, text_options
from etl.cli.hive.flags import partition
from etl.cli.import_options import Flags, qualify
from etl.cli.inputs import endings
from etl.databases.reflection import match, readings
from etl.databases.target_table import TargetColumn, TargetTable
from etl.dataset import Dataset
from etl.dataset.readers.any_format import read_files
from etl.errors import UsageError, plural, unknown
from etl.formats.decoding import check_encoding
from etl.formats.registry import FORMATS, FORMATS_BY_ENDING
from etl.formats.text.sqoop_reader import SKIPPED, Column, SqoopReader
from etl.sources.files.listing import InputFile, list_files, resolve_all
from etl.sources.files.written import find_manifest
from etl.values.schema import require_each_once
from etl.values.spelling import is_text
from etl.values.wrappers import unwrap

_SMALLEST_SPLIT = 8 << 20
_LARGEST_SPLIT = 128 << 20
# Types that travel as text, such as a numeric without a precision, but that Sqoop has a class for.
_NO_STRING_IN_JAVA = re.compile(r"(?i)(numeric|decimal|number|time)[^\[]*")


def rows_for(table: TargetTable, flags: Flags, mappers: int) -> Dataset:
    """Return the rows to write, under the names of the table's columns."""
    zone = epochs.check_zone(flags["time_zone"])
    names = comma_list(flags["columns"])
    chosen = [None if each == SKIPPED else column_named(each, table) for each in names or ()]
    wanted = [each.name for each in chosen if each]
    if names is not None:
        require_each_once(wanted, "--columns")
    if flags["hcatalog_table"] is not None:
        rows = from_hive.read(flags)
        # As in Sqoop, the table's columns choose among Hive's, if it has them all.
        own = [each.name for each in table.columns if not each.generated]
        if not wanted and set(own) <= {_column_of(name, table) for name in rows.schema.names}:
            wanted = own
        if constant := [key for key in partition(flags) if not _column_of(key, table)]:
            rows = rows.drop(*constant)
        rows = from_hive.parsed(_fitted(rows, table, wanted), table, zone)
        return epochs.as_moments(rows, table, zone)

    path = qualify(flags["export_dir"])
    roots = resolve_all(path, None)
    from_hive.refuse_folder(*roots[0])
    recursive = bool(flags["recursive"])
    files = list_files(roots, recursive=recursive)
    share = -(-sum(each.status.size for each in files) // mappers)
    options: Any = {"max_split_size": min(max(share, _SMALLEST_SPLIT), _LARGEST_SPLIT)}
    options["recursive"] = recursive
    kind = flags["from"] or _format_of(files, lambda name: bool(find_manifest(files, roots, name)))
    if kind == "text" or not any(each.status.size for each in files):  # No bytes name no columns.
        reader = partial(
            SqoopReader,
            columns=tuple(map(_field_for, chosen or table.columns)),
            given=text_options(flags),
            by_name=not chosen,
            encoding=check_encoding(flags["encoding"] or "utf-8"),
            zone=zone or "UTC",
            doubts_header=not flags["from"],
            doubts_loader=bool(flags["direct"]) and flags["input_null_string"] is None,
        )
        return _fitted(read_files(reader, path, options), table, wanted)
    read: Callable[..., Dataset] = getattr(etl, f"read_{kind}")
    options |= _reader_options(kind, flags)
    if "delimited" in FORMATS[kind].reads and not find_manifest(files, roots, kind):
        # A guess at the types could drop the zeros of a code such as 007.
        options |= {"header": True, "schema": _types_for(read(path, header=True, **options), table)}
    rows = read(path, **options)
    if kind in ("jsonl", "json", "excel") and not find_manifest(files, roots, kind):
        rows = read(path, schema=_as_spelled(rows.schema, table), **options)
    if kind == "orc":
        rows = _named_in_order(rows, table, chosen or table.columns)
    return epochs.as_moments(_fitted(rows, table, wanted), table, zone)


def column_named(name: str, table: TargetTable) -> TargetColumn:
    """Find a column. As in an import, its name may be quoted or in any case."""
    found = (match(bare, table.names) for _, bare in readings(name))
    if (spelled := next(filter(None, found), None)) is None:
        raise UsageError(f'In the table "{table.name}": {unknown("column", name, table.names)}')
    return table.column(spelled)


def _format_of(files: Sequence[InputFile], is_written_as: Callable[[str], bool]) -> str:
    """Sqoop reads a file of text by its flags, even if the name ends in .csv."""
    kinds = {_format_of_file(each) for each in files if each.status.size}
    if is_written_as("csv"):
        return "csv"
    kinds = {"text" if each == "csv" else each for each in kinds}
    if len(kinds) > 1:
        raise UsageError(
            f"--export-dir mixes {' and '.join(sorted(kinds))} files. Choose with a glob."
        )
    return kinds.pop() if kinds else "text"


def _format_of_file(file: InputFile) -> str:
    return FORMATS_BY_ENDING.get(endings(file.status.name)[0], "text")


def _field_for(column: TargetColumn | None) -> Column:
    if column is None:
        return Column(SKIPPED, pa.string(), is_string=True)
    is_string = not _NO_STRING_IN_JAVA.fullmatch(column.sql_type)
    if pa.types.is_null(column.type):  # SQLite's, which takes values of any kind.
        kind = pa.string() if is_string else pa.decimal128(38, 18)
        return Column(column.name, kind, is_string, takes_any_type=True)
    return Column(column.name, column.type, is_string and is_text(column.type))


def _reader_options(kind: str, flags: Flags) -> dict[str, Any]:
    """Return what the flags for text mean to the reader of another format."""
    reads, unused = FORMATS[kind].reads, flags.among(*TEXT_FLAGS, "encoding")
    options = given(encoding=flags["encoding"]) if "decoding" in reads else {}
    if "delimited" not in reads:
        for flag in unused[: len(unused) - len(options)]:
            note(f"{flag} does not apply to {kind} files.")
        return options
    text = text_options(flags)
    if text.get("lines_terminated_by", "\n") != "\n":
        raise UsageError(
            "Rows of CSV end with a line break. Leave out --input-lines-terminated-by."
        )
    nulls = [text[name] for name in ("null_string", "null_non_string") if name in text]
    return options | given(
        delimiter=text.get("fields_terminated_by"),
        quote=text.get("enclosed_by") or text.get("optionally_enclosed_by"),
        escape=text.get("escaped_by"),
        null=nulls or None,
    )


def _types_for(rows: Dataset, table: TargetTable) -> dict[str, pa.DataType]:
    columns = {name: _column_of(name, table) for name in rows.schema.names}
    return {name: _field_for(table.column(own)).type for name, own in columns.items() if own}


def _as_spelled(inferred: pa.Schema, table: TargetTable) -> dict[str, pa.DataType]:
    """Read as text what goes into text. A guess would cut 1.50, and give objects others' keys."""
    columns = {name: _column_of(name, table) for name in inferred.names}
    kinds = {name: unwrap(table.column(own).type) for name, own in columns.items() if own}
    texts = (pa.string(), pa.list_(pa.string()))
    return {name: kind for name, kind in kinds.items() if kind in texts}


def _named_in_order(
    rows: Dataset, table: TargetTable, columns: Sequence[TargetColumn | None]
) -> Dataset:
    """Match Hive's _col0, _col1 and so on by position, as the fields of text are."""
    unnamed = [name for at, name in enumerate(rows.schema.names) if name == f"_col{at}"]
    if not unnamed or _column_of(unnamed[0], table):
        return rows
    in_folders = rows.schema.names[len(unnamed) :]
    taken = [_column_of(name, table) for name in in_folders]
    names = [each.name if each else None for each in columns if not each or each.name not in taken]
    if len(names) != len(unnamed):
        raise UsageError(
            f"The files have {plural(len(unnamed), 'column')} without a name, for "
            f"{','.join(name or SKIPPED for name in names)}. Name the table's column for each in "
            f'turn with --columns, and "{SKIPPED}" for one to leave out.'
        )
    renamed = {old: new for old, new in zip(unnamed, names, strict=True) if new}
    return rows.select(*renamed, *in_folders).rename(renamed)


def _column_of(name: str, table: TargetTable) -> str | None:
    """Find the column for a name in the files. An import as Avro may have changed its spelling."""
    renamed = [each for each in table.names if field_name(each).casefold() == name.casefold()]
    return match(name, table.names) or (renamed[0] if len(renamed) == 1 else None)


def _fitted(rows: Dataset, table: TargetTable, wanted: Sequence[str]) -> Dataset:
    """Match columns by name, and leave out those that the server computes."""
    found: dict[str, str] = {}
    for name in rows.schema.names:
        column = _column_of(name, table)
        if wanted and column not in wanted:
            continue
        if column is None:
            raise UsageError(
                f'The files have a column "{name}", which the table "{table.name}" lacks. Name '
                "those to export with --columns."
            )
        if found.setdefault(column, name) != name:
            raise UsageError(
                f'The files have both "{found[column]}" and "{name}" for the column "{column}". '
                "Leave one out first, with `etl convert --columns`."
            )
    for column in wanted:
        if column not in found:
            raise UsageError(f"In the files: {unknown('column', column, rows.schema.names)}")
    kept = {name: column for column, name in found.items() if not table.column(column).generated}
    return rows.select(*kept).rename({old: new for old, new in kept.items() if old != new})
