"""A table's data files, as a merge reads them back."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from etl.iceberg.reading import DataPart
from etl.sinks.iceberg.metrics import bound_value
from etl.storage.manifest import FileEntry
from etl.values.times import has_ticks


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredFile(DataPart):
    """A `Part`. `bounds` has the lower and upper bounds of some columns, where both are known."""

    entry: FileEntry
    bounds: Mapping[str, tuple[bytes, bytes]]

    def may_hold(self, name: str, values: pa.Array) -> bool:
        if name not in self.bounds:
            return True
        type_ = self.schema.field(name).type
        if pa.types.is_floating(type_) or getattr(type_, "storage_type", type_) != values.type:
            return True  # Bounds leave NaN out, and a wider type may sort in another way.
        if type_ == pa.uuid():
            return True  # Some writers compare UUIDs as signed numbers.
        lower, upper = (bound_value(type_, each) for each in self.bounds[name])

        def value_at(index: int) -> Any:
            value = values[index].value if has_ticks(type_) else values[index].as_py()
            return value.encode() if isinstance(value, str) else value

        places = range(len(values) - values.null_count)  # NULL sorts last.
        first = bisect.bisect_left(places, lower, key=value_at)
        return first in places and value_at(first) <= upper
