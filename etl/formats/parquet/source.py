"""The Parquet source. A row group belongs to the split that holds its middle byte."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError, WrongGuessError
from etl.formats.parquet.file import ParquetFile
from etl.formats.parquet.geometry import geometries
from etl.formats.parquet.groups import group_middles
from etl.formats.parquet.names import align
from etl.formats.parquet.pruning import matching_files, matching_groups
from etl.formats.splits import FileSplit
from etl.source import ParallelMap
from etl.sources.files.source import FileSource, Known, Layout
from etl.values.schema import conform, require_columns, widen

_FOOTERS_PER_TASK = 200


@dataclass(frozen=True)
class ParquetLayout(Layout):
    """`stored` is the files' schema, before the `given` types replace theirs.

    `spellings` are the names from the caller and the folders, whose case wins over the files'.
    """

    stored: pa.Schema = None
    given: pa.Schema = None
    spellings: tuple[str, ...] = ()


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
        in_folders = dict.fromkeys(name for file in files for name, _ in file.partition)
        spellings = (*in_folders, *self._columns, *known.types.names)
        layout = ParquetLayout(known.types, False, (), pa.schema([]), known.types, spellings)
        if known.complete:
            return layout
        named = set(spellings) - in_folders.keys()
        for file in files:
            if layout.stored and named <= set(layout.stored.names):
                return replace(layout, provisional=True)
            layout = _with_stored(layout, self._widened(layout, [file]))
        if layout.stored:
            require_columns(known.types.names, layout.stored.names)
        return layout

    def inspect_all(self, parallel_map: ParallelMap) -> ParquetLayout:
        files, layout = self.files(), replace(self.layout, provisional=False)
        tasks = [
            files[at : at + _FOOTERS_PER_TASK] for at in range(0, len(files), _FOOTERS_PER_TASK)
        ]
        for stored in parallel_map(partial(self._widened, layout), tasks):
            layout = _with_stored(layout, _join(layout, list(stored)))
        return layout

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
        with self._parquet(file) as parquet:
            owners = {
                min(at // split_size, len(ranges) - 1) for at in group_middles(parquet.metadata)
            }
        starts = [0, *(ranges[index][0] for index in sorted(owners)[1:])]
        return [(a, b - a) for a, b in zip(starts, [*starts[1:], file.size], strict=True)]

    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        if not split.size:
            with self.open(split):  # On HDFS, a file that is still being written looks empty.
                return
        layout, schema = self.layout, self.schema
        known, own = _known(layout.schema, layout.spellings), set(layout.schema.names)
        in_folders = {name for name, _ in split.partition}
        with self._parquet(split) as parquet:
            if self.provisional:
                self._require_guess_holds(split, parquet)
            middles = enumerate(group_middles(parquet.metadata))
            groups = [group for group, at in middles if split.start <= at < split.end]
            if self._filter is not None:
                groups = matching_groups(parquet, known, groups, schema, self._filter)
            for table in parquet.read(groups, known, schema):
                # What the file lacks is NULL, unless a folder has it.
                names = {*table.column_names, *(own - in_folders)}
                wanted = pa.schema(field for field in schema if field.name in names)
                yield conform(table, wanted) if wanted else table
            counter(BYTES_READ, parquet.bytes_read)

    @contextmanager
    def _parquet(self, split: FileSplit) -> Iterator[ParquetFile]:
        with self.open(split) as stream:
            try:
                yield ParquetFile(stream)
            except (pa.ArrowException, OSError) as error:
                raise EtlError(
                    f"{split.path} is not Parquet, or is cut off or damaged: {error}"
                ) from None
            except EtlError as error:
                if split.path in str(error):
                    raise
                raise type(error)(f"{split.path}: {error}") from None

    def _widened(self, layout: ParquetLayout, files: Sequence[FileSplit]) -> pa.Schema:
        for file in files:
            if file.size:
                with self._parquet(file) as parquet:
                    layout = replace(layout, stored=_join(layout, parquet.fields))
        return layout.stored

    def _require_guess_holds(self, split: FileSplit, parquet: ParquetFile) -> None:
        guess, fields = self.layout.stored, parquet.fields
        if pa.schema(fields).equals(guess, check_metadata=True):
            return
        joined = _join(self.layout, fields)
        # Schemas are compared without their metadata, which is what marks geometry.
        if joined != guess or list(geometries(joined)) != list(geometries(guess)):
            raise WrongGuessError(
                f"{split.path} has other columns than the first file. Pass schema=."
            )


def _known(schema: pa.Schema, spellings: Sequence[str]) -> list[pa.Field]:
    """List the fields that a file's are matched with."""
    return [*(pa.field(name, pa.null()) for name in spellings), *schema]


def _join(layout: ParquetLayout, fields: list[pa.Field]) -> pa.Schema:
    """Widen the stored schema by a file's. Columns of a given type need not agree between files."""
    given = set(layout.given.names)
    fields = [
        pa.field(field.name, pa.null(), field.nullable) if field.name in given else field
        for field in align(fields, _known(layout.stored, layout.spellings))
    ]
    try:
        return widen(pa.schema(align(layout.stored, fields)), pa.schema(fields))
    except EtlError as error:
        raise EtlError(f"{error} Name one type for it in schema=.") from None


def _with_stored(layout: ParquetLayout, stored: pa.Schema) -> ParquetLayout:
    fields = {field.name: field for field in (*stored, *layout.given)}
    return replace(layout, schema=pa.schema(fields.values()), stored=stored)
