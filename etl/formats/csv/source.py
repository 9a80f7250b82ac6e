"""The CSV source: guess types and record starts, check the guess, and settle it if need be."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from etl.attempt import Rejected, current, reject, report
from etl.counters import (
    EMPTY_ROWS_SKIPPED,
    FOOTER_ROWS_SKIPPED,
    ROWS_JOINED_BY_QUOTES,
    SUBHEADER_ROWS_SKIPPED,
    TITLE_ROWS_SKIPPED,
)
from etl.errors import EtlError, UsageError, WrongGuessError
from etl.formats.csv import notes, reader
from etl.formats.csv.dialect import Dialect, Expected
from etl.formats.csv.fields import joined_rows
from etl.formats.csv.inference import THOUSANDS, Evidence, decide, merge, observe
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.reader import Model, Reader, Span
from etl.formats.csv.records import Flaw
from etl.formats.csv.rows import Rows, read_rows
from etl.formats.csv.settling import Firsts, Surveyed, survey
from etl.formats.csv.values import Reading, Style
from etl.formats.options import FileArguments, Paths
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.sources.files.source import FileSource, Known, Layout
from etl.values.schema import SchemaLike, no_columns, require_columns
from etl.values.spelling import is_text

SAMPLE_BYTES = 256 << 10
_SAMPLE_FILES = 16
_MOST_COLUMNS = 20_000  # Each takes memory in every batch, however few rows that has.


@dataclass(frozen=True, kw_only=True)
class CsvLayout(Layout):
    """What is known of the files. `evidence` and `readings` cover the inferred columns."""

    options: CsvOptions
    model: Model | None = None
    given: Mapping[str, pa.Field] = field(default_factory=dict)
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
    readings: Mapping[str, Reading] = field(default_factory=dict)
    firsts: Firsts = field(default_factory=dict)
    hints: tuple[str, ...] = ()
    in_folders: frozenset[str] = frozenset()

    @property
    def delimiter(self) -> bytes:
        """The first file's delimiter."""
        return self.model.dialect.syntax.delimiter if self.model else b","


