"""Look at every split in parallel, and again at those that began in the wrong place."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from etl.errors import EtlError
from etl.formats.csv.inference import Evidence
from etl.formats.csv.records import Flaw
from etl.formats.splits import FileSplit
from etl.source import ParallelMap

_FIRST_WAVE = 32
_WAVE_GROWTH = 16

Firsts = dict[tuple[str, int], int]
"""By path and split start, the offset of each first record that a reader would guess wrong."""


@dataclass(frozen=True)
class Surveyed:
    """What a split holds if its records begin at `first`, which is None if none was found."""

    first: int | None
    last: int
    evidence: Mapping[str, Evidence]
    flaw: Flaw | None = None


Look = Callable[[FileSplit, int | None], Surveyed]


def survey(
    tasks: Sequence[Sequence[FileSplit]],
    look: Look,
    locate: Callable[[FileSplit, Flaw], EtlError],
    parallel_map: ParallelMap,
) -> tuple[list[Surveyed], Firsts]:
    """Return what each split holds from its true first record, or raise for the first flaw."""
    run = partial(parallel_map, partial(_look_at_all, look))
    splits: list[FileSplit] = []
    found: list[Surveyed] = []
    firsts: Firsts = {}
    size = _FIRST_WAVE
    # In growing waves, so that an early flaw is reported without reading everything.
    while wave := tasks[:size]:
        tasks, size = tasks[size:], size * _WAVE_GROWTH
        splits += chain.from_iterable(wave)
        found += chain.from_iterable(run([[(split, None) for split in task] for task in wave]))
        # Each round puts right at least the first wrong guess, and nearly always all of them.
        while wrong := _mend(splits, found, firsts, locate):
            again = run([[(splits[index], first)] for index, first in wrong.items()])
            for index, (surveyed,) in zip(wrong, again, strict=True):
                found[index] = surveyed
    return found, firsts


def _look_at_all(look: Look, task: Sequence[tuple[FileSplit, int | None]]) -> list[Surveyed]:
    return [look(split, first) for split, first in task]


def _mend(
    splits: Sequence[FileSplit],
    found: list[Surveyed],
    firsts: Firsts,
    locate: Callable[[FileSplit, Flaw], EtlError],
) -> dict[int, int]:
    """Follow the chain of splits, note corrections in `firsts`, and say which to read again."""
    wrong: dict[int, int] = {}
    expected: int | None = None
    for index, split in enumerate(splits):
        if split.start and expected is not None and found[index].first != expected:
            firsts[split.path, split.start] = expected
            if split.stop is not None and expected > split.stop:
                found[index] = Surveyed(expected, expected, {})
            else:
                wrong[index] = expected
        flaw = found[index].flaw
        if flaw and not wrong:
            raise locate(split, flaw)
        expected = None if flaw else found[index].last
    return wrong
