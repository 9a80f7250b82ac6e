"""Read CSV: guess types and record starts, check the guess, and settle it if need be."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from etl import counters
from etl.attempt import Rejected, current, reject, report
from etl.errors import UsageError, WrongGuessError
from etl.formats.csv import notes, spans
from etl.formats.csv.conversion import Conversion, Locale
from etl.formats.csv.fields import joined_rows
from etl.formats.csv.inference import THOUSANDS, Evidence, decide, merge
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.records import BadRecord
from etl.formats.csv.rows import Rows, read_rows
from etl.formats.csv.spans import FirstFile, Span, Spans
from etl.formats.csv.structure import Expected, Structure
from etl.formats.csv.survey import RecordStarts, Summary, survey
from etl.formats.reader import Files, Known, MakeReader, PlanTasks, Reader, Selection
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.values.batches import no_columns
from etl.values.schema import require_columns
from etl.values.spelling import is_text

SAMPLE_BYTES = 256 << 10
_SAMPLE_FILES = 16
_MOST_COLUMNS = 20_000  # Each takes memory in every batch, however few rows that has.


@dataclass(frozen=True)
class CsvReader(Reader):
    """The reader behind `etl.read_csv`. `evidence` and `conversions` cover the inferred columns."""

    name = "csv"

    options: CsvOptions
    written_as: Mapping[str, Any] | None = None
    first_file: FirstFile | None = None
    in_folders: frozenset[str] = frozenset()
    given: Mapping[str, pa.Field] = field(default_factory=dict)
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    starts: RecordStarts = field(default_factory=dict)
    advice: tuple[str, ...] = ()
    earlier_evidence: Mapping[str, Evidence] = field(default_factory=dict)

    def identity(self) -> list[Any]:
        types = [[name, str(c.type), c.spelling, c.doubt] for name, c in self.conversions.items()]
        starts = [[*split, first] for split, first in sorted(self.starts.items())]
        return [list(astuple(self.options)), types, starts]

    def memo(self) -> Any:
        # A column that was loaded as text stays text, even if that was for want of values.
        text = {n: Evidence(frozenset()) for n, c in self.conversions.items() if is_text(c.type)}
        evidence = {**self.earlier_evidence, **self.evidence, **text}
        return {
            "header": self.first_file and self.first_file.structure.header,
            "evidence": _as_json(evidence),
        }

    @property
    def is_vague(self) -> bool:
        return not self.first_file or any(each.traits is None for each in self.evidence.values())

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
        inferred = [n for n in header if n not in given and (not columns or n in columns)]
        found = replace(found, first_file=first, in_folders=frozenset(known.in_folders))
        if inferred:
            saved = memo["evidence"] if memo else {}
            earlier = {name: Evidence.from_json(each) for name, each in saved.items()}
            found = replace(found, earlier_evidence=earlier)._sampled(files, inferred)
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
        evidence = {name: Evidence() for name in names if self._is_unsettled(name)}
        fixed = {name: each for name, each in self.conversions.items() if name not in evidence}
        # This file may store a partition column that the first file does not.
        names += self.in_folders.intersection(selection.schema.names).difference(names)

        def set_aside(bad: BadRecord) -> None:
            column = "" if bad.column is None else f'column "{bad.column}": '
            reject(Rejected(split.path, bad.offset, column + bad.reason, bad.record))

        first = self.starts.get((split.path, split.start))
        try:
            with self._spans.open(split, first) as span:
                first = span.first
                for rows in self._rows(split, span, names, fixed, set_aside):
                    rows.add_to(evidence)
                    _count(counters.EMPTY_ROWS_SKIPPED, rows.empty_rows)
                    typed = {name: self._typed(split, name, rows) for name in rows.columns}
                    yield pa.table(typed) if typed else no_columns(rows.count)
        except BadRecord as bad:
            if split.start and Guess.RECORDS in self.guess:
                self._confirm_start(split, first)
            raise self._spans.locate(split, bad) from None
        except GeneratorExit:  # A limit has its rows, which still rest on where the span began.
            report([split.path, split.start, first, None, _as_json(evidence)])
            raise
        _count(counters.FOOTER_ROWS_SKIPPED, span.footer_rows)
        _count(counters.ROWS_JOINED_BY_QUOTES, span.joined_rows)
        if span.structure and not split.start:
            _count(counters.TITLE_ROWS_SKIPPED, span.structure.title_rows)
            _count(counters.SUBHEADER_ROWS_SKIPPED, span.structure.subheader_rows)
        if span.structure and (evidence or not split.whole):
            report([split.path, split.start, span.first, span.last, _as_json(evidence)])

    def check(self, findings: Sequence[Any]) -> None:
        expected = 0
        for path, start, first, last, _ in findings:
            if start and first != expected:
                raise _wrong_start(path, expected)
            expected = last
        later = ({n: Evidence.from_json(e) for n, e in each[-1].items()} for each in findings)
        for name, conversion in self._decide(merge([self.evidence, *later])).items():
            if conversion != self.conversions[name]:
                raise self._wrong_type(findings[0][0], name)

    def check_first(self, findings: Sequence[Any]) -> None:
        self.check(findings)
        for path, *_, unsettled in findings:
            for name in unsettled:
                if self.conversions[name].doubt:
                    raise WrongGuessError(f'{path}: later rows may tell how to read "{name}".')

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

    def _to_read(self, wanted: Sequence[str]) -> list[str]:
        """Add the columns that decide which rows are good, or how the wanted ones are read."""
        names = dict.fromkeys(wanted)
        if self.request.options.on_error == "skip":
            names |= {n: None for n in self.given if n in (self.request.columns or self.given)}
        doubts = {self.conversions[name].doubt for name in wanted if name in self.conversions}
        if Guess.TYPES in self.guess and THOUSANDS in doubts:
            names |= dict.fromkeys(self.conversions)
        return list(names)

    def _is_unsettled(self, name: str) -> bool:
        """Whether later values could fit a column's guessed conversion and yet change it."""
        if Guess.TYPES not in self.guess or name not in self.conversions:
            return False
        return bool(self.conversions[name].doubt) or self.evidence[name].traits is None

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
            on_bad(bad)

        handler = set_aside if self.request.options.on_error == "skip" else None
        given = {name: Conversion(each.type, given=True) for name, each in self.given.items()}
        typed = {**conversions, **given}.items()
        hints = {name: target for name, each in typed if (target := each.target(locale))}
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

    def _typed(self, split: FileSplit, name: str, rows: Rows) -> pa.Array:
        conversion = self.conversions.get(name)
        if conversion is None or is_text(conversion.type):
            return rows.columns[name]
        if (done := conversion.convert(rows.columns[name], rows.locale)) is None:
            raise self._wrong_type(split.path, name)
        return done

    def _wrong_type(self, path: str, name: str) -> WrongGuessError:
        return WrongGuessError(
            f'{path}: column "{name}" is not {self.conversions[name].type} as its first rows '
            "suggested. Name its type in schema=."
        )

    def _sampled(self, files: Files, inferred: list[str]) -> Self:
        """Gather evidence from the first rows. It is a guess if there are others."""
        evidence, seen = {name: self.earlier_evidence.get(name, Evidence()) for name in inferred}, 0
        advice: dict[str, str | None] = {}
        names = self._to_read(inferred)
        for file in files[:_SAMPLE_FILES]:
            if seen >= SAMPLE_BYTES:
                break
            with self._spans.from_top(file, SAMPLE_BYTES - seen) as span:
                for rows in self._rows(file, span, names, {}):
                    rows.add_to(evidence)
                    for name in evidence.keys() & rows.columns:
                        if evidence[name].is_text and not advice.get(name):
                            advice[name] = notes.on_text(name, rows.columns[name], rows.locale)
            seen += span.last - span.first
        seen_all = seen < SAMPLE_BYTES and len(files) <= _SAMPLE_FILES
        said = tuple(filter(None, map(advice.get, evidence)))
        guess = Guess.NOTHING if seen_all else Guess.TYPES
        return replace(self, evidence=evidence, advice=said, guess=guess)

    def _undecided(self) -> dict[str, Evidence]:
        return {name: Evidence() for name, each in self.evidence.items() if not each.is_text}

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

    def _decide(self, evidence: Mapping[str, Evidence]) -> dict[str, Conversion]:
        first = self.first_file
        return decide(evidence, first.structure.syntax.delimiter) if first else {}

    def _decided(self) -> Self:
        """Turn the evidence into conversions, a schema and notes."""
        assert self.first_file is not None
        conversions = self._decide(self.evidence)
        fields = {name: pa.field(name, c.type) for name, c in conversions.items()} | {**self.given}
        # A column that columns= leaves out is listed only so that errors can suggest it.
        header = self.first_file.structure.names
        schema = pa.schema(fields.get(name, pa.field(name, pa.string())) for name in header)
        said = (*self.first_file.notes, *notes.on_types(conversions, self.guess), *self.advice)
        return replace(self, schema=schema, notes=said, conversions=conversions)


def exact_reader(
    header: bool | list[str], delimiter: str, quote: str | None, escape: str | None, null: list[str]
) -> MakeReader:
    """Return a reader of this package's own delimited files, in which nothing needs tidying."""
    syntax = {"delimiter": delimiter, "quote": quote, "escape": escape}
    as_is = {"skip_rows": 0, "empty_rows": "keep", "decimal": ".", "written": True}
    return partial(CsvReader, options=CsvOptions.of(header, null, **syntax, **as_is))


def _as_json(evidence: Mapping[str, Evidence]) -> dict[str, Any]:
    return {name: each.to_json() for name, each in evidence.items()}


def _wrong_start(path: str, offset: int) -> WrongGuessError:
    return WrongGuessError(f"{path}: the splits do not meet at byte {offset}.")


def _count(counter: str, rows: int) -> None:
    if rows:
        current().counters[counter] += rows
