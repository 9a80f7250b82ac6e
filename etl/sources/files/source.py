"""What every file format shares: listing, planning, column choice and Hive partitions."""

import copy
import dataclasses
import hashlib
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError, UsageError
from etl.formats.compression import codec_of
from etl.formats.options import FileArguments, FileOptions, Paths
from etl.formats.splits import FileSplit, hosts_at, pack_small, split_ranges
from etl.formats.stream import open_file
from etl.plan import Plan
from etl.source import Guess, GuessingSource, ParallelMap
from etl.sources.files.listing import InputFile, list_files
from etl.sources.files.partitions import (
    Partition,
    parse_partitions,
    partition_column,
    partition_schema,
    stored_partition_column,
)
from etl.sources.files.written import Written, find_written
from etl.storage import resolve
from etl.storage.base import Block, Store
from etl.values.schema import SchemaLike, as_schema, require_columns

_MOST_LOOKUPS = 1000
_WORTH_A_LOOKUP = 1 << 20


@dataclass(frozen=True)
class Layout:
    """What a format found out about its files. It travels with every task, so it stays small."""

    schema: pa.Schema
    provisional: bool = False
    notes: tuple[str, ...] = ()
    largest_split: int | None = dataclasses.field(default=None, kw_only=True)
    """A smaller default for the split size, where a block would decode to far too much."""


@dataclass(frozen=True)
class Known:
    """What need not be inferred.

    `types` joins `schema=` with the manifest's schema, less the partition columns. If `complete`,
    these are all the columns. `written` is set if the files are one of this package's outputs.
    """

    types: pa.Schema
    complete: bool
    written: Written | None


L = TypeVar("L", bound=Layout)


@dataclass(frozen=True)
class _Survey(Generic[L]):
    """The columns of one state of the input, which `fingerprint` names."""

    fingerprint: str
    layout: L
    partitions: pa.Schema
    order: tuple[str, ...]


