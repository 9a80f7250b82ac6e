"""Turn a block into typed rows, or into evidence on its columns' types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from etl.formats.csv.dialect import Dialect
from etl.formats.csv.fields import Hints, parse, sift
from etl.formats.csv.records import Block, Flaw
from etl.formats.csv.values import Reading, Style, explain
from etl.values.arrays import to_arrow
from etl.values.misfits import misfit_rows


@dataclass(frozen=True)
class Rows:
    """The good rows of a block. Columns of a given type are converted, and hinted ones may be."""

    columns: dict[str, pa.Array]
    count: int
    empty_rows: int


def read_rows(
    block: Block,
    dialect: Dialect,
    style: Style,
    names: Sequence[str],
    given: Mapping[str, pa.Field],
    hints: Hints,
    on_flaw: Callable[[Flaw], None] | None,
) -> Rows:
    """Read some columns. A bad record goes to `on_flaw`, or without that is raised."""
    table, sifted = parse(block, dialect, style.options.null, names or dialect.names[:1], hints)
    # `parse` gives one chunk, which `combine_chunks` would copy.
    texts = {name: table[name].chunk(0) for name in names}
    columns = {n: _convert(v, given[n], style) if n in given else v for n, v in texts.items()}
    flaws = list(sifted.flaws) if sifted else []
    bad: dict[int, Flaw] = {}
    for name in [name for name, values in columns.items() if values is None]:
        sifted = sifted or sift(block, dialect)
        field, values = given[name], texts[name]
        convert = partial(_convert, field=field, style=style)
        for row in misfit_rows(values, convert, every=on_flaw is not None):
            bad.setdefault(row, sifted.flaw(row, explain(values[row].as_py(), field, style), name))
    for flaw in sorted([*flaws, *bad.values()], key=lambda flaw: flaw.offset):
        if on_flaw is None:
            raise flaw
        on_flaw(flaw)
    if bad:
        kept = to_arrow(np.delete(np.arange(table.num_rows), list(bad)))
        texts = {name: values.take(kept) for name, values in texts.items()}
        columns = {n: _convert(v, given[n], style) if n in given else v for n, v in texts.items()}
    return Rows(columns, table.num_rows - len(bad), sifted.empty_rows if sifted else 0)


def _convert(values: pa.Array, field: pa.Field, style: Style) -> pa.Array | None:
    done = Reading(field.type, given=True).convert(values, style)
    return None if done is None or (done.null_count and not field.nullable) else done
