"""A sample of the rows that a load brought, by which they are found again in other files.

A table's history may no longer say whether another engine compacted those rows or dropped them.
The sample holds only hashes, one for each value.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pyarrow as pa

from etl.iceberg.reading import DataPart
from etl.sinks.files.fitting import Fitting
from etl.sinks.files.merge_inputs import hash_values
from etl.values.arrays import to_arrow

_ROWS = 32
_FIRST_BATCHES = 4

Hashes = dict[str, list[int]]
"""For each column, by its name and type, the hash of its value in each sampled row."""


def _label(column: pa.Field) -> str:
    return f"{column.name}: {column.type}"


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _ROWS)).astype(np.int64)


def sampled(tables: Iterator[pa.Table], fitting: Fitting, into: list[Hashes]) -> Iterator[pa.Table]:
    """Pass a task's rows on, and hash a few of them as the table will hold them."""
    for table in tables:
        if table.num_rows and len(into) < _FIRST_BATCHES:
            some = pa.concat_tables(table.slice(at, 1) for at in _spread(len(table)).tolist())
            rows = fitting.fit(some)
            # In a column that the new rows lack, a merge may keep the earlier values.
            given = (each for each in rows.schema if each.name in table.column_names)
            flat = (each for each in given if not pa.types.is_nested(each.type))
            into.append({_label(each): hash_values(rows, [each.name]).tolist() for each in flat})
        yield table


@dataclass(frozen=True)
class Witness:
    """`folder` holds the files of the last load that brought rows, which left `rows` in all."""

    folder: str = ""
    rows: int = 0
    hashes: Hashes = field(default_factory=dict)

    @classmethod
    def of(cls, folder: str, rows: int, samples: Sequence[Hashes]) -> "Witness":
        hashes = {}
        for label in samples[0]:
            values = [value for sample in samples for value in sample[label]]
            hashes[label] = [values[at] for at in _spread(len(values))]
        return cls(folder, rows, hashes)

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, content: bytes) -> "Witness":
        return cls(**json.loads(content))

    def is_borne_out(self, schema: pa.Schema, parts: Iterable[DataPart]) -> bool:
        """Whether some files hold over half of the sample, by the columns that are as they were."""
        known = {f.name: self.hashes[_label(f)] for f in schema if _label(f) in self.hashes}
        if not known:
            return not self.hashes
        lead = max(known, key=lambda name: len(set(known[name])))
        leads, missing = np.array(known[lead], np.uint64), set(zip(*known.values(), strict=True))
        enough = len(missing) / 2

        def matches(table: pa.Table) -> np.ndarray:
            return np.isin(hash_values(table, [lead]), leads)

        for part in parts:
            # One column rules most files out.
            if any(matches(table).any() for table in part.read([lead])):
                for table in part.read(list(known)):
                    rows = table.filter(to_arrow(matches(table)))
                    hashes = (hash_values(rows, [name]).tolist() for name in known)
                    missing.difference_update(zip(*hashes, strict=True))
                    if len(missing) < enough:
                        return True
        return False
