"""Read an output's own parts back, each whole and always in the same order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.formats.base import Format, ReadBack
from etl.formats.options import FileArguments
from etl.formats.splits import FileSplit
from etl.sinks.files.base import Base
from etl.sinks.files.target import Target
from etl.source import Guess, ParallelMap
from etl.sources.files.source import FileSource
from etl.storage.manifest import FileEntry
from etl.values.schema import conform

_UNSPLIT = 1 << 60  # bytes


def require_readable(format: Format, what: str) -> None:
    """Raise if files of a format cannot be read back, as `what` needs."""
    if option := format.unreadable_option():
        raise UsageError(
            f"{what} reads its output back, and cannot with this {option}. "
            "Use ASCII separators and end lines with LF, or write Parquet."
        )


@dataclass(frozen=True, eq=False)
class ListedPart:
    """A part that has rows, as its output lists it and as one split."""

    entry: FileEntry
    split: FileSplit

    @property
    def rows(self) -> int | None:
        return self.entry.rows

    @property
    def length(self) -> int:
        return self.entry.bytes

    def __str__(self) -> str:
        return self.split.path


@dataclass(frozen=True, eq=False)
class StoredPart(ListedPart):
    """A part in a folder. `schema` is the output's, and `in_folders` its partition columns."""

    files: FileSource
    how: ReadBack
    schema: pa.Schema
    in_folders: tuple[str, ...]

    def read(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows, or those of the named columns that the output has."""
        schema = pa.schema(each for each in self.schema if names is None or each.name in names)
        rows = 0
        for table in self.files.push_down(names and schema.names, None).read(self.split):
            rows += table.num_rows
            try:
                restored = self._restored(table, schema)
            except EtlError as error:
                raise EtlError(f"Cannot read {self} back. {error}") from None
            yield restored
        if self.rows not in (None, rows):
            raise EtlError(
                f"{self.rows:,} rows were written to {self}, but {rows:,} read back. Nothing was "
                "changed. Check the output with `etl verify`."
            )

    def _restored(self, table: pa.Table, schema: pa.Schema) -> pa.Table:
        if (restore := self.how.restore) is None:
            return conform(table, schema)
        columns = [
            table[f.name] if f.name in self.in_folders else restore(f, table[f.name])
            for f in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)


def parts_in(
    folder: str,
    storage_options: Mapping[str, Any] | None,
    parallel_map: ParallelMap,
    target: Target,
    base: Base,
    schema: pa.Schema,
) -> list[StoredPart]:
    """Find the parts that have rows in an output's folder."""
    names = [name for name in schema.names if name not in target.partition_by]
    how = target.format.read_back(schema, names)
    arguments = FileArguments(
        storage_options=storage_options, max_record_size="1GiB", split_size=_UNSPLIT
    )
    with FileSource(how.make_reader, folder, arguments, schema=how.schema).session() as files:
        if files.guess & ~Guess.RECORDS:
            files = files.settle(parallel_map)
        depth = len(target.partition_by) + 1
        splits = {"/".join(split.key.split("/")[-depth:]): split for split in files.plan()}
    parts = []
    for entry in base.files:
        if entry.has_rows:
            if (split := splits.get(entry.path)) is None or split.size != entry.bytes:
                raise EtlError(
                    f"Will not rewrite {base.url}: {entry.path} is missing or has changed since "
                    "its last job. Nothing was changed. Check the output with `etl verify`."
                )
            parts.append(StoredPart(entry, split, files, how, schema, target.partition_by))
    return parts
