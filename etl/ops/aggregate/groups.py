"""Reductions of an array by group, with SQL's treatment of NULL, NaN and overflow."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.cached import cached_property
from etl.ops.aggregate.text_extremes import extreme_texts
from etl.values.arrays import (
    Vector,
    bitmap,
    is_bytes,
    list_offsets,
    offsets_of,
    present,
    to_arrow,
    to_numpy,
    whole,
)
from etl.values.times import has_ticks

_ROOM_FOR_SUMS = 18  # digits, so 10^18 rows
_WORST = {
    ("min", "i"): 2**63 - 1,
    ("max", "i"): -(2**63),
    ("min", "f"): np.nan,
    ("max", "f"): -np.inf,
}


@dataclass(frozen=True, eq=False)
class Groups:
    """Which group each row is in. Every method returns one value for each group, in order.

    Attributes
    ----------
    ids
        A NumPy array with the group of each row, counted from 0.
    length
        The number of groups.

    Examples
    --------
    >>> import numpy as np
    >>> from etl.ops.aggregate import Groups
    >>> Groups(np.array([0, 1, 0]), 2).sum(pa.array([1, None, 2])).to_pylist()
    [3, None]
    """

    ids: Vector
    length: int

    @classmethod
    def sized(cls, ids: Vector, sizes: Vector) -> "Groups":
        """Make groups whose `sizes` are known already."""
        groups = cls(ids, len(sizes))
        vars(groups)["sizes"] = sizes
        return groups

    @classmethod
    def starting_at(cls, starts: Vector, row_count: int) -> "Groups":
        """Make groups of neighbouring rows."""
        ids = np.zeros(row_count, np.int64)
        ids[starts[1:]] = 1
        return cls.sized(np.cumsum(ids, out=ids), np.diff(starts, append=row_count))

    @cached_property
    def sizes(self) -> Vector:
        """The number of rows in each group, as a NumPy array."""
        return np.bincount(self.ids, minlength=self.length)

    def count(self, values: pa.Array) -> pa.Array:
        """Count the values that are not NULL."""
        return to_arrow(self.without_nulls(values)[0].sizes)

    def sum(self, values: pa.Array) -> pa.Array:
        """Add numbers up: floats as float64, integers as int64, decimals as wider decimals.

        NULLs are skipped, and give NULL if there is nothing else. Overflow is an error.
        """
        kind = values.type
        if pa.types.is_null(kind):
            return pa.nulls(self.length)
        groups, values = self.without_nulls(values)
        if pa.types.is_floating(kind):
            floats = to_numpy(values.cast(pa.float64()), np.float64)
            totals = np.bincount(groups.ids, floats, self.length)
            return to_arrow(totals.astype(np.float64, copy=False), groups.sizes > 0)
        if pa.types.is_decimal(kind):
            roomy = kind.precision <= 38 - _ROOM_FOR_SUMS
            return groups.decimal_sum(
                values, pa.decimal128(38, kind.scale) if roomy else pa.decimal256(76, kind.scale)
            )
        if not (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
            raise pa.ArrowTypeError(f"{kind} is not a number")
        return groups.whole_sum(values).cast(pa.int64())

    def whole_sum(self, values: pa.Array) -> pa.Array:
        """Add integers or booleans up exactly: as int64, or if a sum may need more as a decimal."""
        groups, values = self.without_nulls(values)
        numbers = _as_int64(values)
        if numbers is None or (small := groups._small_sum(numbers)) is None:
            return groups.decimal_sum(values, pa.decimal128(38, 0))
        return to_arrow(small, groups.sizes > 0)

    def decimal_sum(self, values: pa.Array, kind: pa.DataType) -> pa.Array:
        """Add integers or decimals up exactly, as `kind`: a wide decimal of the same scale."""
        groups, values = self.without_nulls(values)
        unscaled = _as_int64(values)
        small = None if unscaled is None else groups._small_sum(unscaled)
        if small is not None:
            return _restored(small, groups.sizes > 0, kind)
        rough = to_numpy(values.cast(pa.float64(), safe=False), np.float64)
        _require_room(np.bincount(groups.ids, rough), kind, "sum")
        return groups._reduce("sum", values.cast(kind), None)

    def _small_sum(self, numbers: Vector) -> Vector | None:
        """Add up in 64 bits, if no sum can need more."""
        largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
        if largest * int(self.sizes.max(initial=0)) >= 2**63:
            return None
        totals = np.zeros(self.length, np.int64)
        np.add.at(totals, self.ids, numbers)
        return totals

    def min(self, values: pa.Array) -> pa.Array:
        """Find the least value that is not NULL. NaN is greater than any number."""
        return self._extreme("min", values, np.fmin)

    def max(self, values: pa.Array) -> pa.Array:
        """Find the greatest value that is not NULL. NaN is greater than any number."""
        return self._extreme("max", values, np.maximum)

    def _extreme(self, name: str, values: pa.Array, choose: np.ufunc) -> pa.Array:
        if isinstance(values, pa.ExtensionArray):
            return values.type.wrap_array(self._extreme(name, values.storage, choose))
        kind = values.type
        groups, values = self.without_nulls(values)
        if is_bytes(kind):
            return extreme_texts(groups.ids, self.length, values, greatest=name == "max")
        if pa.types.is_floating(kind):
            numbers = to_numpy(values.cast(pa.float64()), np.float64)
        elif (integers := _as_int64(values)) is not None:
            numbers = integers
        else:
            return groups.reduce(name, values)
        best = np.full(self.length, _WORST[name, numbers.dtype.kind], numbers.dtype)
        with np.errstate(invalid="ignore"):
            choose.at(best, groups.ids, numbers)
        return _restored(best, groups.sizes > 0, kind)

    def first(self, values: pa.Array) -> pa.Array:
        """Take the value of the first row, be it NULL."""
        rows = np.full(self.length, len(self.ids))
        np.minimum.at(rows, self.ids, np.arange(len(self.ids)))
        return values.take(to_arrow(rows, rows < len(self.ids)))

    def last(self, values: pa.Array) -> pa.Array:
        """Take the value of the last row, be it NULL."""
        rows = np.full(self.length, -1)
        np.maximum.at(rows, self.ids, np.arange(len(self.ids)))
        return values.take(to_arrow(rows, rows >= 0))

    def lists(self, values: pa.Array) -> pa.Array:
        """Collect the values in order, NULLs too."""
        return pa.LargeListArray.from_arrays(
            to_arrow(offsets_of(self.sizes)), values.take(to_arrow(self.order()))
        )

    def flatten(self, lists: pa.Array) -> tuple["Groups", pa.Array]:
        """Return the items of a list in each row, and the groups that they are in."""
        ids = np.repeat(self.ids, np.diff(list_offsets(lists)))
        return Groups(ids, self.length), lists.flatten()

    def reduce(
        self, function: str, values: pa.Array, options: pc.FunctionOptions | None = None
    ) -> pa.Array:
        """Apply one of Arrow's grouped aggregations, such as "product". Overflow is an error."""
        result = self._reduce(function, values, options)
        exact = pa.types.is_integer(result.type) or pa.types.is_decimal(result.type)
        if exact and function in ("sum", "product"):
            rough = self._reduce(function, values.cast(pa.float64(), safe=False), options)
            _require_room(to_numpy(rough.drop_null(), np.float64), result.type, function)
        return result

    def _reduce(
        self, function: str, values: pa.Array, options: pc.FunctionOptions | None
    ) -> pa.Array:
        grouped = self._rows(values).group_by("id", use_threads=False)
        return self._in_order(grouped.aggregate([("value", function, options)]))

    def _rows(self, values: pa.Array) -> pa.Table:
        return pa.Table.from_arrays([to_arrow(self.ids), values], ["id", "value"])

    def _in_order(self, found: pa.Table) -> pa.Array:
        """Take a table of groups and their results. A group that it lacks gets NULL."""
        places = np.full(self.length, -1)
        places[to_numpy(whole(found["id"]), self.ids.dtype)] = np.arange(len(found))
        return whole(found.column(1)).take(to_arrow(places, places >= 0))

    def without_nulls(self, values: pa.Array) -> tuple["Groups", pa.Array]:
        """Return the values that are not NULL, and the groups that they are in."""
        if not values.null_count:
            return self, values
        valid = present(values)
        return Groups(self.ids[valid], self.length), values.filter(to_arrow(valid))

    def order(self) -> Vector:
        """Return the row numbers group by group, each group's in order."""
        # Plain sorting is several times faster than a stable argsort.
        shift = len(self.ids).bit_length()
        tagged = self.ids.astype(np.int64) << shift | np.arange(len(self.ids))
        tagged.sort()
        return tagged & ((1 << shift) - 1)