class FileSource(GuessingSource[FileSplit], Generic[L]):
    """Files of one format. A format defines `name`, `inspect` and `read_split`."""

    reads_every_byte = True
    """False for a format that passes over parts of a split, and so counts BYTES_READ itself."""

    def __init__(
        self,
        paths: Paths,
        arguments: FileArguments,
        columns: Sequence[str] | None = None,
        schema: SchemaLike | None = None,
    ) -> None:
        self.options = FileOptions.of(arguments)
        names = (
            list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
        )
        if not names or not all(isinstance(n, str | os.PathLike) and os.fspath(n) for n in names):
            raise UsageError("Name at least one file, folder or glob to read, as text or a Path.")
        self._inputs = [resolve(os.fspath(n), arguments.get("storage_options")) for n in names]
        self._stores = tuple(dict.fromkeys(store for store, _ in self._inputs))
        store, path = self._inputs[0]
        self._label = store.url(path) + (f" and {len(names) - 1} more" if names[1:] else "")
        self._columns = [columns] if isinstance(columns, str) else list(columns or ())
        if columns is not None and not 0 < len(self._columns) == len(set(self._columns)):
            raise UsageError("columns= must name at least one column, and each only once.")
        self._given = as_schema({} if schema is None else schema)
        self._given_all = isinstance(schema, pa.Schema)
        self._needed: Sequence[str] | None = None
        self._listing: list[InputFile] | None = None
        self._survey: _Survey[L] | None = None
        self._first_file: tuple[Store, str] | None = None

    # What a format defines.

    @abstractmethod
    def inspect(self, files: Sequence[FileSplit], known: Known) -> L:
        """Find the files' own columns, from a sample if need be. There may be no files."""

    @abstractmethod
    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        """Yield a split's rows, with at least the columns in `wanted`, in any order.

        One that the split's folders hold may be left out, or be NULL, where the file lacks it.
        """

    def inspect_all(self, parallel_map: ParallelMap) -> L:
        """Replace a provisional layout by looking at the whole input."""
        return self.layout

    def splittable(self, file: FileSplit) -> bool:
        """Whether a file can be read from the middle."""
        return self.codec(file) is None

    def cut(self, file: FileSplit, split_size: int) -> list[tuple[int, int]]:
        """Return the start and length of each of a file's splits."""
        return split_ranges(file.size, split_size) if self.splittable(file) else [(0, file.size)]

    def worth_reading(self, files: list[FileSplit]) -> list[FileSplit]:
        """Leave out files in which no row passes the filter that was pushed down."""
        return files

    def format_options(self) -> Any:
        """Return the format's own options that affect rows, as JSON values."""
        return None

    # What a format uses.

    @property
    def layout(self) -> L:
        """What `inspect` or `inspect_all` returned."""
        return self._surveyed().layout

    @property
    def wanted(self) -> pa.Schema:
        """The columns of `layout` that the job needs. There may be none."""
        names = set(self.schema.names)
        return pa.schema(field for field in self.layout.schema if field.name in names)

    def files(self) -> list[FileSplit]:
        """List each file as one split, without hosts. Workers cannot call this."""
        listing = self._list()
        return list(map(self._whole, listing, parse_partitions(listing)))

    def codec(self, split: FileSplit) -> str | None:
        """Name the codec of a split's file, if it is compressed."""
        return codec_of(split.path, self.options.compression)

    def open(self, split: FileSplit) -> AbstractContextManager[BinaryIO]:
        """Open a split's file at byte 0, decompressed. Leaving checks that it is unchanged."""
        return open_file(self._stores[split.store], split, self.codec(split))

    # The Source protocol.

    @property
    def schema(self) -> pa.Schema:
        survey = self._surveyed()
        fields = {field.name: field for field in (*survey.partitions, *survey.layout.schema)}
        for field in survey.partitions:
            # The files may have the column too, but have no say if it is typed or all NULL there.
            if field.name in self._given.names or pa.types.is_null(fields[field.name].type):
                fields[field.name] = field
        return pa.schema(fields[name] for name in self._needed or survey.order if name in fields)

    @property
    def provisional(self) -> bool:
        return self.layout.provisional

    @property
    def guess(self) -> Guess:
        return Guess.COLUMNS | Guess.TYPES if self.provisional else Guess.NOTHING

    def describe(self) -> str:
        return f"{self.name} {self._label}"

    def identity(self) -> Any:
        given = [f"{field.name}: {field.type}" for field in self._given]
        shared = [self._columns, given, self._given_all, dataclasses.asdict(self.options)]
        return [self.describe(), *shared, self.format_options()]

    def refreshed(self) -> Self:
        if self._survey:
            self._pinned()  # This surveys the files again, if they have changed.
        return self

    @contextmanager
    def session(self) -> Iterator[Self]:
        yield self._pinned()

    def settle(self, parallel_map: ParallelMap) -> Self:
        pinned = self._pinned()
        pinned._settle(parallel_map)
        pinned._listing = self._listing
        return pinned

    def push_down(self, columns: Sequence[str] | None, predicate: pc.Expression | None) -> Self:
        narrowed = copy.copy(self)
        narrowed._needed = columns or self._needed
        return narrowed

    def inputs(self) -> Sequence[tuple[str, str]]:
        return [file.store.identify(file.status.path) for file in self._list()]

    def probe(self) -> None:
        if self._first_file:
            store, path = self._first_file
            if store.stat(path) is None:
                raise EtlError(
                    f"it cannot see {store.url(path)}, which the client sees. On a cluster, read "
                    "from hdfs:// or from a filesystem that every worker mounts at the same path."
                )

    def plan(self) -> Plan[FileSplit]:
        pinned = self._pinned()
        listed = dict(zip(everything := pinned.files(), pinned._list(), strict=True))
        files = pinned.worth_reading(everything)
        blocks, notes = _locate([listed[file] for file in files])
        splits, unsplit = [], 0
        for file, places in zip(files, blocks, strict=True):
            block_size = listed[file].status.block_size
            size = self.options.split_size(
                min(block_size, pinned.layout.largest_split or block_size)
            )
            unsplit += file.size > size and not pinned.splittable(file)
            splits += [
                dataclasses.replace(file, start=at, length=length, hosts=hosts_at(places, at))
                for at, length in pinned.cut(file, size)
            ]
        if unsplit:
            notes.append(f"{unsplit} large file(s) can only be read from the start, as one split.")
        if len(files) < len(everything):
            notes.append(f"The filter rules out {len(everything) - len(files)} file(s).")
        return Plan(tuple(splits), (*pinned.layout.notes, *notes))

    def pack(self, splits: Sequence[FileSplit]) -> Sequence[Sequence[FileSplit]]:
        return pack_small(splits, self.options.max_split_size or self.layout.largest_split)

    def read(self, split: FileSplit) -> Iterator[pa.Table]:
        schema, keys = self.schema, set(self._surveyed().partitions.names)
        for table in self.read_split(split):
            columns = [
                self._key_column(split, field, table) if field.name in keys else table[field.name]
                for field in schema
            ]
            yield pa.Table.from_arrays(columns, schema=schema) if columns else table.select([])
        if self.reads_every_byte:
            counter(BYTES_READ, split.length)

    def _key_column(self, split: FileSplit, field: pa.Field, table: pa.Table) -> pa.Array:
        if field.name in table.column_names:
            return stored_partition_column(split.path, split.partition, field, table)
        return partition_column(split.path, split.partition, field, table.num_rows)

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        if self._listing is None:
            return vars(self)
        # Tasks get their files from their splits, and there may be very many.
        return {**vars(self), "_survey": self._surveyed(), "_listing": None, "_inputs": []}

    def _list(self) -> list[InputFile]:
        if self._listing is not None:
            return self._listing
        assert self._inputs, "a task's copy of the source cannot list files"
        return list_files(self._inputs, self.options.recursive)

    def _whole(self, file: InputFile, partition: Partition) -> FileSplit:
        status = file.status
        return FileSplit(
            path=file.store.url(status.path),
            start=0,
            length=status.size,
            hosts=(),
            size=status.size,
            version=status.version,
            store=self._stores.index(file.store),
            key=status.path,
            partition=partition,
        )

    def _pinned(self) -> Self:
        """Return a copy that keeps to the files as they are now."""
        pinned = copy.copy(self)
        if self._listing is None:
            pinned._listing = listing = self._list()
            pinned._first_file = next(((f.store, f.status.path) for f in listing), None)
            state = repr([(f.status.path, f.status.size, f.status.version) for f in listing])
            fingerprint = hashlib.sha256(state.encode()).hexdigest()
            if self._survey is None or self._survey.fingerprint != fingerprint:
                pinned._survey = pinned._take_survey(fingerprint)
                if self._survey and not self.provisional:
                    # The caller was told that nothing is a guess, and the files changed since.
                    pinned._settle(lambda function, items: list(map(function, items)))
                self._survey = pinned._survey
        return pinned

    def _settle(self, parallel_map: ParallelMap) -> None:
        if self.provisional:
            layout, survey = self.inspect_all(parallel_map), self._surveyed()
            order = self._order(layout, survey.partitions, None)
            self._survey = dataclasses.replace(survey, layout=layout, order=order)

    def _surveyed(self) -> _Survey[L]:
        survey = self._survey or self._pinned()._survey
        assert survey is not None
        return survey

    def _take_survey(self, fingerprint: str) -> _Survey[L]:
        files = self.files()
        written = find_written(self._list(), self._inputs, self.name)
        fields = {field.name: field for field in self._given}
        if written and not self._given_all:
            require_columns(fields, written.schema.names)
            fields = {field.name: field for field in written.schema} | fields
        partitions = partition_schema((f.partition for f in files), pa.schema(fields.values()))
        outside = {*partitions.names, *(written.partition_by if written and files else ())}
        types = pa.schema(field for name, field in fields.items() if name not in outside)
        complete = self._given_all or written is not None
        layout = self.inspect(files, Known(types, complete, written))
        if not layout.schema and not layout.provisional:
            # An input without records has whichever columns are asked for.
            asked = [name for name in self._columns if name not in partitions.names]
            layout = dataclasses.replace(layout, schema=pa.schema((n, pa.null()) for n in asked))
        order = self._order(layout, partitions, list(fields) if complete else None)
        return _Survey(fingerprint, layout, partitions, order)

    def _order(self, layout: L, partitions: pa.Schema, first: list[str] | None) -> tuple[str, ...]:
        names = dict.fromkeys([*layout.schema.names, *partitions.names])
        if self._columns:
            require_columns(self._columns, names)
            return tuple(self._columns)
        if first and set(first) >= set(names):
            return tuple(name for name in first if name in names)
        return tuple(names)


def _locate(files: Sequence[InputFile]) -> tuple[list[list[Block]], list[str]]:
    """Ask where each file's blocks are, and say why if that stays unknown."""
    stores = dict.fromkeys(file.store for file in files)
    located = {store for store in stores if type(store).blocks is not Store.blocks}
    least = _WORTH_A_LOOKUP if len(files) > _MOST_LOOKUPS else 1
    asked = [f for f in files if f.store in located and f.status.size >= least]
    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(asked, pool.map(lambda f: f.store.blocks(f.status), asked), strict=True))
    notes = list(dict.fromkeys(note for store in stores if (note := store.locality_note)))
    if located and least > 1 and len(asked) < len(files):
        notes.append(f"With over {_MOST_LOOKUPS} files, those under 1 MiB get no hosts.")
    return [found.get(file, []) for file in files], notes
