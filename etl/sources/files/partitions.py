"""Columns that Hive keeps in folder names, such as year=2024/month=1."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import compress
from operator import and_
from posixpath import dirname
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.errors import EtlError
from etl.formats.splits import NULL_FOLDER, FileSplit, Partition
from etl.sources.files.listing import PARTITION_FOLDER, InputFile
from etl.values.arrays import to_arrow
from etl.values.casting import take
from etl.values.expressions import may_pass
from etl.values.parsing import parse, parse_or_null, parse_usual
from etl.values.schema import conform
from etl.values.spelling import is_moment, plain
from etl.values.strings import literal, texts

# What DuckDB, Iceberg and pandas have called the folder of NULL, in files that keep the column.
_OTHER_NULLS = ("NULL", "null", "None", "nan", "<NA>")


def parse_partitions(files: Iterable[InputFile]) -> Iterator[Partition]:
    """Read the names and values from the folders in each file's relative path.

    Names that differ only in case are one column, as in Hive, unless one path has both.
    """
    spellings: dict[str, str] = {}

    @cache
    def partition(folder: str) -> Partition:
        values: dict[str, str | None] = {}
        for match in filter(None, map(PARTITION_FOLDER.fullmatch, folder.split("/"))):
            name, value = unquote(match[1]), None if match[2] == NULL_FOLDER else unquote(match[2])
            if values.setdefault(name, value) != value:
                raise EtlError(
                    f'The folders {folder} give column "{name}" two values. Name the outer '
                    "folder itself as the input, and it will not be read as a partition."
                )
        if len({name.lower() for name in values}) < len(values):
            return tuple(values.items())
        return tuple((spellings.setdefault(name.lower(), name), values[name]) for name in values)

    return (partition(dirname(file.relative)) for file in files)


def partition_schema(
    partitions: Iterable[Partition], known: pa.Schema, earlier: pa.Schema
) -> pa.Schema:
    """Type each partition column as `known` does, or else by its values and its `earlier` type."""
    values: dict[str, set[str]] = {}
    for partition in dict.fromkeys(partitions):
        for name, value in partition:
            values.setdefault(name, set()).update([] if value is None else [value])
    types = {field.name: field.type for field in earlier}
    return pa.schema(
        known.field(name) if name in known.names else (name, _infer(list(each), types.get(name)))
        for name, each in values.items()
    )


def _infer(values: list[str], earlier: pa.DataType | None) -> pa.DataType:
    """Choose a type only if it gives every folder name back, so that month=01 stays text."""
    if not values:
        return earlier or pa.string()
    names = texts(values)
    for candidate in (each for each in (pa.int64(), pa.date32()) if earlier in (None, each)):
        parsed = parse_usual(names, candidate)
        if parsed is not None and parsed.cast(pa.string()).equals(names):
            return candidate
    return pa.string()


def matching_files(
    files: list[FileSplit], schema: pa.Schema, stored: list[str], filter: pc.Expression
) -> list[FileSplit]:
    """Keep the files whose folders may pass a filter, by the columns that are not `stored`."""
    if not (keys := [field for field in schema if field.name not in stored]):
        return files
    examples = {file.partition: file for file in files}
    facts = [reduce(and_, (_fact(file, key) for key in keys)) for file in examples.values()]
    kept = dict(zip(examples, may_pass(filter, facts, schema), strict=True))
    return [file for file in files if kept[file.partition]]


def matching_paths(
    files: list[FileSplit], schema: pa.Schema, column: str, filter: pc.Expression
) -> list[FileSplit]:
    """Keep the files whose paths, which a column holds, may pass a filter."""
    facts = [pc.field(column) == literal(file.path) for file in files]
    return list(compress(files, may_pass(filter, facts, schema)))


def _fact(file: FileSplit, key: pa.Field) -> pc.Expression:
    if key.name not in dict(file.partition):
        return pc.scalar(True)  # The file may store the column itself.
    value = _folder_value(file, key, 1)[0]
    return pc.field(key.name) == value if value.is_valid else pc.field(key.name).is_null()


def _folder_value(file: FileSplit, field: pa.Field, rows: int) -> pa.Array:
    """Repeat a file's value of one partition column."""
    value = dict(file.partition).get(field.name)
    if value is None:
        return pa.nulls(rows, field.type)
    try:
        return take(parse(texts([value]), field.type), to_arrow(np.zeros(rows, np.int8)))
    except ValueError:
        raise EtlError(
            f'{file.path}: the folder value "{value}" of column "{field.name}" is not '
            f'{field.type}. Pass schema={{"{field.name}": pa.string()}}.'
        ) from None


def partition_column(file: FileSplit, field: pa.Field, table: pa.Table) -> pa.Array:
    """Return a partition column for a file's rows. If they hold it too, the folder must agree."""
    if field.name not in table.column_names:
        return _folder_value(file, field, table.num_rows)
    try:
        stored = conform(table.select([field.name]), pa.schema([field.with_nullable(True)]))[0]
    except EtlError as error:
        raise EtlError(f"{file.path}: {error}") from None
    if field.name not in (folders := dict(file.partition)):
        return stored
    text, distinct = folders[field.name], pc.unique(plain(stored.combine_chunks())).drop_null()
    if len(odd := _contradictions(distinct, text)):
        raise EtlError(
            f'{file.path}: column "{field.name}" holds "{odd[0]}", but its folder says '
            f'"{NULL_FOLDER if text is None else text}". Correct one of them. To read the '
            "files' own values, name the partition folders themselves as the inputs."
        )
    if not stored.null_count or text is None or text in _OTHER_NULLS or _is_coarser(distinct, text):
        return stored
    # The records that leave the column out rely on the folder for it.
    return _folder_value(file, field, len(stored))


def _contradictions(values: pa.Array, text: str | None) -> pa.Array:
    """Pick the values that do not belong in the folder named by `text`."""
    if not len(values) or (text and _is_coarser(values, text)):
        return values[:0]
    # Hive also sends the empty string to the folder of NULL.
    meant = parse_or_null(texts([text or ""]), values.type)
    return values.filter(pc.invert(pc.is_in(values, meant)))


def _is_coarser(values: pa.Array, text: str) -> bool:
    """Whether a folder such as day=2024-01-31 stands for a span that holds all these times."""
    if not len(values) or not is_moment(values.type):
        return False
    spelled = values.cast(pa.string())
    return len(text) < len(spelled[0].as_py()) and pc.all(pc.starts_with(spelled, text)).as_py()
