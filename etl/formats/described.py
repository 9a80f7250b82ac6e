"""Read files that say what their columns are, and that may differ in them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import BinaryIO, ClassVar, Self

import pyarrow as pa

from etl.counters import BYTES_READ, counter
from etl.errors import EtlError, WrongGuessError
from etl.formats.compression import DAMAGE
from etl.formats.parquet.names import align
from etl.formats.reader import NO_COLUMNS, Files, Known, PlanTasks, Reader, Selection
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.values.arrays import offsets_and_bytes
from etl.values.batches import no_columns
from etl.values.nested import leaf_arrays, map_fields, map_leaves, stored_leaves
from etl.values.schema import conform, require_columns, widen
from etl.values.spelling import is_binary, is_text
from etl.values.strings import is_utf8

Columns = tuple[int, list[pa.Array]]
"""A batch's number of rows, and its columns, of which there may be none."""

_FILES_PER_TASK = 200
_TASK_BYTES = 64 << 20  # once decoded
_ENOUGH_TASKS = 16
_LEAST_TO_CUT = 2 << 20


class DescribedFile(ABC):
    """An open file. Damage raises one of `DAMAGE`, and no error needs to name the file.

    Attributes
    ----------
    fields
        Its columns, all nullable.
    decoded_bytes
        About how much memory all its rows would take.
    """

    fields: list[pa.Field]
    decoded_bytes: int
    bytes_read = 0

    @abstractmethod
    def columns(self, start: int, end: int, wanted: Mapping[int, pa.Field]) -> Iterator[Columns]:
        """Yield the rows that a byte range owns, with the columns at the `wanted` positions.

        The caller will cast each column to its field there. Text is not yet checked.
        """

    def read(
        self, start: int, end: int, known: Iterable[pa.Field], wanted: pa.Schema
    ) -> Iterator[pa.Table]:
        """Yield those of the wanted columns that the file has, spelled as the known ones are."""
        if len({field.name for field in self.fields}) < len(self.fields):
            raise EtlError("two columns have the same name. Write it again with distinct names.")
        targets = {field.name: field for field in wanted}
        own = {i: each for i, each in enumerate(align(self.fields, known)) if each.name in targets}
        names = [field.name for field in own.values()]
        for rows, arrays in self.columns(start, end, {i: targets[own[i].name] for i in own}):
            checked = [
                _checked(array, field.type, targets[field.name])
                for array, field in zip(arrays, own.values(), strict=True)
            ]
            yield pa.Table.from_arrays(checked, names=names) if names else no_columns(rows)


