"""Have errors name the right byte, though a split of bzip2 cannot know how much text precedes it.

After an error in such a split, the file is read once more from its top.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from etl.errors import EtlError, TransientError, WrongGuessError
from etl.formats.reader import Reader, Selection
from etl.formats.splits import FileSplit


def read_split(reader: Reader, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
    """Call `reader.read`."""
    try:
        yield from reader.read(split, selection)
        return
    except EtlError as error:
        if not _is_misplaced(error, reader, split):
            raise
        misplaced = error
    for table in reader.read(_from_top(split), selection):
        yield table.slice(0, 0)  # A task can be stopped only between batches.
    raise misplaced


def look_at(reader: Reader, look: Callable[[Any], Any], task: Sequence[Any]) -> Any:
    """Run a task of `reader.settle`."""
    try:
        return look(task)
    except EtlError as error:
        if not (isinstance(task[0], FileSplit) and _is_misplaced(error, reader, task[0])):
            raise
        misplaced = error
    look([_from_top(task[0])])
    raise misplaced


def _is_misplaced(error: EtlError, reader: Reader, split: FileSplit) -> bool:
    is_final = not isinstance(error, TransientError | WrongGuessError)
    return is_final and split.start > 0 and reader.codec(split) is not None


def _from_top(split: FileSplit) -> FileSplit:
    return replace(split, start=0, length=split.end)
