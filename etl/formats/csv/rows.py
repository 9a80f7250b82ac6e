"""Turn a block into typed rows, or into evidence on its columns' types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from etl.formats.csv.conversion import Conversion, Locale, explain
from etl.formats.csv.fields import TypeHints, parse, triage
from etl.formats.csv.inference import Evidence, observe
from etl.formats.csv.records import BadRecord, Block
from etl.formats.csv.structure import Structure
from etl.values.arrays import to_arrow
from etl.values.misfits import misfit_rows


@dataclass(frozen=True)
class Rows:
    """The good rows of a block. Columns of a given type are converted, and hinted ones may be."""

    columns: dict[str, pa.Array]
    count: int
    empty_rows: int
    locale: Locale

    def add_to(self, evidence: dict[str, Evidence]) -> None:
        """Join what these rows show to the evidence on each column that may not be text."""
        for name, so_far in evidence.items():
            if not so_far.is_text and name in self.columns:
                evidence[name] = so_far & observe(self.columns[name], self.locale)


def read_rows(
    block: Block,
    structure: Structure,
    locale: Locale,
    names: Sequence[str],
    given: Mapping[str, pa.Field],
    hints: TypeHints,
    on_bad: Callable[[BadRecord], None] | None,
) -> Rows:
    """Read some columns. A bad record goes to `on_bad`, or without that is raised."""
    table, triaged = parse(
        block, structure, locale.options.null, names or structure.names[:1], hints
    )
    # `parse` gives one chunk, which `combine_chunks` would copy.
    texts = {name: table[name].chunk(0) for name in names}

    def bad_value(row: int, reason: str, column: str) -> BadRecord:
        nonlocal triaged
        triaged = triaged or triage(block, structure)
        return triaged.bad_value(row, reason, column)

    malformed = triaged.bad_records if triaged else []
    rows = convert_given(Rows(texts, len(table), 0, locale), given, malformed, bad_value, on_bad)
    return replace(rows, empty_rows=triaged.empty_rows) if triaged else rows


def convert_given(
    rows: Rows,
    given: Mapping[str, pa.Field],
    malformed: Sequence[BadRecord],
    bad_value: Callable[[int, str, str], BadRecord],
    on_bad: Callable[[BadRecord], None] | None,
) -> Rows:
    """Convert the columns of a given type, and leave out the rows that do not fit.

    `bad_value` describes such a row from its index, a reason and the column. Together with the
    `malformed` records, those go to `on_bad` in the order of the file, or the first is raised.
    """
    texts, locale = rows.columns, rows.locale
    columns = {n: _convert(v, given[n], locale) if n in given else v for n, v in texts.items()}
    misfits: dict[int, BadRecord] = {}
    for name in [name for name, values in columns.items() if values is None]:
        field, values = given[name], texts[name]
        convert = partial(_convert, field=field, locale=locale)
        for row in misfit_rows(values, convert, every=on_bad is not None):
            reason = explain(values[row].as_py(), field, locale)
            misfits.setdefault(row, bad_value(row, reason, name))
    for bad in sorted([*malformed, *misfits.values()], key=lambda bad: bad.offset):
        if on_bad is None:
            raise bad
        on_bad(bad)
    if misfits:
        kept = to_arrow(np.delete(np.arange(rows.count), list(misfits)))
        texts = {name: values.take(kept) for name, values in texts.items()}
        columns = {n: _convert(v, given[n], locale) if n in given else v for n, v in texts.items()}
    return replace(rows, columns=columns, count=rows.count - len(misfits))


def _convert(values: pa.Array, field: pa.Field, locale: Locale) -> pa.Array | None:
    done = Conversion(field.type, given=True).convert(values, locale)
    return None if done is None or (done.null_count and not field.nullable) else done
