"""Cut files into splits as Hadoop's FileInputFormat does, and pack small files into tasks."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from etl.storage.base import Block

Partition = tuple[tuple[str, str | None], ...]
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
"""What stands for NULL in the name of a Hive partition folder."""

_SLOP = 1.1
_MANY_FILES = 32
_FILES_PER_TASK = 1000
_SMALL_FILE = 4 << 20
_TASK_BYTES = 32 << 20


@dataclass(frozen=True)
class FileSplit:
    """A byte range of one file. It owns each record that begins after `start`, up to `end`.

    Attributes
    ----------
    path
        The file, as a user would write it.
    start, length
        The range, in bytes as stored.
    hosts
        The hosts of the block that holds the first byte.
    size, version
        The file as it was when the plan was made.
    store, key
        Which of the source's stores holds the file, and its path there.
    partition
        The names and values of the Hive partition folders above the file.
    """

    path: str
    start: int
    length: int
    hosts: tuple[str, ...]
    size: int = field(repr=False)
    version: str = field(repr=False)
    store: int = field(repr=False)
    key: str = field(repr=False)
    partition: Partition = field(repr=False)

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def stop(self) -> int | None:
        """`end`, or None for a file's last split, which reads on however much it decompresses."""
        return self.end if self.end < self.size else None

    @property
    def whole(self) -> bool:
        """Whether this is the file's only split."""
        return self.length == self.size


def split_ranges(size: int, split_size: int) -> list[tuple[int, int]]:
    """Return each split's start and length. The last may be a tenth longer than the others."""
    ranges, start = [], 0
    while (size - start) / split_size > _SLOP:
        ranges.append((start, split_size))
        start += split_size
    return [*ranges, (start, size - start)]


def hosts_at(blocks: Sequence[Block], offset: int) -> tuple[str, ...]:
    """Return the hosts of the block that holds a byte."""
    index = bisect_right(blocks, offset, key=lambda block: block.start)
    return blocks[index - 1].hosts if index else ()


def pack_small(splits: Sequence[FileSplit], max_bytes: int | None) -> list[list[FileSplit]]:
    """Give each split a task, except that many small whole files share tasks with neighbours."""
    small = [split.whole and split.size < _SMALL_FILE for split in splits]
    if sum(small) <= _MANY_FILES:
        return [[split] for split in splits]
    # Half of _MANY_FILES tasks or more remain, so that packing leaves no core idle.
    most = min(_FILES_PER_TASK, 2 * sum(small) // _MANY_FILES)
    budget = min(max_bytes or _TASK_BYTES, _TASK_BYTES)
    tasks: list[list[FileSplit]] = []
    room = -1
    for split, is_small in zip(splits, small, strict=True):
        if not is_small or split.size > room or len(tasks[-1]) == most:
            tasks.append([])
            room = budget
        tasks[-1].append(split)
        room = room - split.size if is_small else -1
    return tasks
