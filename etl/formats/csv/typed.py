"""The types of columns of text: guess them from a sample, and check the guess while reading."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from etl.errors import WrongGuessError
from etl.formats.csv import notes
from etl.formats.csv.conversion import Conversion, Locale
from etl.formats.csv.inference import THOUSANDS, Evidence, decide, merge
from etl.formats.csv.options import CsvOptions
from etl.formats.csv.rows import Rows
from etl.formats.reader import Files, Known, Reader
from etl.formats.splits import FileSplit
from etl.source import Guess
from etl.values.batches import no_columns
from etl.values.cells import Target
from etl.values.spelling import is_text

SAMPLE_BYTES = 256 << 10
_SAMPLE_FILES = 16


@dataclass(frozen=True)
class TypedTextReader(Reader):
    """A reader of fields of text. `evidence` and `conversions` cover the inferred columns.

    Each finding that it reports begins with the file's path, and ends with `as_json` of the
    evidence on the unsettled columns.
    """

    options: CsvOptions
    given: Mapping[str, pa.Field] = field(default_factory=dict)
    evidence: Mapping[str, Evidence] = field(default_factory=dict)
    conversions: Mapping[str, Conversion] = field(default_factory=dict)
    advice: tuple[str, ...] = ()
    earlier_evidence: Mapping[str, Evidence] = field(default_factory=dict)

    @property
    @abstractmethod
    def _delimiter(self) -> bytes:
        """What separates the fields, which hints at how numbers are written."""

    @abstractmethod
    def _sample(
        self, file: FileSplit, names: Sequence[str], most: int, see: Callable[[Rows], None]
    ) -> int:
        """Show the rows in about the first `most` bytes of a file. Return how many bytes."""

    def memo(self) -> Any:
        # A column that was loaded as text stays text, even if that was for want of values.
        text = {n: Evidence(frozenset()) for n, c in self.conversions.items() if is_text(c.type)}
        return {"evidence": as_json({**self.earlier_evidence, **self.evidence, **text})}

    @property
    def is_vague(self) -> bool:
        return any(each.traits is None for each in self.evidence.values())

    def check(self, findings: Sequence[Any]) -> None:
        later = ({n: Evidence.from_json(e) for n, e in each[-1].items()} for each in findings)
        for name, conversion in decide(merge([self.evidence, *later]), self._delimiter).items():
            if conversion != self.conversions[name]:
                raise self._wrong_type(findings[0][0], name)

    def check_first(self, findings: Sequence[Any]) -> None:
        self.check(findings)
        for path, *_, unsettled in findings:
            for name in unsettled:
                if self.conversions[name].doubt:
                    raise WrongGuessError(f'{path}: later rows may tell how to read "{name}".')

    def _type_identity(self) -> list[Any]:
        return [[name, str(c.type), c.spelling, c.doubt] for name, c in self.conversions.items()]

    def _to_read(self, wanted: Sequence[str]) -> list[str]:
        """Add the columns that decide which rows are good, or how the wanted ones are read."""
        names = dict.fromkeys(wanted)
        if self.request.options.on_error == "skip":
            names |= {n: None for n in self.given if n in (self.request.columns or self.given)}
        doubts = {self.conversions[name].doubt for name in wanted if name in self.conversions}
        if Guess.TYPES in self.guess and THOUSANDS in doubts:
            names |= dict.fromkeys(self.conversions)
        return list(names)

    def _unsettled(self, names: Iterable[str]) -> dict[str, Evidence]:
        """Begin evidence on the columns whose guessed conversion later values could yet change."""
        guessed = self.conversions if Guess.TYPES in self.guess else {}
        return {
            name: Evidence()
            for name in names
            if name in guessed and (guessed[name].doubt or self.evidence[name].traits is None)
        }

    def _undecided(self) -> dict[str, Evidence]:
        return {name: Evidence() for name, each in self.evidence.items() if not each.is_text}

    def _hints(self, conversions: Mapping[str, Conversion], locale: Locale) -> dict[str, Target]:
        """Say into which types the kernels may parse these columns, and those of a given type."""
        given = {name: Conversion(each.type, given=True) for name, each in self.given.items()}
        typed = {**conversions, **given}.items()
        return {name: target for name, each in typed if (target := each.target(locale))}

    def _table(self, split: FileSplit, rows: Rows) -> pa.Table:
        typed = {name: self._typed(split, name, rows) for name in rows.columns}
        return pa.table(typed) if typed else no_columns(rows.count)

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

    def _sampled(self, files: Files, header: Sequence[str], known: Known) -> Self:
        """Gather evidence from the first rows. It is a guess if there are others."""
        columns, memo = self.request.columns, known.earlier.memo
        inferred = [n for n in header if n not in self.given and (not columns or n in columns)]
        if not inferred:
            return self
        saved = memo["evidence"] if memo else {}
        earlier = {name: Evidence.from_json(each) for name, each in saved.items()}
        evidence, seen = {name: earlier.get(name, Evidence()) for name in inferred}, 0
        advice: dict[str, str | None] = {}

        def see(rows: Rows) -> None:
            rows.add_to(evidence)
            for name in evidence.keys() & rows.columns:
                if evidence[name].is_text and not advice.get(name):
                    advice[name] = notes.on_text(name, rows.columns[name], rows.locale)

        for file in files[:_SAMPLE_FILES]:
            if seen < SAMPLE_BYTES:
                seen += self._sample(file, self._to_read(inferred), SAMPLE_BYTES - seen, see)
        seen_all = seen < SAMPLE_BYTES and len(files) <= _SAMPLE_FILES
        said = tuple(filter(None, map(advice.get, evidence)))
        guess = Guess.NOTHING if seen_all else Guess.TYPES
        return replace(self, evidence=evidence, earlier_evidence=earlier, advice=said, guess=guess)

    def _with_types(self, header: Sequence[str], layout_notes: Sequence[str]) -> Self:
        """Turn the evidence into conversions, a schema and notes."""
        conversions = decide(self.evidence, self._delimiter)
        fields = {name: pa.field(name, c.type) for name, c in conversions.items()} | {**self.given}
        # A column that columns= leaves out is listed only so that errors can suggest it.
        schema = pa.schema(fields.get(name, pa.field(name, pa.string())) for name in header)
        said = (*layout_notes, *notes.on_types(conversions, self.guess), *self.advice)
        return replace(self, schema=schema, notes=said, conversions=conversions)


def as_json(evidence: Mapping[str, Evidence]) -> dict[str, Any]:
    """Spell the evidence on each column as JSON values."""
    return {name: each.to_json() for name, each in evidence.items()}
