"""Leave out the manifests and data files in which no row can meet a condition.

PyIceberg's own evaluators take NULL and NaN otherwise than our filters do, and round constants.
"""

import functools
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyiceberg import transforms
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import DataFile, FileFormat, ManifestFile
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema

from etl.sources.iceberg.conditions import ColumnTest, Condition

_Transform = transforms.Transform[Any, Any]


@dataclass(frozen=True)
class _Values:
    """What some rows may hold in a column. Those that are `ordinary` are neither NULL nor NaN."""

    nulls: bool
    nans: bool
    ordinary: bool
    low: Any = None
    high: Any = None

    def may_meet(self, sign: str, constants: Sequence[Any]) -> bool:
        """`constants` are sorted, and only "=" may have more than one."""
        if sign in ("null", "nan", "valid"):
            return {"null": self.nulls, "nan": self.nans, "valid": self.ordinary or self.nans}[sign]
        low, high = self.low, self.high
        # Older writers let NaN into the bounds.
        if not self.ordinary or low is None or high is None or low != low or high != high:
            return self.ordinary
        if sign == "=":
            at = bisect_left(constants, low)
            return at < len(constants) and bool(constants[at] <= high)
        (value,) = constants
        if sign == "<>":
            return not low == value == high
        bound = low if sign[0] == "<" else high
        return sign[-1] == "=" if bound == value else bool(bound < value) == (sign[0] == "<")


class ConditionPruner:
    """Judges by partition values, and by the statistics that manifests keep of each file."""

    def __init__(
        self, condition: Condition, schema: Schema, specs: dict[int, PartitionSpec]
    ) -> None:
        self._condition, self._specs = condition, specs
        self._types = {field.field_id: field.field_type for field in schema.fields}
        self._projected = functools.cache(self._project)
        self._sorted = functools.cache(lambda test: sorted(test.constants))

    def keeps_manifest(self, manifest: ManifestFile) -> bool:
        if not (summaries := manifest.partitions):
            return True

        def may_meet(test: ColumnTest) -> bool:
            for at, field in self._fields(manifest.partition_spec_id, test):
                kind, summary = field.transform.result_type(self._types[test.id]), summaries[at]
                bounds = summary.lower_bound, summary.upper_bound
                nulls, nans = summary.contains_null, summary.contains_nan is not False
                ordinary = bounds != (None, None) or not nulls
                values = _Values(nulls, nans, ordinary, *_decoded(kind, bounds))
                if not self._partitions_may_meet(test, field.transform, values):
                    return False
            return True

        return _holds(self._condition, may_meet)

    def keeps_file(self, file: DataFile) -> bool:
        def may_meet(test: ColumnTest) -> bool:
            for at, field in self._fields(file.spec_id, test):
                value = file.partition[at]
                nulls, nans = value is None, value != value
                values = _Values(nulls, nans, not (nulls or nans), value, value)
                if not self._partitions_may_meet(test, field.transform, values):
                    return False
            return self._statistics(file, test.id).may_meet(test.sign, self._sorted(test))

        return _holds(self._condition, may_meet)

    def _fields(self, spec_id: int, test: ColumnTest) -> Iterator[tuple[int, PartitionField]]:
        """Yield the partition fields that are made from a test's column, with their places."""
        for at, field in enumerate(self._specs[spec_id].fields):
            is_void = isinstance(field.transform, transforms.VoidTransform)
            is_known = field.transform.can_transform(self._types[test.id])
            if field.source_id == test.id and is_known and not is_void:
                yield at, field

    def _partitions_may_meet(
        self, test: ColumnTest, transform: _Transform, values: _Values
    ) -> bool:
        if (projected := self._projected(test, transform)) is None:
            return values.ordinary
        if isinstance(transform, transforms.TimeTransform) and (values.low or 0) <= 0:
            # Up to its version 0.10, Iceberg numbered the periods before 1970 one too high.
            values = replace(values, low=None if values.low is None else values.low - 1)
        if _may_have_wrapped(transform, values.high):
            values = replace(values, low=None)
        return values.may_meet(*projected)

    def _project(self, test: ColumnTest, transform: _Transform) -> tuple[str, list[Any]] | None:
        """Return what the partition value of a row that meets a test must meet, if anything."""
        kind = self._types[test.id]
        if not test.constants or isinstance(transform, transforms.IdentityTransform):
            return test.sign, sorted(test.constants)
        if test.sign == "<>" or (test.sign != "=" and not transform.preserves_order):
            return None
        constants = test.constants
        if test.sign in ("<", ">") and isinstance(constants[0], int):
            # So that "before the 2nd" does not keep the partition of the 2nd.
            constants = (constants[0] + (1 if test.sign == ">" else -1),)
        try:
            images: list[Any] = list(map(transform.transform(kind), constants))
        except (OverflowError, ValueError):  # Python has no years beyond 9999.
            return None
        return test.sign[0].strip("=") + "=", sorted(images)

    def _statistics(self, file: DataFile, field_id: int) -> _Values:
        kind = self._types[field_id]
        counts = (file.value_counts, file.null_value_counts, file.nan_value_counts)
        total, nulls, nans = ((each or {}).get(field_id) for each in counts)
        low, high = ((each or {}).get(field_id) for each in (file.lower_bounds, file.upper_bounds))
        if file.file_format == FileFormat.ORC and str(kind).startswith("timestamp"):
            low = high = None  # Some writers of ORC round them to milliseconds.
        ordinary = total is None or total > (nulls or 0) + (nans or 0)
        may_be_nan = nans != 0 and str(kind) in ("float", "double")
        return _Values(nulls != 0, may_be_nan, ordinary, *_decoded(kind, (low, high)))


def _may_have_wrapped(transform: _Transform, value: Any) -> bool:
    """In Java, rounding down the lowest integers gives some of the highest."""
    if not isinstance(transform, transforms.TruncateTransform) or not isinstance(value, int):
        return False
    return any(0 < end - value <= transform.width for end in (2**31, 2**63))


def _holds(condition: Condition, may_meet: Callable[[ColumnTest], bool]) -> bool:
    if isinstance(condition, ColumnTest):
        return may_meet(condition)
    return (all if condition.every else any)(_holds(part, may_meet) for part in condition.parts)


def _decoded(kind: Any, bounds: Sequence[bytes | None]) -> list[Any]:
    try:
        return [None if each is None else from_bytes(kind, each) for each in bounds]
    except (struct.error, UnicodeDecodeError):  # A date that became a timestamp, or cut text.
        return [None, None]