class CsvSource(FileSource[CsvLayout]):
    """The source behind `etl.read_csv`."""

    name = "csv"

    def __init__(
        self,
        paths: Paths,
        arguments: FileArguments,
        options: CsvOptions,
        columns: Sequence[str] | None = None,
        schema: SchemaLike | None = None,
    ) -> None:
        super().__init__(paths, arguments, columns, schema)
        self._csv = options

    def format_options(self) -> Any:
        return list(dataclasses.astuple(self._csv))

    def identity(self) -> Any:
        layout = self.layout
        readings = [[name, str(r.type), r.spelling, r.doubt] for name, r in layout.readings.items()]
        firsts = [[*split, first] for split, first in sorted(layout.firsts.items())]
        return [*super().identity(), readings, firsts]

    @property
    def guess(self) -> Guess:
        types = Guess.TYPES if self.layout.readings else Guess.NOTHING
        return types | Guess.RECORDS if self.provisional else Guess.NOTHING

    def splittable(self, file: FileSplit) -> bool:
        return super().splittable(file) and self._csv.encoding == "utf-8"

    def inspect(self, files: Sequence[FileSplit], known: Known) -> CsvLayout:
        options = self._csv.as_written(known.written.format) if known.written else self._csv
        in_folders = {name for file in files for name, _ in file.partition}
        asked = [*known.types.names, *(() if known.complete else self._columns or ())]
        names = tuple(name for name in dict.fromkeys(asked) if name not in in_folders)
        opener = Reader(self.open, self.options, options, Expected(names, known.complete), None)
        given = {each.name: each for each in known.types}
        model = next(filter(None, (_model(opener, file) for file in files)), None)
        if model is None:
            fields = (given.get(n, pa.field(n, pa.string())) for n in options.names or names)
            return CsvLayout(pa.schema(fields), options=options)

        require_columns(given, model.dialect.names)
        if len(model.dialect.names) > _MOST_COLUMNS and not (self._columns or known.complete):
            raise UsageError(
                f"{model.path} has {len(model.dialect.names):,} columns, over the limit of "
                f"{_MOST_COLUMNS:,}. Name those that you need, however many, in columns=."
            )
        inferred = [
            name
            for name in model.dialect.names
            if name not in given and (not self._columns or name in self._columns)
        ]
        layout = CsvLayout(
            pa.schema([]),
            options=options,
            model=model,
            given=given,
            in_folders=frozenset(in_folders),
            evidence=dict.fromkeys(inferred, Evidence()),
        )
        layout, seen_all = self._sample(layout, files) if inferred else (layout, True)
        sure = all(file.size <= reader.LOOK_BACK or not self.splittable(file) for file in files)
        return _decided(layout, provisional=not (seen_all and sure))

    def inspect_all(self, parallel_map: ParallelMap) -> CsvLayout:
        layout = self.layout
        splits = list(self.plan())
        if not self._undecided(layout):
            splits = [split for split in splits if not split.whole]
        locate = self._reader(layout).locate
        found, firsts = survey(self.pack(splits), self._survey_one, locate, parallel_map)
        evidence = merge([layout.evidence, *(each.evidence for each in found)])
        return _decided(dataclasses.replace(layout, evidence=evidence, firsts=firsts), False)

    def read_split(self, split: FileSplit) -> Iterator[pa.Table]:
        layout = self.layout
        names = self._to_read(layout, self.wanted.names)
        watched = [name for name in names if layout.provisional and _is_open(layout, name)]
        evidence = dict.fromkeys(watched, Evidence())
        settled = {name: each for name, each in layout.readings.items() if name not in evidence}
        opener = self._reader(layout)
        # This file may store a partition column that the first file does not.
        names += layout.in_folders.intersection(self.schema.names).difference(names)

        def set_aside(flaw: Flaw) -> None:
            reject(Rejected(split.path, flaw.offset, _reason(flaw), flaw.record))

        try:
            with opener.span(split, layout.firsts.get((split.path, split.start))) as span:
                for rows, style in self._rows(layout, split, span, names, settled, set_aside):
                    _observe(evidence, rows, style)
                    _count({EMPTY_ROWS_SKIPPED: rows.empty_rows})
                    typed = {n: _typed(layout, split, n, v, style) for n, v in rows.columns.items()}
                    yield pa.table(typed) if typed else no_columns(rows.count)
        except Flaw as flaw:
            error = opener.locate(split, flaw)
            if layout.provisional and split.start:
                raise WrongGuessError(str(error)) from None
            raise error from None
        _count({FOOTER_ROWS_SKIPPED: span.footer_rows, ROWS_JOINED_BY_QUOTES: span.joined_rows})
        if span.dialect and not split.start:
            _count({TITLE_ROWS_SKIPPED: span.dialect.title_rows})
            _count({SUBHEADER_ROWS_SKIPPED: span.dialect.subheader_rows})
        if span.dialect and (watched or not split.whole):
            saved = {name: each.to_json() for name, each in evidence.items()}
            report([split.path, split.start, span.first, span.last, saved])

    def check(self, splits: Sequence[FileSplit], findings: Sequence[Any]) -> None:
        layout, expected = self.layout, 0
        for path, start, first, last, _ in findings:
            if start and first != expected:
                raise WrongGuessError(f"{path}: the splits do not meet at byte {expected}.")
            expected = last
        later = ({n: Evidence.from_json(e) for n, e in each[-1].items()} for each in findings)
        for name, reading in decide(merge([layout.evidence, *later]), layout.delimiter).items():
            if reading != layout.readings[name]:
                raise _wrong_guess(self.describe(), name, layout.readings[name])

    def _reader(self, layout: CsvLayout) -> Reader:
        return Reader(self.open, self.options, layout.options, Expected(), layout.model)

    def _to_read(self, layout: CsvLayout, wanted: Sequence[str]) -> list[str]:
        """Add the columns that decide which rows are good, or how the wanted ones are read."""
        names = dict.fromkeys(wanted)
        if self.options.on_error == "skip":
            names |= dict.fromkeys(n for n in layout.given if n in (self._columns or layout.given))
        readings = [layout.readings[name] for name in wanted if name in layout.readings]
        if layout.provisional and any(each.doubt == THOUSANDS for each in readings):
            names |= dict.fromkeys(layout.readings)
        return list(names)

    def _rows(
        self,
        layout: CsvLayout,
        split: FileSplit,
        span: Span,
        names: Sequence[str],
        settled: Mapping[str, Reading],
        on_flaw: Callable[[Flaw], None] = lambda flaw: None,
    ) -> Iterator[tuple[Rows, Style]]:
        if span.dialect is None or layout.model is None:
            return
        self._require_same_columns(split, span.dialect, layout.model, layout.in_folders)
        left_to_folders = layout.in_folders.difference(span.dialect.names)
        names = [name for name in names if name not in left_to_folders]
        style = Style(layout.options, span.dialect.syntax.delimiter)

        def set_aside(flaw: Flaw) -> None:
            if span.total and span.total.offset == flaw.offset:
                span.total = None
            on_flaw(flaw)

        handler = set_aside if self.options.on_error == "skip" else None
        given = {name: Reading(each.type, given=True) for name, each in layout.given.items()}
        readings = {**settled, **given}.items()
        hints = {name: (each.type, mark) for name, each in readings if (mark := each.mark(style))}
        # Between commas quotes are the rule, and looking at each of them would take long.
        watch_quotes = style.delimiter != b"," and not layout.options.written
        for block in span:
            if watch_quotes:
                span.joined_rows += joined_rows(block, span.dialect)
            yield read_rows(block, span.dialect, style, names, layout.given, hints, handler), style

    def _require_same_columns(
        self, split: FileSplit, dialect: Dialect, model: Model, in_folders: frozenset[str]
    ) -> None:
        first = set(model.dialect.names)
        lacking, known = first.difference(dialect.names, dict(split.partition)), first | in_folders
        odd = [f'lacks "{n}"' for n in self._columns or model.dialect.names if n in lacking]
        odd += [f'also has "{n}"' for n in dialect.names if not (self._columns or n in known)]
        if odd:
            raise UsageError(
                f"{split.path}, header: its columns differ from those of {model.path}. It "
                f"{', '.join(odd[:5])}. Pass columns= with the names that all files share."
            )

    def _undecided(self, layout: CsvLayout) -> dict[str, Evidence]:
        return {name: Evidence() for name, each in layout.evidence.items() if not each.is_text}

    def _sample(self, layout: CsvLayout, files: Sequence[FileSplit]) -> tuple[CsvLayout, bool]:
        """Gather evidence from the first rows, and say whether there were no others."""
        evidence, seen = dict(layout.evidence), 0
        hints: dict[str, str | None] = {}
        names = self._to_read(layout, list(evidence))
        opener = self._reader(layout)
        for file in files[:_SAMPLE_FILES]:
            if seen >= SAMPLE_BYTES:
                break
            try:
                with opener.span(file, most=SAMPLE_BYTES - seen) as span:
                    for rows, style in self._rows(layout, file, span, names, {}):
                        _observe(evidence, rows, style)
                        for name in evidence.keys() & rows.columns:
                            if evidence[name].is_text and not hints.get(name):
                                hints[name] = notes.on_text(name, rows.columns[name], style)
            except Flaw as flaw:
                raise opener.locate(file, flaw) from None
            seen += span.last - span.first
        found = tuple(filter(None, map(hints.get, evidence)))
        seen_all = seen < SAMPLE_BYTES and len(files) <= _SAMPLE_FILES
        return dataclasses.replace(layout, evidence=evidence, hints=found), seen_all

    def _survey_one(self, split: FileSplit, first: int | None) -> Surveyed:
        layout = self.layout
        evidence = self._undecided(layout)
        try:
            with self._reader(layout).span(split, first) as span:
                first = span.first
                if evidence:
                    names = self._to_read(layout, list(evidence))
                    for rows, style in self._rows(layout, split, span, names, {}):
                        _observe(evidence, rows, style)
                for _ in span:
                    pass
                span.total = None  # Only reading the rows shows whether it is set aside.
        except Flaw as flaw:  # It counts only if the split turns out to begin where it was read.
            return Surveyed(first, 0, {}, flaw)
        return Surveyed(first, span.last, evidence)


