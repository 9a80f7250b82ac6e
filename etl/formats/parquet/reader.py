"""Read Parquet. A row group belongs to the split that holds its middle byte."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError, WrongGuessError
from etl.formats.parquet.file import ParquetFile
from etl.formats.parquet.geometry import geometries
from etl.formats.parquet.groups import group_middles
from etl.formats.parquet.names import align
from etl.formats.parquet.pruning import matching_groups
from etl.formats.reader import NO_COLUMNS, Files, Known, PlanTasks, Reader, Selection
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.values.batches import no_columns, row_bytes
from etl.values.schema import conform, require_columns, widen

_FOOTERS_PER_TASK = 200
_TASK_BYTES = 64 << 20  # once decoded
_ENOUGH_TASKS = 16
_LEAST_TO_CUT = 2 << 20


@dataclass(frozen=True)
class ParquetReader(Reader):
    """The reader behind `etl.read_parquet`.

    `stored` is the files' schema, before the `given` types replace theirs. `spellings` are the
    names from the caller and the folders, whose case wins over the files'.
    """

    name = "parquet"
    skips_data = True

    stored: pa.Schema = NO_COLUMNS
    given: pa.Schema = NO_COLUMNS
    spellings: tuple[str, ...] = ()

    def codec(self, split: FileSplit) -> None:
        """Parquet compresses its own pages, whatever the file is called."""

    def inspect(self, files: Files, known: Known) -> Self:
        spellings = (*known.in_folders, *self.request.columns, *known.types.names)
        found = replace(self, schema=known.types, given=known.types, spellings=spellings)
        if known.complete:
            return found
        found = found._with_stored(known.earlier.schema)
        named = set(spellings).difference(known.in_folders)
        total = sum(file.size for file in files)
        for file in files:
            if found.stored and named <= set(found.stored.names):
                return replace(found, guess=Guess.COLUMNS | Guess.TYPES)
            if file.size:
                with found._parquet(file) as parquet:
                    found = found._with_stored(found._join(found.stored, parquet.fields))
                    found = replace(found, largest_split=_largest_split(parquet, file.size, total))
        if found.stored:
            require_columns(known.types.names, found.stored.names)
        return found

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        found, size = replace(self, guess=Guess.NOTHING), _FOOTERS_PER_TASK
        tasks = [files[at : at + size] for at in range(0, len(files), size)]
        for stored in parallel_map(found._join_footers, tasks):
            found = found._with_stored(found._join(found.stored, list(stored)))
        return found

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

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        if not split.size:
            with self.open(split):  # On HDFS, a file that is still being written looks empty.
                return
        schema, known, own = selection.schema, self._known(self.schema), set(self.schema.names)
        in_folders = {name for name, _ in split.partition}
        with self._parquet(split) as parquet:
            if self.guess:
                self._require_guess_holds(split, parquet)
            if not schema and split.whole:
                yield no_columns(sum(parquet.group_rows()))
                return
            middles = enumerate(group_middles(parquet.metadata))
            groups = [group for group, at in middles if split.start <= at < split.end]
            if selection.filter is not None:
                groups = matching_groups(parquet, known, groups, schema, selection.filter)
            for table in parquet.read(groups, known, schema):
                # What the file lacks is NULL, unless a folder has it.
                names = {*table.column_names, *(own - in_folders)}
                wanted = pa.schema(field for field in schema if field.name in names)
                yield conform(table, wanted) if wanted else table
            counter(BYTES_READ, parquet.bytes_read)

    @contextmanager
    def _parquet(self, split: FileSplit) -> Iterator[ParquetFile]:
        guessed = set(self.schema.names).difference(self.given.names) if self.guess else ()
        with self.open(split) as stream:
            try:
                yield ParquetFile(stream, guessed)
            except (pa.ArrowException, OSError) as error:
                raise EtlError(
                    f"{split.path} is not Parquet, or is cut off or damaged: {error}"
                ) from None
            except EtlError as error:
                if split.path in str(error):
                    raise
                raise type(error)(f"{split.path}: {error}") from None

    def _join_footers(self, files: Files) -> pa.Schema:
        stored = self.stored
        for file in files:
            if file.size:
                with self._parquet(file) as parquet:
                    stored = self._join(stored, parquet.fields)
        return stored

    def _require_guess_holds(self, split: FileSplit, parquet: ParquetFile) -> None:
        guess, fields = self.stored, parquet.fields
        if pa.schema(fields).equals(guess, check_metadata=True):
            return
        joined = self._join(guess, fields)
        # Schemas are compared without their metadata, which is what marks geometry.
        if joined != guess or list(geometries(joined)) != list(geometries(guess)):
            raise WrongGuessError(
                f"{split.path} has other columns than the first file. Pass schema=."
            )

    def _known(self, schema: pa.Schema) -> list[pa.Field]:
        """List the fields that a file's are matched with."""
        return [*(pa.field(name, pa.null()) for name in self.spellings), *schema]

    def _join(self, stored: pa.Schema, fields: list[pa.Field]) -> pa.Schema:
        """Widen a stored schema by a file's. Columns of a given type may differ between files."""
        given = set(self.given.names)
        fields = [
            pa.field(each.name, pa.null(), each.nullable) if each.name in given else each
            for each in align(fields, self._known(stored))
        ]
        try:
            return widen(pa.schema(align(stored, fields)), pa.schema(fields))
        except EtlError as error:
            raise EtlError(f"{error} Name one type for it in schema=.") from None

    def _with_stored(self, stored: pa.Schema) -> Self:
        fields = {each.name: each for each in (*stored, *self.given)}
        return replace(self, schema=pa.schema(fields.values()), stored=stored)


def _largest_split(parquet: ParquetFile, size: int, total: int) -> int | None:
    """Cut an input that is small only as stored into enough tasks to keep the cores busy.

    One file, of `size` bytes, tells what the `total` decodes to.
    """
    if size < _LEAST_TO_CUT:  # It may be mostly footer.
        return None
    metadata = parquet.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    encoded = sum(group.total_byte_size for group in groups)
    decoded = max(metadata.num_rows * row_bytes(parquet.fields), encoded, 1)
    return int(max(size * _TASK_BYTES // decoded, total // _ENOUGH_TASKS, 1))
