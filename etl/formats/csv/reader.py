"""Read CSV: guess types and record starts, check the guess, and settle it if need be."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from etl import counters
from etl.attempt import current, reject, report
from etl.errors import UsageError, WrongGuessError
from etl.formats.csv import spans
from etl.formats.csv.conversion import Conversion, Locale
from etl.formats.csv.fields import joined_rows
from etl.formats.csv.inference import merge
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord
from etl.formats.csv.rows import Rows, read_rows
from etl.formats.csv.spans import FirstFile, Span, Spans
from etl.formats.csv.structure import Expected, Structure
from etl.formats.csv.survey import RecordStarts, Summary, survey
from etl.formats.csv.typed import SAMPLE_BYTES, TypedTextReader, as_json
from etl.formats.reader import Files, Known, MakeReader, PlanTasks, Selection
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.values.schema import require_columns

_MOST_COLUMNS = 20_000  # Each takes memory in every batch, however few rows that has.


@dataclass(frozen=True)
class CsvReader(TypedTextReader):
    """The reader behind `etl.read_csv`."""

    name = "csv"

    written_as: Mapping[str, Any] | None = None
    first_file: FirstFile | None = None
    in_folders: frozenset[str] = frozenset()
    starts: RecordStarts = field(default_factory=dict)

    def identity(self) -> list[Any]:
        starts = [[*split, first] for split, first in sorted(self.starts.items())]
        return [list(astuple(self.options)), self._type_identity(), starts]

    def memo(self) -> Any:
        return {"header": self.first_file and self.first_file.structure.header, **super().memo()}

    @property
    def is_vague(self) -> bool:
        return not self.first_file or super().is_vague

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and self.options.encoding == "utf-8"

    def inspect(self, files: Files, known: Known) -> Self:
        columns, given = self.request.columns, {each.name: each for each in known.types}
        asked = [*given, *(() if known.complete else columns)]
        names = tuple(name for name in dict.fromkeys(asked) if name not in known.in_folders)
        found = replace(self, written_as=known.written_as, given=given)
        opener = replace(found._spans, expected=Expected(names, known.complete))
        before, memo = known.earlier.schema, known.earlier.memo
        if memo and not known.complete:
            expected = Expected(tuple(dict.fromkeys([*before.names, *names])))
            header = memo["header"] if opener.options.header is None else opener.options.header
            options = replace(opener.options, header=header)
            opener = replace(opener, options=options, expected=expected)
        first = next(
            filter(None, (opener.as_first_file(file, SAMPLE_BYTES) for file in files)), None
        )
        if first is None:
            types = {each.name: each for each in before} | given
            names = self.options.names or opener.expected.names
            fields = (types.get(name, pa.field(name, pa.string())) for name in names)
            return replace(self, schema=pa.schema(fields))

        header = first.structure.names
        require_columns(given, header)
        if len(header) > _MOST_COLUMNS and not (columns or known.complete):
            raise UsageError(
                f"{first.path} has {len(header):,} columns, over the limit of "
                f"{_MOST_COLUMNS:,}. Name those that you need, however many, in columns=."
            )
        found = replace(found, first_file=first, in_folders=frozenset(known.in_folders))
        found = found._sampled(files, header, known)
        if any(file.size > spans.LOOK_BACK and self.splittable(file) for file in files):
            found = replace(found, guess=found.guess | Guess.RECORDS)
        return found._decided()

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        undecided = self._undecided()
        tasks = [task for task in plan() if undecided or not task[0].whole]
        found, starts = survey(tasks, self._summarise, self._spans.locate, parallel_map)
        evidence = merge([self.evidence, *(each.evidence for each in found)])
        return replace(self, evidence=evidence, starts=starts, guess=Guess.NOTHING)._decided()

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        names = self._to_read(self.wanted(selection).names)
        evidence = self._unsettled(names)
        fixed = {name: each for name, each in self.conversions.items() if name not in evidence}
        # This file may store a partition column that the first file does not.
        names += self.in_folders.intersection(selection.schema.names).difference(names)

        def set_aside(bad: BadRecord) -> None:
            reject(bad.rejected(split.path))

        first = self.starts.get((split.path, split.start))
        try:
            with self._spans.open(split, first) as span:
                first = span.first
                for rows in self._rows(split, span, names, fixed, set_aside):
                    rows.add_to(evidence)
                    _count(counters.EMPTY_ROWS_SKIPPED, rows.empty_rows)
                    yield self._table(split, rows)
        except BadRecord as bad:
            if split.start and Guess.RECORDS in self.guess:
                self._confirm_start(split, first)
            raise self._spans.locate(split, bad) from None
        except GeneratorExit:  # A limit has its rows, which still rest on where the span began.
            report([split.path, split.start, first, None, as_json(evidence)])
            raise
        _count(counters.FOOTER_ROWS_SKIPPED, span.footer_rows)
        _count(counters.ROWS_JOINED_BY_QUOTES, span.joined_rows)
        if span.structure and not split.start:
            _count(counters.TITLE_ROWS_SKIPPED, span.structure.title_rows)
            _count(counters.SUBHEADER_ROWS_SKIPPED, span.structure.subheader_rows)
        if span.structure and (evidence or not split.whole):
            report([split.path, split.start, span.first, span.last, as_json(evidence)])

    def check(self, findings: Sequence[Any]) -> None:
        expected = 0
        for path, start, first, last, _ in findings:
            if start and first != expected:
                raise _wrong_start(path, expected)
            expected = last
        super().check(findings)

    @property
    def _delimiter(self) -> bytes:
        return self.first_file.structure.syntax.delimiter if self.first_file else b","

    @property
    def _spans(self) -> Spans:
        options = self.options.as_written(self.written_as) if self.written_as else self.options
        return Spans(self.open, self.request.options, options, self.first_file)

    def _confirm_start(self, split: FileSplit, first: int | None) -> None:
        """Raise `WrongGuessError` unless a split's records begin at `first`.

        This reads the file up to the split, as finding the line of a bad record must anyway. A
        malformed record on the way is the one to report.
        """
        before = replace(split, start=0, length=split.start)
        with self._spans.from_top(before) as span:
            for _ in self._rows(before, span, [], {}):
                pass
        if span.last != first:
            raise _wrong_start(split.path, span.last)

    def _rows(
        self,
        split: FileSplit,
        span: Span,
        names: Sequence[str],
        conversions: Mapping[str, Conversion],
        on_bad: Callable[[BadRecord], None] = lambda bad: None,
    ) -> Iterator[Rows]:
        """Yield the rows of a span. Columns with `conversions` may already have their types."""
        if (structure := span.structure) is None or self.first_file is None:
            return
        self._require_same_columns(split, structure, self.first_file)
        left_to_folders = self.in_folders.difference(structure.names)
        names = [name for name in names if name not in left_to_folders]
        locale = Locale(self._spans.options, structure.syntax.delimiter)

        def set_aside(bad: BadRecord) -> None:
            if span.total and span.total.offset == bad.offset:
                span.total = None
            on_bad(span.restate(bad))

        handler = set_aside if self.request.options.on_error == "skip" else None
        hints = self._hints(conversions, locale)
        # Between commas quotes are the rule, and looking at each of them would take long.
        watch_quotes = locale.delimiter != b"," and not locale.options.written
        for block in span:
            if watch_quotes:
                span.joined_rows += joined_rows(block, structure)
            yield read_rows(block, structure, locale, names, self.given, hints, handler)

    def _require_same_columns(self, split: FileSplit, own: Structure, first: FirstFile) -> None:
        columns, names = self.request.columns, first.structure.names
        lacking = set(names).difference(own.names, dict(split.partition))
        known = self.in_folders.union(names)
        odd = [f'lacks "{name}"' for name in columns or names if name in lacking]
        odd += [f'also has "{name}"' for name in own.names if not (columns or name in known)]
        if odd:
            raise UsageError(
                f"{split.path}, header: its columns differ from those of {first.path}. It "
                f"{', '.join(odd[:5])}. Read the files of each kind by themselves. Or, to leave "
                "those columns out, pass columns= with the names that all files share."
            )

    def _sample(
        self, file: FileSplit, names: Sequence[str], most: int, see: Callable[[Rows], None]
    ) -> int:
        with self._spans.from_top(file, most) as span:
            for rows in self._rows(file, span, names, {}):
                see(rows)
        return span.last - span.first

    def _summarise(self, split: FileSplit, first: int | None) -> Summary:
        evidence = self._undecided()
        try:
            with self._spans.open(split, first) as span:
                first = span.first
                if evidence:
                    for rows in self._rows(split, span, self._to_read(list(evidence)), {}):
                        rows.add_to(evidence)
                for _ in span:
                    pass
                span.total = None  # Only reading the rows shows whether it is set aside.
        except BadRecord as bad:  # It counts only if the split does begin where it was read.
            return Summary(first, 0, {}, bad)
        return Summary(first, span.last, evidence)

    def _decided(self) -> Self:
        assert self.first_file is not None
        return self._with_types(self.first_file.structure.names, self.first_file.notes)


def exact_reader(
    header: bool | list[str], delimiter: str, quote: str | None, escape: str | None, null: list[str]
) -> MakeReader:
    """Return a reader of this package's own delimited files, in which nothing needs tidying."""
    syntax = {"delimiter": delimiter, "quote": quote, "escape": escape}
    as_is = {"skip_rows": 0, "empty_rows": "keep", "decimal": ".", "written": True}
    return partial(CsvReader, options=CsvOptions.of(header, null, **syntax, **as_is))


def _wrong_start(path: str, offset: int) -> WrongGuessError:
    return WrongGuessError(f"{path}: the splits do not meet at byte {offset}.")


def _count(counter: str, rows: int) -> None:
    if rows:
        current().counters[counter] += rows