def _model(opener: Reader, file: FileSplit) -> Model | None:
    try:
        with opener.span(file, most=SAMPLE_BYTES) as span:
            if span.dialect is None:
                return None
            options, found = opener.options, notes.on_layout(span.dialect)
            for block in () if options.written else span:
                found += notes.on_records(block, span.dialect, options.empty_rows)
            span.total = None
            if options.skip_footer:
                found.append(f"{options.skip_footer} row(s) at the end are passed over.")
            return Model(file.path, span.dialect, span.heading, tuple(dict.fromkeys(found)))
    except Flaw as flaw:
        raise opener.locate(file, flaw) from None


def _count(counts: Mapping[str, int]) -> None:
    current().counters.update({name: count for name, count in counts.items() if count})


def _observe(evidence: dict[str, Evidence], rows: Rows, style: Style) -> None:
    for name, so_far in evidence.items():
        if not so_far.is_text and name in rows.columns:
            evidence[name] = so_far & observe(rows.columns[name], style)


def _decided(layout: CsvLayout, provisional: bool) -> CsvLayout:
    """Turn a layout's evidence into its readings, schema and notes."""
    assert layout.model is not None
    readings = decide(layout.evidence, layout.delimiter)
    fields = {name: pa.field(name, each.type) for name, each in readings.items()} | {**layout.given}
    # A column that columns= leaves out is listed only so that errors can suggest it.
    schema = pa.schema(fields.get(n, pa.field(n, pa.string())) for n in layout.model.dialect.names)
    said = list(layout.model.notes)
    if readings:
        types = ", ".join(f"{name} {each.type}" for name, each in readings.items())
        said.append(f"Inferred{' from a sample, provisional' if provisional else ''}: {types}.")
    said += [*filter(None, map(notes.on_reading, readings, readings.values())), *layout.hints]
    return dataclasses.replace(
        layout,
        schema=schema,
        provisional=provisional,
        notes=tuple(said),
        readings=readings,
    )


def _is_open(layout: CsvLayout, name: str) -> bool:
    """Whether later values could fit a column's reading and yet change it."""
    reading = layout.readings.get(name)
    return reading is not None and bool(reading.doubt or layout.evidence[name].traits is None)


def _typed(layout: CsvLayout, split: FileSplit, name: str, values: pa.Array, style: Style) -> Any:
    reading = layout.readings.get(name)
    if reading is None or is_text(reading.type):
        return values
    if (done := reading.convert(values, style)) is None:
        raise _wrong_guess(split.path, name, reading)
    return done


def _wrong_guess(where: str, name: str, reading: Reading) -> EtlError:
    return WrongGuessError(
        f'{where}: column "{name}" is not {reading.type} as its first rows suggested. '
        "Name its type in schema=."
    )


def _reason(flaw: Flaw) -> str:
    return flaw.reason if flaw.column is None else f'column "{flaw.column}": {flaw.reason}'
