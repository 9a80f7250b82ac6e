"""Files of any format as a source: listing, planning, column choice and Hive partitions."""

import copy
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError, UsageError, WrongGuessError
from etl.formats import bzip2
from etl.formats.options import FileArguments, FileOptions, Paths
from etl.formats.reader import NO_COLUMNS, Earlier, Known, MakeReader, Reader, Request, Selection
from etl.formats.splits import FileSplit, Partition, hosts_at, pack_small
from etl.formats.stream import damaged
from etl.plan import Plan
from etl.source import Guess, GuessingSource, ParallelMap
from etl.sources.files.listing import NAME_FILES, InputFile, list_files, resolve_all, stores_of
from etl.sources.files.offsets import look_at, read_split
from etl.sources.files.partitions import (
    matching_files,
    matching_paths,
    parse_partitions,
    partition_column,
    partition_schema,
)
from etl.sources.files.written import find_manifest
from etl.storage.base import Block, Store
from etl.values.expression_tree import columns_in
from etl.values.schema import SchemaLike, as_schema, require_columns, require_each_once
from etl.values.strings import literal

_MOST_LOOKUPS = 1000
_WORTH_A_LOOKUP = 1 << 20
_BZIP2_UNSPLIT = (
    "A split of bzip2 cannot know what comes before it, which CSV's quotes, with_offset=True and "
    'on_error="skip" depend on.'
)


@dataclass(frozen=True)
class _Inspection:
    """The columns of one state of the input, which `fingerprint` names."""

    fingerprint: str
    reader: Reader
    partitions: pa.Schema
    order: tuple[str, ...]


