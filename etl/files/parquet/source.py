"""The Parquet source. A row group belongs to the split that holds its middle byte."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import BinaryIO, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.errors import EtlError
from etl.files.parquet.groups import group_middles, open_parquet, read_group
from etl.files.parquet.pruning import matching_files, matching_groups
from etl.files.source import FileSource, Known, Layout
from etl.files.splits import FileSplit
from etl.schema import conform, require_columns, widen
from etl.source import ParallelMap

_FOOTERS_PER_TASK = 200


@dataclass(frozen=True)
class ParquetLayout(Layout):
    """`stored` is the files' schema, before the `given` types replace theirs."""

    stored: pa.Schema = None
    given: pa.Schema = None


class ParquetSource(FileSource[ParquetLayout]):
    """The source behind `etl.read_parquet`."""

    name = "parquet"
    reads_every_byte = False
    _filter: pc.Expression | None = None

    def codec(self, split: FileSplit) -> None:
        """Parquet compresses its own pages, whatever the file is called."""

    def push_down(self, columns: Sequence[str] | None, predicate: pc.Expression | None) -> Self:
        narrowed = super().push_down(columns, predicate)
        narrowed._filter = predicate
        return narrowed

    def inspect(self, files: Sequence[FileSplit], known: Known) -> ParquetLayout:
        if known.complete:
            return ParquetLayout(known.types)
        in_folders = {name for file in files for name, _ in file.partition}
        named = {*self._columns, *known.types.names} - in_folders
        stored = pa.schema([])
        for file in files:
            if stored and named <= set(stored.names):
                return _layout(stored, known.types, provisional=True)
            stored = self._widened(stored, [file], known.types)
        if stored:
            require_columns(known.types.names, stored.names)
        return _layout(stored, known.types, provisional=False)

    def inspect_all(self, parallel_map: ParallelMap) -> ParquetLayout:
        files = self.files()
        tasks = [
            files[at : at + _FOOTERS_PER_TASK] for at in range(0, len(files), _FOOTERS_PER_TASK)
        ]
        stored = reduce(widen, parallel_map(self._stored_schema, tasks))
        return _layout(stored, self.layout.given, provisional=False)

    def worth_reading(self, files: list[FileSplit]) -> list[FileSplit]:
        own = self.layout.schema.names
        keys = [field for field in self.schema if field.name not in own]
        if self._filter is None or not keys:
            return files
        return matching_files(files, keys, self.schema, self._filter)

    def cut(self, file: FileSplit, split_size: int) -> list[tuple[int, int]]:
        """Join each split that holds no row group to the one before it."""
        ranges = super().cut(file, split_size)
        if not ranges[1:]:
            return ranges
        with self._parquet(file) as (_, parquet):
            owners = {
                min(at // split_size, len(ranges) - 1) for at in group_middles(parquet.metadata)
            }
        starts = [0, *(ranges[index][0] for index in sorted(owners)[1:])]
        return [(a, b - a) for a, b in zip(starts, [*starts[1:], file.size], strict=True)]

    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        if not split.size:
            return
        wanted = self.wanted
        with self._parquet(split) as (stream, parquet):
            if self.provisional:
                self._require_guess_holds(split, parquet)
            middles = enumerate(group_middles(parquet.metadata))
            groups = [group for group, at in middles if split.start <= at < split.end]
            if self._filter is not None:
                groups = matching_groups(parquet, groups, self.schema, self._filter)
            for group in groups:
                for table in read_group(stream, parquet, group, wanted):
                    yield conform(table, wanted) if wanted else table

    @contextmanager
    def _parquet(self, split: FileSplit) -> Iterator[tuple[BinaryIO, pq.ParquetFile]]:
        with self.open(split) as stream:
            try:
                yield stream, open_parquet(stream, "us")
            except (pa.ArrowException, OSError) as error:
                raise EtlError(
                    f"{split.path} is not Parquet, or is cut off or damaged: {error}"
                ) from None
            except EtlError as error:
                if split.path in str(error):
                    raise
                raise type(error)(f"{split.path}: {error}") from None

    def _stored_schema(self, files: Sequence[FileSplit]) -> pa.Schema:
        return self._widened(self.layout.stored, files, self.layout.given)

    def _widened(
        self, schema: pa.Schema, files: Sequence[FileSplit], given: pa.Schema
    ) -> pa.Schema:
        for file in files:
            if file.size:
                with self._parquet(file) as (_, parquet):
                    schema = _join(schema, parquet, given)
        return schema

    def _require_guess_holds(self, split: FileSplit, parquet: pq.ParquetFile) -> None:
        if _join(self.layout.stored, parquet, self.layout.given) != self.layout.stored:
            raise EtlError(f"{split.path} has other columns than the first file. Pass schema=.")


def _join(schema: pa.Schema, parquet: pq.ParquetFile, given: pa.Schema) -> pa.Schema:
    """Widen a schema by a file's. Columns of a given type need not agree between files."""
    stored = parquet.schema_arrow
    if len(set(stored.names)) < len(stored):
        raise EtlError("two columns have the same name. Write it again with distinct names.")
    named = set(given.names)
    fields = (field.with_type(pa.null()) if field.name in named else field for field in stored)
    try:
        return widen(schema, pa.schema(fields))
    except EtlError as error:
        raise EtlError(f"{error} Name one type for it in schema=.") from None


def _layout(stored: pa.Schema, given: pa.Schema, provisional: bool) -> ParquetLayout:
    fields = {field.name: field for field in (*stored, *given)}
    return ParquetLayout(pa.schema(fields.values()), provisional, (), stored, given)
