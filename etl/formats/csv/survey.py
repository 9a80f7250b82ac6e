"""Look at every split in parallel, and again at those that began in the wrong place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from etl.errors import EtlError
from etl.formats.csv.inference import Evidence
from etl.formats.csv.records import BadRecord
from etl.formats.splits import FileSplit
from etl.source import ParallelMap

_FIRST_WAVE = 32
_WAVE_GROWTH = 16

RecordStarts = dict[tuple[str, int], int]
"""By path and split start, the offset of each first record that a reader would guess wrong."""


@dataclass(frozen=True)
class Summary:
    """What a split holds if its records begin at `first`, which is None if none was found."""

    first: int | None
    last: int
    evidence: Mapping[str, Evidence]
    bad: BadRecord | None = None


Look = Callable[[FileSplit, int | None], Summary]


def survey(
    tasks: Sequence[Sequence[FileSplit]],
    look: Look,
    locate: Callable[[FileSplit, BadRecord], EtlError],
    parallel_map: ParallelMap,
) -> tuple[list[Summary], RecordStarts]:
    """Return what each split holds from its true first record, or raise for the first bad one."""
    run = partial(parallel_map, partial(_look_at_all, look))
    splits: list[FileSplit] = []
    found: list[Summary] = []
    starts: RecordStarts = {}
    size = _FIRST_WAVE
    # In growing waves, so that an early bad record is reported without reading everything.
    while wave := tasks[:size]:
        tasks, size = tasks[size:], size * _WAVE_GROWTH
        splits += chain.from_iterable(wave)
        found += chain.from_iterable(run([[(split, None) for split in task] for task in wave]))
        # Each round corrects at least the first wrong guess, and nearly always all of them.
        while wrong := _correct_starts(splits, found, starts, locate):
            again = run([[(splits[index], first)] for index, first in wrong.items()])
            for index, (summary,) in zip(wrong, again, strict=True):
                found[index] = summary
    return found, starts


def _look_at_all(look: Look, task: Sequence[tuple[FileSplit, int | None]]) -> list[Summary]:
    return [look(split, first) for split, first in task]


def _correct_starts(
    splits: Sequence[FileSplit],
    found: list[Summary],
    starts: RecordStarts,
    locate: Callable[[FileSplit, BadRecord], EtlError],
) -> dict[int, int]:
    """Follow the chain of splits, note corrections in `starts`, and say which to read again."""
    wrong: dict[int, int] = {}
    expected: int | None = None
    for index, split in enumerate(splits):
        if split.start and expected is not None and found[index].first != expected:
            starts[split.path, split.start] = expected
            if split.stop is not None and expected > split.stop:
                found[index] = Summary(expected, expected, {})
            else:
                wrong[index] = expected
        bad = found[index].bad
        if bad and not wrong:
            raise locate(split, bad)
        expected = None if bad else found[index].last
    return wrong
