"""What the incremental sources of a merge say of its keys, and whether a function belies that."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from etl.errors import EtlError
from etl.incremental import Changes
from etl.ops.aggregate import group_starts
from etl.ops.merge import KIND, Kind
from etl.sinks.changes import as_rekeyed
from etl.sinks.files.merge_inputs import Input, Keys, Stream
from etl.sinks.files.parts import PieceWriter
from etl.sinks.files.staged import Staged
from etl.values.arrays import to_integers, whole
from etl.values.schema import widen


def changes(staged: Staged) -> list[Changes]:
    return [each.changes for each in staged.watermarks if each.changes]


def noted_keys(staged: Staged, writer: PieceWriter) -> tuple[list[Stream], list[Stream]]:
    """Return the keys of the rows that the sources read, and of all rows that they listed."""

    def streams(names: Iterable[str]) -> list[Stream]:
        paths = (f"{writer.folder}/{name}" for name in names)
        found = ((path, writer.store.stat(path)) for path in paths)
        return [Stream(writer.store, path, status.size if status else 0) for path, status in found]

    read = (name for each in changes(staged) for name in each.key_files)
    listed = (name for each in changes(staged) for name in each.listed or ())
    return streams(read), streams(listed)


def with_rekeying_noted(staged: Staged, writer: PieceWriter, new: Sequence[Stream]) -> Staged:
    """Stop tracing rows by their keys if a function gave a row a key that no row had when read."""
    if not (new and any(each.lineage.opaque for each in changes(staged))):
        return staged
    read, _ = noted_keys(staged, writer)
    if not (read and _changes_keys(staged, read, new)):
        return staged
    return replace(staged, watermarks=[as_rekeyed(each) for each in staged.watermarks])


def _changes_keys(staged: Staged, read: Sequence[Stream], new: Sequence[Stream]) -> bool:
    before = read[0].schema
    try:
        widen(staged.schema, before)
    except EtlError:  # The key has become another kind of value.
        return True
    inputs = [Input(0, Kind.READ, file) for file in read] + [Input(0, Kind.NEW, f) for f in new]
    keys = Keys(inputs, staged.schema, before.names, before.names)
    reducer = functools.partial(_has_unread_key, before.names)
    return any(staged.job.reduce(keys, before.names, reducer)[0])


def _has_unread_key(key: Sequence[str], tables: Iterator[pa.Table]) -> bool:
    """Look for a group that starts with a new row, since a key that was read would come first."""
    firsts = (
        to_integers(whole(each[KIND]))[group_starts(each, key)] for each in tables if len(each)
    )
    return any((kinds == Kind.NEW).any() for kinds in firsts)