@dataclass(frozen=True)
class DescribedReader(Reader):
    """Takes the first file's columns as a guess, and joins those of all files if it is wrong.

    `stored` is the files' schema, before the `given` types replace theirs. `spellings` are the
    names from the caller and the folders, whose case wins over the files'.
    """

    title: ClassVar[str]
    """What a file is, as in "an ORC file"."""
    skips_data = True

    stored: pa.Schema = NO_COLUMNS
    given: pa.Schema = NO_COLUMNS
    spellings: tuple[str, ...] = ()

    @abstractmethod
    def file(self, stream: BinaryIO, size: int) -> DescribedFile:
        """Read a file's header or footer."""

    def codec(self, split: FileSplit) -> None:
        """The file names its own codec, whatever it is called."""

    def inspect(self, files: Files, known: Known) -> Self:
        asked = (*self.request.columns, *known.types.names)
        found = replace(
            self, schema=known.types, given=known.types, spellings=(*known.in_folders, *asked)
        )
        if known.complete:
            return found
        found = found._with_columns(known.earlier.schema)
        named, total = set(asked).difference(known.in_folders), sum(file.size for file in files)
        for each in files:
            if found.stored and named <= set(found.stored.names):
                return replace(found, guess=Guess.COLUMNS | Guess.TYPES)
            if each.size:
                with found.opened(each) as file:
                    found = found._with_columns(file.fields)
                if each.size >= _LEAST_TO_CUT:  # So that a small input too keeps the cores busy.
                    decoding_to_a_task = each.size * _TASK_BYTES // max(file.decoded_bytes, 1)
                    largest = max(decoding_to_a_task, total // _ENOUGH_TASKS)
                    found = replace(found, largest_split=largest)
        if found.stored:
            require_columns(known.types.names, found.stored.names)
        return found

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        found = replace(self, guess=Guess.NOTHING)
        tasks = [files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)]
        for columns in parallel_map(found._columns_of, tasks):
            found = found._with_columns(columns)
        return found

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        if not split.size:
            with self.open(split):  # On HDFS, a file that is still being written looks empty.
                return
        # What the file lacks is NULL, unless a folder has it.
        always = set(self.schema.names).difference(name for name, _ in split.partition)
        with self.opened(split) as file:
            if self.guess and self.joined(file.fields) != self.stored:
                raise WrongGuessError(
                    f"{split.path} has other columns than the first file. Pass schema=."
                )
            known = self._known(self.schema)
            for table in file.read(split.start, split.end, known, selection.schema):
                names = always.union(table.column_names)
                wanted = pa.schema(field for field in selection.schema if field.name in names)
                yield conform(table, wanted) if wanted else table
            counter(BYTES_READ, file.bytes_read)

    @contextmanager
    def opened(self, split: FileSplit) -> Iterator[DescribedFile]:
        """Open a split's file, and put its name in any error."""
        with self.open(split) as stream, naming(split.path, self.title):
            yield self.file(stream, split.size)

    def joined(self, fields: Iterable[pa.Field]) -> pa.Schema:
        """Widen `stored` by a file's columns. Those of a given type may differ between files."""
        given = set(self.given.names)
        theirs = [
            each.with_type(pa.null()) if each.name in given else each
            for each in align(fields, self._known(self.stored))
        ]
        try:
            return widen(pa.schema(align(self.stored, theirs)), pa.schema(theirs))
        except EtlError as error:
            raise EtlError(f"{error} Name one type for it in schema=.") from None

    def _with_columns(self, fields: Iterable[pa.Field]) -> Self:
        stored = self.joined(fields)
        by_name = {each.name: each for each in (*stored, *self.given)}
        return replace(self, schema=pa.schema(by_name.values()), stored=stored)

    def _columns_of(self, files: Files) -> pa.Schema:
        found = self
        for each in files:
            if each.size:
                with self.opened(each) as file:
                    found = found._with_columns(file.fields)
        return found.stored

    def _known(self, schema: pa.Schema) -> list[pa.Field]:
        return [*(pa.field(name, pa.null()) for name in self.spellings), *schema]


@contextmanager
def naming(path: str, title: str) -> Iterator[None]:
    """Put a file's name in the errors that come from reading it."""
    try:
        yield
    except (pa.ArrowException, UnicodeDecodeError, *DAMAGE) as error:
        raise EtlError(f"{path} is not {title}, or is cut off or damaged: {error}") from None
    except EtlError as error:
        if path in str(error):
            raise
        raise type(error)(f"{path}: {error}") from None


def union_members(types: Iterable[pa.DataType]) -> pa.DataType:
    """Return the struct that stands for a union. As in Spark, at most one member is not NULL."""
    return pa.struct((f"member{number}", kind) for number, kind in enumerate(types))


def _checked(array: pa.Array, aligned: pa.DataType, wanted: pa.Field) -> pa.Array:
    """Give a column its aligned type, and see that what is read as text is UTF-8."""
    if array.type != aligned:
        array = array.view(_in_own_units(aligned, array))
    if all(_is_valid(leaf) for leaf in leaf_arrays(array) if leaf.type == pa.string()):
        return array
    kinds = stored_leaves(wanted.type)
    if any(map(is_text, kinds)) or not any(map(is_binary, kinds)):
        raise EtlError(
            f'column "{wanted.name}" is read as text, but holds bytes that are not UTF-8. '
            f'Pass schema={{"{wanted.name}": pa.binary()}}.'
        )
    return map_leaves(array, lambda leaf: leaf.view(pa.binary()) if is_text(leaf.type) else leaf)


def _in_own_units(aligned: pa.DataType, array: pa.Array) -> pa.DataType:
    """A reader may give timestamps in the unit that is wanted, which a view must not change."""
    leaves = iter(stored_leaves(array.type))

    def own(field: pa.Field) -> pa.Field:
        kind = next(leaves)
        return field.with_type(kind) if pa.types.is_timestamp(kind) else field

    return map_fields(pa.field("", aligned), own).type


def _is_valid(text: pa.Array) -> bool:
    """Check all values as one text, in which no value may start on a continuation byte."""
    offsets, content = offsets_and_bytes(text)
    if content.max(initial=0) < 0x80:
        return True
    return is_utf8(content.data) and not (content[offsets[offsets < len(content)]] >> 6 == 2).any()
