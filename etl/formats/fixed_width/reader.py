"""Read records of fixed-width fields, which get their types as those of CSV do."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

import pyarrow as pa

from etl.attempt import Attempt, reject, report
from etl.formats.csv.conversion import Conversion, Locale
from etl.formats.csv.inference import Evidence, merge
from etl.formats.csv.records import BadRecord
from etl.formats.csv.rows import Rows, convert_given
from etl.formats.csv.typed import TypedTextReader, as_json
from etl.formats.delimiters import can_find_undecoded
from etl.formats.fixed_width.fields import Fields
from etl.formats.fixed_width.layout import Layout
from etl.formats.fixed_width.records import Batch, RecordFiles
from etl.formats.reader import Files, Known, PlanTasks, Selection
from etl.formats.splits import FileSplit
from etl.source import Guess, ParallelMap
from etl.values.cells import Target
from etl.values.schema import require_columns
from etl.values.strings import fill, null_if


@dataclass(frozen=True)
class FixedWidthReader(TypedTextReader):
    """The reader behind `etl.read_fixed_width`."""

    name = "fixed_width"

    layout: Layout = field(kw_only=True)

    def identity(self) -> list[Any]:
        return [list(astuple(self.options)), list(astuple(self.layout)), self._type_identity()]

    def splittable(self, file: FileSplit) -> bool:
        finds_starts = not self.layout.lines or can_find_undecoded(None, self.options.encoding)
        return super().splittable(file) and finds_starts

    def inspect(self, files: Files, known: Known) -> Self:
        names = self.layout.names
        require_columns(known.types.names, names)
        found = replace(self, given={each.name: each for each in known.types})
        return found._sampled(files, names, known)._with_types(names, ())

    def settle(self, files: Files, plan: PlanTasks, parallel_map: ParallelMap) -> Self:
        found = parallel_map(self._observe, plan()) if self._undecided() else []
        settled = replace(self, evidence=merge([self.evidence, *found]), guess=Guess.NOTHING)
        return settled._with_types(self.layout.names, ())

    def read(self, split: FileSplit, selection: Selection) -> Iterator[pa.Table]:
        names = self._to_read(self.wanted(selection).names)
        evidence = self._unsettled(names)
        fixed = {name: each for name, each in self.conversions.items() if name not in evidence}
        try:
            with self._files.open(split) as batches:
                for batch in batches:
                    rows = self._rows(split, batch, names, fixed)
                    rows.add_to(evidence)
                    yield self._table(split, rows)
        finally:  # A limit stops early, and its rows rest on the guess too.
            if evidence:
                report([split.path, as_json(evidence)])

    @property
    def _delimiter(self) -> bytes:
        return b"\x01"  # As between Hive's fields, a comma in a number is part of it.

    @property
    def _files(self) -> RecordFiles:
        options = self.request.options
        return RecordFiles(self.open, self.splittable, options, self.options, self.layout)

    def _sample(
        self, file: FileSplit, names: Sequence[str], most: int, see: Callable[[Rows], None]
    ) -> int:
        seen = 0
        with Attempt().active(), self._files.open(file) as batches:
            for batch in batches:
                starts = batch.records.starts
                first = batch.records.pick(starts - starts[0] < most - seen)
                ended = batch.ended or len(first) < len(starts)
                see(self._rows(file, replace(batch, records=first, ended=ended), names, {}))
                if (seen := seen + len(batch.records.span()) + 1) >= most:
                    break
        return seen

    def _observe(self, splits: Sequence[FileSplit]) -> dict[str, Evidence]:
        evidence = self._undecided()
        names = self._to_read(list(evidence))
        with Attempt().active():  # Bad records are counted when they are read, not here.
            for split in splits:
                with self._files.open(split) as batches:
                    for batch in batches:
                        self._rows(split, batch, names, {}).add_to(evidence)
        return evidence

    def _rows(
        self,
        split: FileSplit,
        batch: Batch,
        names: Sequence[str],
        conversions: Mapping[str, Conversion],
    ) -> Rows:
        """Read some columns. Those with `conversions` may already have their types."""

        def set_aside(bad: BadRecord) -> None:
            reject(bad.rejected(split.path))

        fields = Fields.of(batch.records, self.layout, batch.encoding, names, batch.ended)
        locale, null = Locale(self.options, self._delimiter), self.options.null
        if null == ("",):
            hints = self._hints(conversions, locale)
            columns = fields.columns([hints.get(name, Target()) for name in names])
        else:  # A marker such as -999 must be seen before it is parsed.
            columns = [
                null_if(fill(each, ""), null) for each in fields.columns([Target()] * len(names))
            ]
        rows = Rows(dict(zip(names, columns, strict=True)), len(fields.rows), 0, locale)
        handler = set_aside if self.request.options.on_error == "skip" else None
        return convert_given(rows, self.given, fields.bad_records, fields.bad_value, handler)