class FileSource(GuessingSource[FileSplit]):
    """The files that `paths` name, read by the reader of their format."""

    # What an incremental load knows of the files that it no longer reads.
    _earlier = Earlier()
    _earlier_partitions = NO_COLUMNS

    def __init__(
        self,
        make_reader: MakeReader,
        paths: Paths,
        arguments: FileArguments,
        columns: Sequence[str] | None = None,
        schema: SchemaLike | None = None,
    ) -> None:
        options = FileOptions.of(arguments)
        self._inputs = inputs = resolve_all(paths, arguments.get("storage_options"))
        if not inputs:
            raise UsageError(NAME_FILES)
        stores = stores_of(inputs)
        store, path = self._inputs[0]
        self._label = store.url(path) + (f" and {len(inputs) - 1} more" if inputs[1:] else "")
        chosen = [columns] if isinstance(columns, str) else list(columns or ())
        if columns is not None:
            require_each_once(chosen)
        self._columns, self._path_column = chosen, _path_column(arguments.get("with_path", False))
        own = [name for name in chosen if name != self._path_column]
        self._request = Request(stores, options, own, as_schema({} if schema is None else schema))
        self._given_all = isinstance(schema, pa.Schema)
        self._reader = make_reader(self._request)
        self._needed: Sequence[str] | None = None
        self._counts = False
        self._filter: pc.Expression | None = None
        self._listing: list[InputFile] | None = None
        self._inspection: _Inspection | None = None
        self._first_file: tuple[Store, str] | None = None

    @property
    def name(self) -> str:
        return self._reader.name

    @property
    def schema(self) -> pa.Schema:
        found = self._inspected()
        fields = {field.name: field for field in (*found.partitions, *found.reader.schema)}
        for field in found.partitions:
            # If the files hold the column too, their type wins unless one is given or it is null.
            if field.name in self._request.given.names or pa.types.is_null(fields[field.name].type):
                fields[field.name] = field
        if self._path_column:
            fields[self._path_column] = pa.field(self._path_column, pa.string(), nullable=False)
        names = found.order if self._needed is None else self._needed
        return pa.schema(fields[name] for name in names if name in fields)

    @property
    def guess(self) -> Guess:
        guess = self._inspected().reader.guess
        return guess & ~Guess.COLUMNS if self._columns else guess

    def describe(self) -> str:
        return f"{self.name} {self._label}"

    def identity(self) -> Any:
        request = self._request
        given = [f"{field.name}: {field.type}" for field in request.given]
        shared = [self._columns, self._path_column, given, self._given_all, asdict(request.options)]
        return [self.describe(), *shared, *self._inspected().reader.identity()]

    def refreshed(self) -> Self:
        if self._listing is not None:  # It is a job's own copy.
            unpinned = copy.copy(self)
            unpinned._listing = None
            return unpinned
        if self._inspection:
            self._pinned()  # This inspects the files again, if they have changed.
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
        narrowed._filter = predicate if self._skips_files else None
        return narrowed

    def counting(self, columns: Sequence[str]) -> Self | None:
        reader = self._inspected().reader
        if not reader.skips_data or set(columns).intersection(reader.schema.names):
            return None
        counting = copy.copy(self)
        counting._needed, counting._counts = columns, True
        return counting

    def describe_filter(self, predicate: pc.Expression) -> str | None:
        return f"skips files and row groups by {predicate}" if self._skips_files else None

    @property
    def _skips_files(self) -> bool:
        """Whether a filter may rule out files. Their rows would else decide the types too."""
        return self._reader.skips_data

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
        reader, files = pinned._inspected().reader, pinned._files()
        listed = dict(zip(everything := files, pinned._list(), strict=True))
        if self._filter is not None:
            files = matching_files(files, pinned.schema, reader.schema.names, self._filter)
        if self._filter is not None and self._path_column and self._filters_by_path:
            files = matching_paths(files, pinned.schema, self._path_column, self._filter)
        blocks, notes = locate_blocks([listed[file] for file in files])
        splits, unsplit = [], []
        for file, places in zip(files, blocks, strict=True):
            block = listed[file].status.block_size
            size = self._request.options.split_size(min(block, reader.largest_split or block))
            if self._counts:  # Each split would read the same footer.
                size = max(file.size, 1)
            is_packed = file.size > size and not listed[file].store.splittable(file.key)
            if is_packed or (file.size > size and not reader.splittable(file)):
                unsplit.append(reader.codec(file))
            splits += [
                replace(file, start=at, length=length, hosts=hosts_at(places, at))
                for at, length in ([(0, file.size)] if is_packed else reader.cut(file, size))
            ]
        if unsplit:
            count = len(unsplit)
            notes.append(f"{count} large file(s) can only be read from the start, as one split.")
        if "bzip2" in unsplit:
            notes.append(_BZIP2_UNSPLIT)
        if len(files) < len(everything):
            notes.append(f"The filter rules out {len(everything) - len(files)} file(s).")
        return Plan(tuple(splits), (*reader.notes, *notes))

    def pack(self, splits: Sequence[FileSplit]) -> Sequence[Sequence[FileSplit]]:
        largest = self._request.options.max_split_size or self._inspected().reader.largest_split
        return pack_small(splits, largest)

    def spreads(self, split: FileSplit) -> bool:
        reader = self._inspected().reader
        is_packed = not self._request.stores[split.store].splittable(split.key)
        return is_packed or reader.codec(split) is not None or not reader.splittable(split)

    def read(self, split: FileSplit) -> Iterator[pa.Table]:
        schema, found = self.schema, self._inspected()
        keys = set(found.partitions.names)
        own = pa.schema(field for field in schema if field.name != self._path_column)
        by_rows = self._filter if found.reader.skips_data and not self._filters_by_path else None

        def column(field: pa.Field, table: pa.Table) -> pa.Array:
            if field.name == self._path_column:
                return pa.repeat(literal(split.path), table.num_rows)
            if field.name in keys:
                return self._key_column(split, field, table)
            return table[field.name]

        selection = Selection(own, bool(self._columns or self._needed), by_rows)
        for table in read_split(found.reader, split, selection):
            columns = [column(field, table) for field in schema]
            yield pa.Table.from_arrays(columns, schema=schema) if columns else table.select([])
        if not found.reader.skips_data:
            counter(BYTES_READ, split.length)

    def check(self, splits: Sequence[FileSplit], findings: Sequence[Any]) -> None:
        self._inspected().reader.check(_after_checking_bzip2(findings))

    def check_first(self, splits: Sequence[FileSplit], findings: Sequence[Any]) -> None:
        self._inspected().reader.check_first(_after_checking_bzip2(findings))

    def without_check(self) -> Self:
        """Leave bzip2 unsplit, as a lost block shows only in what all the splits report."""
        unsplit, found = copy.copy(self), self._inspected()
        unsplit._reader = replace(self._reader, splits_bzip2=False)
        unsplit._inspection = replace(found, reader=replace(found.reader, splits_bzip2=False))
        return unsplit

    @property
    def _filters_by_path(self) -> bool:
        if self._filter is None or not self._path_column:
            return False
        named = columns_in(self._filter)
        return named is None or self._path_column in named

    def _key_column(self, split: FileSplit, field: pa.Field, table: pa.Table) -> pa.Array:
        try:
            return partition_column(split, field, table)
        except EtlError as error:
            # The folder was compared with rows, or parsed as a type, that may come from a guess.
            reader = self._inspected().reader
            guessed_rows = Guess.RECORDS in reader.guess and split.start
            guessed_type = (
                Guess.TYPES in reader.guess and field.name not in self._request.given.names
            )
            if field.name in reader.schema.names and (guessed_rows or guessed_type):
                raise WrongGuessError(str(error)) from None
            raise

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        if self._listing is None:
            return vars(self)
        # Tasks get their files from their splits, and there may be very many.
        return {**vars(self), "_inspection": self._inspected(), "_listing": None, "_inputs": []}

    def _list(self) -> list[InputFile]:
        if self._listing is not None:
            return self._listing
        assert self._inputs, "a task's copy of the source cannot list files"
        return self._list_files(self._inputs)

    def _list_files(
        self,
        inputs: Sequence[tuple[Store, str]],
        may_be_missing: Callable[[Store, str], bool] = lambda store, path: False,
    ) -> list[InputFile]:
        options, stores = self._request.options, self._request.stores
        unpack = options.compression == "infer"
        return list_files(inputs, options.recursive, may_be_missing, unpack=unpack, stores=stores)

    def _files(self) -> list[FileSplit]:
        """List each file as one split, without hosts."""
        listing = self._list()
        return list(map(self._whole, listing, parse_partitions(listing)))

    def _whole(self, file: InputFile, partition: Partition) -> FileSplit:
        status = file.status
        return FileSplit(
            path=file.store.url(status.path),
            start=0,
            length=status.size,
            hosts=(),
            size=status.size,
            version=status.version,
            store=self._request.stores.index(file.store),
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
            if self._inspection is None or self._inspection.fingerprint != fingerprint:
                pinned._inspection = pinned._inspect(fingerprint)
                if self._inspection and not self.guess:
                    # The caller was told that nothing is a guess, and the files changed since.
                    pinned._settle(lambda function, items: list(map(function, items)))
                self._inspection = pinned._inspection
        return pinned

    def _settle(self, parallel_map: ParallelMap) -> None:
        found = self._inspected()
        if found.reader.guess:
            reader = found.reader.settle(
                self._files(),
                lambda: self.pack(self.plan()),
                lambda look, tasks: parallel_map(partial(look_at, found.reader, look), tasks),
            )
            order = self._order(reader, found.partitions, None)
            self._inspection = replace(found, reader=reader, order=order)

    def _inspected(self) -> _Inspection:
        found = self._inspection or self._pinned()._inspection
        assert found is not None
        return found

    def _inspect(self, fingerprint: str) -> _Inspection:
        files = self._files()
        written = find_manifest(self._list(), self._inputs, self.name)
        fields = {field.name: field for field in self._request.given}
        if written and not self._given_all:
            require_columns(fields, written.schema.names)
            fields = {field.name: field for field in written.schema} | fields
        given, before = pa.schema(fields.values()), self._earlier_partitions
        partitions = (
            partition_schema((f.partition for f in files), given, before) if files else before
        )
        outside = {*partitions.names, *(written.partition_by if written and files else ())}
        types = pa.schema(field for name, field in fields.items() if name not in outside)
        complete = self._given_all or written is not None
        written_as = written.format if written else None
        known = Known(types, complete, partitions.names, written_as, self._earlier)
        reader = self._reader.inspect(files, known)
        if not reader.schema and not reader.guess:
            # An input without records has whichever columns are asked for.
            asked = [name for name in self._request.columns if name not in partitions.names]
            blank = self._earlier.schema or pa.schema((name, pa.null()) for name in asked)
            reader = replace(reader, schema=blank)
        order = self._order(reader, partitions, list(fields) if complete else None)
        return _Inspection(fingerprint, reader, partitions, order)

    def _order(self, reader: Reader, keys: pa.Schema, first: list[str] | None) -> tuple[str, ...]:
        names = dict.fromkeys([*reader.schema.names, *keys.names])
        path = [self._path_column] if self._path_column else []
        if path and path[0] in names and path[0] in (self._columns or names):
            raise UsageError(
                f'with_path adds a column "{path[0]}", and {self._label} has one of that name. '
                'Give the new one another, as in with_path="source_file".'
            )
        if self._columns:
            require_columns(self._request.columns, names)
            return tuple(dict.fromkeys([*self._columns, *path]))
        first = first or [*self._earlier.schema.names, *keys.names]
        if set(first) >= set(names):
            names = dict.fromkeys(name for name in first if name in names)
        # The path follows the files' own columns, and so comes before those of the folders.
        order, own = list(names), set(reader.schema.names)
        at = max((i for i, name in enumerate(order, 1) if name in own), default=0)
        return (*order[:at], *path, *order[at:])


def _after_checking_bzip2(findings: Sequence[Any]) -> list[Any]:
    """Check the streams that reach over several splits, and return the reader's own findings."""
    if path := bzip2.damaged_file(filter(bzip2.is_finding, findings)):
        raise damaged(path, "bzip2", bzip2.LOST_BLOCK)
    return list(filterfalse(bzip2.is_finding, findings))


def _path_column(with_path: object) -> str | None:
    if not isinstance(with_path, str):
        return "path" if with_path else None
    if not with_path:
        raise UsageError("with_path= takes True, or a name for the column.")
    return with_path


def locate_blocks(files: Sequence[InputFile]) -> tuple[list[list[Block]], list[str]]:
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
