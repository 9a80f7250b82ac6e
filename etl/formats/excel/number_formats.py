"""Spell a cell's number as what its format makes of it: a date, a time, a code or a number.

A format never rounds here, and adds no symbols to an amount: 0.125 shown as 13% stays 0.125.
"""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.values.arrays import Vector, to_arrow
from etl.values.spelling import to_text
from etl.values.strings import amend, concat

DAY_MS = 86_400_000
DAYS_TO_1970 = 25_569
"""The serial number of 1970-01-01, where dates count from 1900."""
FIRST_TRUE_DAY = 61
"""1900-03-01. Excel counts a 29 February before it, which that year did not have."""
_DAYS_TO_1904 = 1462
_END_OF_CALENDAR = 2_958_466
_FAR = 1 << 20  # A place beyond either end of any code.

# The formats that a workbook names by number alone (ECMA-376, part 1, section 18.8.30). Those of
# dates differ from country to country, and stand here only for their kind.
_BUILT_IN = {
    **dict.fromkeys([2, 4, 7, 8, 39, 40, 43, 44], "0.00"),
    **dict.fromkeys([*range(14, 18), *range(27, 32), 34, 35, 36, *range(50, 59)], "yyyy-mm-dd"),
    **dict.fromkeys([*range(71, 75), 81], "yyyy-mm-dd"),
    **dict.fromkeys([*range(18, 22), 32, 33, 45, 47, 75, 76, 78, 80], "hh:mm:ss"),
    **dict.fromkeys([22, 77], "yyyy-mm-dd hh:mm"),
    **dict.fromkeys([46, 79], "[h]:mm:ss"),
}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[-+]|.', re.I | re.DOTALL)
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]")
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<=": operator.le, ">=": operator.ge, "<>": operator.ne,
    "<": operator.lt, ">": operator.gt, "=": operator.eq,
}  # fmt: skip
_NOT_IN_CODES = {".", ",", "%", "/", "?", "@", "e+", "e-", "general"}


@dataclass(frozen=True)
class _Section:
    """One way to show numbers, for those that meet its condition.

    `kind` is "number", "code", "date", "timestamp", "time" or "duration". A number has at least
    `digits` decimals. A code has at least so many digits, and `marks` before the last few.
    """

    kind: str = "number"
    digits: int = 0
    marks: tuple[tuple[int, str], ...] = ()
    condition: tuple[str, float] | None = None


@dataclass(frozen=True)
class NumberFormats:
    """The format of each of a workbook's styles: one of its own `codes`, or a built-in one."""

    of_styles: Sequence[int]
    codes: Mapping[int, str]
    from_1904: bool

    @cached_property
    def _distinct(self) -> tuple[list[tuple[_Section, ...]], Vector]:
        """The formats that differ in effect, and each style's place among them."""
        codes = {**_BUILT_IN, **self.codes}
        parsed = {each: _parse(codes.get(each, "")) for each in set(self.of_styles)}
        formats = list(dict.fromkeys([(_Section(),), *parsed.values()]))
        places = {each: formats.index(sections) for each, sections in parsed.items()}
        # The last entry is for a style that the workbook does not define.
        return formats, np.array([*map(places.__getitem__, self.of_styles), 0])

    def spell(self, numbers: Vector, styles: Vector, mark: str) -> list[tuple[Vector, pa.Array]]:
        """Return groups of places among the numbers, each with its texts. `mark` is decimal."""
        formats, places = self._distinct
        chosen, groups = places.take(styles, mode="clip"), []
        for index in np.flatnonzero(np.bincount(chosen)).tolist():
            rest = np.flatnonzero(chosen == index)
            for section in (*formats[index], _Section()):
                taken = self._can_show(section, numbers[rest])
                if taken.any():
                    groups.append((rest[taken], self._spell(section, numbers[rest[taken]], mark)))
                rest = rest[~taken]
        return groups

    def _can_show(self, section: _Section, numbers: Vector) -> Vector:
        fits = np.ones(len(numbers), bool)
        if section.condition:
            fits = _COMPARISONS[section.condition[0]](numbers, section.condition[1])
        if section.kind == "number":
            return fits
        if section.kind == "code":
            return fits & _is_whole(numbers) & (numbers >= 0)
        fits &= abs(numbers) < _END_OF_CALENDAR - _DAYS_TO_1904 * self.from_1904
        if section.kind == "duration":
            return fits
        return fits & (numbers >= 0)

    def _spell(self, section: _Section, numbers: Vector, mark: str) -> pa.Array:
        if section.kind == "number":
            text = _number(numbers, section.digits)
            return text if mark == "." else pc.replace_substring(text, ".", mark)
        if section.kind == "code":
            text = pc.ascii_lpad(to_text(to_arrow(numbers.astype(np.int64))), section.digits, "0")
            for after, literal in section.marks:
                place = -after or _FAR
                text = pc.binary_replace_slice(text, place, place, literal)
            return text
        ticks = np.rint(numbers * DAY_MS).astype(np.int64)
        if section.kind == "duration":
            return _clock(ticks, pa.duration)
        # Day 0 is no date where they count from 1900. A sum of times may run some days past it.
        days = FIRST_TRUE_DAY if section.kind == "time" else int(not self.from_1904)
        is_time = ticks < days * DAY_MS
        return _either(
            is_time,
            lambda some: _clock(ticks[some], pa.duration),
            lambda some: self._moment(ticks[some], section.kind == "date"),
        )

    def _moment(self, ticks: Vector, bare_dates: bool) -> pa.Array:
        days = ticks // DAY_MS + _DAYS_TO_1904 * self.from_1904
        is_leap_day, time = days == FIRST_TRUE_DAY - 1, ticks % DAY_MS
        days += (days < FIRST_TRUE_DAY - 1) - DAYS_TO_1970
        text = _either(
            (time == 0) & bare_dates,
            lambda some: to_text(to_arrow(days[some].astype(np.int32)).view(pa.date32())),
            lambda some: _clock(days[some] * DAY_MS + time[some], pa.timestamp),
        )
        return amend(text, to_arrow(is_leap_day), lambda v: pc.binary_replace_slice(v, 8, 10, "29"))


