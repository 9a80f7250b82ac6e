"""Cut a table's data files into splits, where their row groups or stripes begin."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from etl.formats.splits import FileSplit, hosts_at, split_ranges
from etl.iceberg.files import DataFile
from etl.iceberg.io import Storage
from etl.sources.files.listing import InputFile
from etl.sources.files.source import locate_blocks
from etl.storage.base import Status

if TYPE_CHECKING:
    from etl.iceberg.manifests import Listed

_SMALLEST = 8 << 20
_LARGEST = 128 << 20
_ENOUGH_TASKS = 16


@dataclass(frozen=True)
class IcebergSplit(FileSplit):
    """A byte range of a data file."""

    file: DataFile = field(repr=False)


def usual_split_size(files: Sequence["Listed"]) -> int:
    """Let a small table too keep the cores busy."""
    total = sum(each.file.size for each in files)
    return min(max(total // _ENOUGH_TASKS, _SMALLEST), _LARGEST)


def whole_split(file: DataFile) -> IcebergSplit:
    return _split(file, 0, file.size, ())


def cut_files(
    files: Sequence["Listed"], storage: Storage, size: int
) -> tuple[list[IcebergSplit], list[str]]:
    """Return the splits, with the hosts of their blocks, and notes for the plan."""

    def as_input(file: DataFile) -> InputFile:
        store, path = storage.locate(file.location)
        return InputFile(store, Status(path, False, file.size, "", size), path)

    blocks, notes = locate_blocks([as_input(each.file) for each in files])
    splits = [
        _split(each.file, start, length, hosts_at(places, start))
        for each, places in zip(files, blocks, strict=True)
        for start, length in _ranges(each.file, each.entry.data_file.split_offsets, size)
    ]
    return splits, notes


def _split(file: DataFile, start: int, length: int, hosts: tuple[str, ...]) -> IcebergSplit:
    """A data file never changes, so it needs no version."""
    return IcebergSplit(file.location, start, length, hosts, file.size, "", 0, "", (), file)


def _ranges(file: DataFile, offsets: Sequence[int] | None, size: int) -> list[tuple[int, int]]:
    """Cover the whole file, so that wrong offsets could cost time but never a row."""
    if not file.is_splittable:
        return [(0, file.size)]
    if not offsets:
        return split_ranges(file.size, size)
    starts, inner = [0], sorted(at for at in offsets if 0 <= at < file.size)[1:]
    for at, end in zip(inner, [*inner[1:], file.size], strict=False):
        if (at + end) // 2 - starts[-1] > size:
            starts.append(at)
    return [(a, b - a) for a, b in zip(starts, [*starts[1:], file.size], strict=True)]