def _as_int64(values: pa.Array) -> Vector | None:
    """Return integers, ticks, or the digits of decimals, if all of them fit 64 bits."""
    kind = values.type
    if kind == pa.uint64():
        numbers = to_numpy(values, np.int64)
        return numbers if numbers.min(initial=0) >= 0 else None
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return to_numpy(values.cast(pa.int64()), np.int64)
    if not (pa.types.is_decimal(kind) or has_ticks(kind)):
        return None
    if kind.byte_width <= 8:
        return to_numpy(values, f"i{kind.byte_width}").astype(np.int64, copy=False)
    words = to_numpy(values, np.int64).reshape(-1, kind.byte_width // 8)
    low = words[:, 0].copy()
    fits = kind.precision <= 18 or (words[:, 1:] == (low >> 63)[:, None]).all()
    return low if fits else None


def _restored(numbers: Vector, valid: Vector, kind: pa.DataType) -> pa.Array:
    """Undo `_as_int64`, or a cast to float64."""
    if not (pa.types.is_decimal(kind) or has_ticks(kind)):
        return to_arrow(numbers, valid).cast(kind)
    if kind.byte_width <= 8:
        return to_arrow(numbers.astype(f"i{kind.byte_width}"), valid).view(kind)
    words = np.empty((len(numbers), kind.byte_width // 8), np.int64)
    words[:, 0] = numbers
    words[:, 1:] = (numbers >> 63)[:, None]
    return pa.Array.from_buffers(kind, len(numbers), [bitmap(valid), pa.py_buffer(words)])


def _require_room(rough: Vector, kind: pa.DataType, what: str) -> None:
    """Arrow overflows without an error, so check the range on the same results in floats."""
    if pa.types.is_decimal(kind):
        limit = 10.0 ** (kind.precision - kind.scale)
    else:
        limit = float(np.iinfo(str(kind)).max) * (1 - 1e-9)  # The floats may have rounded down.
    if (np.abs(rough) >= limit).any():
        raise OverflowError(f"a {what} does not fit {kind}")