def _is_whole(numbers: Vector) -> Vector:
    whole: Vector = (np.floor(numbers) == numbers) & (abs(numbers) <= 2**53)
    return whole


def _number(numbers: Vector, decimals: int) -> pa.Array:
    """Give the shortest digits that mean the same float. 5 shown as 5.00 is no integer."""

    def integers(some: Vector) -> pa.Array:
        text = to_text(to_arrow(numbers[some].astype(np.int64)))
        return concat(text, "." + "0" * decimals) if decimals else text

    return _either(_is_whole(numbers), integers, lambda some: to_text(to_arrow(numbers[some])))


def _clock(ticks: Vector, kind: Callable[[str], pa.DataType]) -> pa.Array:
    """Spell milliseconds as timestamps or durations, with a fraction only where there is one."""
    return _either(
        ticks % 1000 == 0,
        lambda some: to_text(to_arrow(ticks[some] // 1000).view(kind("s"))),
        lambda some: to_text(to_arrow(ticks[some]).view(kind("ms"))),
    )


def _either(
    flags: Vector, flagged: Callable[[Vector], pa.Array], others: Callable[[Vector], pa.Array]
) -> pa.Array:
    """Spell the flagged values in one way and the others in another, and keep their order."""
    if flags.all():
        return flagged(flags)
    if not flags.any():
        return others(~flags)
    ranks = np.cumsum(flags)
    order = np.where(flags, ranks - 1, ranks[-1] + np.arange(len(flags)) - ranks)
    return pa.concat_arrays([flagged(flags), others(~flags)]).take(to_arrow(order))


def _parse(code: str) -> tuple[_Section, ...]:
    """Keep a format's sections up to the first without a condition, which is for the positive."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    sections = []
    for tokens in parts:
        found = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
        sections.append(
            _Section(*_meaning(tokens), condition=found and (found[1], float(found[2])))
        )
        if not found:
            break
    return tuple(sections)


def _meaning(tokens: list[str]) -> tuple[str, int, tuple[tuple[int, str], ...]]:
    folded = [token.lower() for token in tokens]
    signs = set(folded)
    if any(map(_ELAPSED.fullmatch, signs)):
        return "duration", 0, ()
    # Some programs write the letters of a unit, as in 0.0 days, without quotes.
    has_digits = next((each for each in folded if each in set("0#?ydhms")), "") in set("0#?")
    has_time = bool(signs & {"h", "s"})
    if not has_digits and "general" not in signs:
        if signs & {"y", "d"} or ("m" in signs and not has_time):
            return "timestamp" if has_time else "date", 0, ()
        if has_time:
            return "time", 0, ()
    if tokens.count("0") < 2 or signs & _NOT_IN_CODES:
        fraction = folded[folded.index(".") :] if "." in signs else []
        return "number", 0 if signs & {"e+", "e-"} else fraction.count("0"), ()
    digits = [token for token in tokens if token in ("0", "#")]
    after, marks = len(digits), dict[int, str]()
    for token in tokens:
        if token in ("0", "#"):
            after -= 1
        elif token[0] not in "[_*":
            # What comes before the first digit stays in front, however long the number is.
            place = _FAR if after == len(digits) else after
            marks[place] = marks.get(place, "") + (token[1:-1] if token[0] == '"' else token[-1])
    return "code", len(digits) - digits.index("0"), tuple(marks.items())
