"""The aggregations that have names. They give what SQL gives."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.ops.aggregate.aggregation import Aggregation, States
from etl.ops.aggregate.distinct import distinct, merge_distinct
from etl.ops.aggregate.groups import Groups
from etl.values.arrays import Vector, to_arrow, to_integers, to_numpy
from etl.values.spelling import is_number


def _size(groups: Groups, values: pa.Array) -> pa.Array:
    return to_arrow(groups.sizes)


def _add_counts(groups: Groups, counts: pa.Array) -> pa.Array:
    totals = np.zeros(groups.length, np.int64)
    np.add.at(totals, groups.ids, to_numpy(counts, np.int64))
    return to_arrow(totals)


def _is_whole(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_boolean(kind))


def _sum(groups: Groups, values: pa.Array) -> pa.Array:
    # A running total may pass 64 bits although the final one does not.
    if pa.types.is_duration(values.type):
        values = values.view(pa.int64())
    return groups.whole_sum(values) if _is_whole(values.type) else groups.sum(values)


def _add_sums(groups: Groups, sums: pa.Array) -> pa.Array:
    if pa.types.is_decimal(sums.type):
        return groups.decimal_sum(sums, sums.type)
    return _sum(groups, sums)


def _sum_type(kind: pa.DataType) -> pa.DataType:
    if _is_whole(kind):
        return kind if kind == pa.uint64() else pa.int64()
    if pa.types.is_decimal(kind):
        wide = kind.precision > 38
        return pa.decimal256(76, kind.scale) if wide else pa.decimal128(38, kind.scale)
    return pa.float64() if pa.types.is_floating(kind) else kind


def _require_numbers(values: pa.Array) -> pa.Array:
    kind = values.type
    if not (is_number(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)):
        raise pa.ArrowTypeError(f"{kind} is not a number")
    return values


def _floats(values: pa.Array) -> pa.Array:
    return values.cast(pa.float64(), safe=False)


def _sum_and_count(groups: Groups, values: pa.Array) -> States:
    return _sum(groups, _require_numbers(values)), groups.count(values)


def _add_sums_and_counts(groups: Groups, sums: pa.Array, counts: pa.Array) -> States:
    return _add_sums(groups, sums), _add_counts(groups, counts)


def _mean(sums: pa.Array, counts: pa.Array) -> pa.Array:
    return pc.divide(_floats(sums), _floats(counts))


def _moments(groups: Groups, values: pa.Array) -> States:
    kind = _require_numbers(values).type
    if not (pa.types.is_decimal(kind) or kind in (pa.int64(), pa.uint64())):
        values = _floats(values)
    groups, values = groups.without_nulls(values)
    zeros = np.zeros(len(values))
    return _pool(groups, zeros + 1, values, zeros, zeros)


def _add_moments(groups: Groups, *moments: pa.Array) -> States:
    counts, distances, squares = (to_numpy(moments[i], np.float64) for i in (0, 2, 3))
    seen = counts > 0
    groups, origins = groups.without_nulls(moments[1])
    return _pool(groups, counts[seen], origins, distances[seen], squares[seen])


def _pool(
    groups: Groups, counts: Vector, origins: pa.Array, distances: Vector, squares: Vector
) -> States:
    """Merge samples, each a count, a mean and a sum of squared deviations (Chan's method).

    The mean is kept as one of the values, unrounded, and a distance from it. That loses nothing
    where the values are far larger than their spread.
    """

    def total(weights: Vector) -> Vector:
        return np.bincount(groups.ids, weights, groups.length).astype(np.float64, copy=False)

    chosen = np.full(groups.length, -1)
    chosen[groups.ids] = np.arange(len(origins))
    with np.errstate(invalid="ignore", over="ignore"):
        means = _differences(origins, chosen[groups.ids]) + distances
        count = total(counts)
        mean = total(counts * means) / np.maximum(count, 1)
        square = total(squares + counts * (means - mean[groups.ids]) ** 2)
    origin = origins.take(to_arrow(chosen, chosen >= 0))
    return to_arrow(count), origin, to_arrow(mean), to_arrow(square)


def _differences(values: pa.Array, rows: Vector) -> Vector:
    """Subtract from each value the one in another row, and only then round to a float."""
    kind = values.type
    if pa.types.is_floating(kind):
        floats = to_numpy(values, np.float64)
        return floats - floats.take(rows)
    if pa.types.is_integer(kind) and len(values):
        numbers = to_integers(values)
        if int(numbers.max()) - int(numbers.min()) < 2**63:
            return (numbers - numbers.take(rows)).view(np.int64).astype(np.float64)
    # 32 bits at a time from the top, so nothing overflows, and nothing rounds until it is large.
    words = to_numpy(values, np.uint32).reshape(-1, kind.byte_width // 4).T
    top = words[-1] if kind == pa.uint64() else words[-1].view(np.int32)
    result = np.zeros(len(values))
    for word in (top, *words[:-1][::-1]):
        digits = word.astype(np.float64)
        digits -= digits.take(rows)
        result *= 2.0**32
        result += digits
    return result / 10.0**kind.scale if pa.types.is_decimal(kind) else result


def _var(counts: pa.Array, origins: pa.Array, distances: pa.Array, squares: pa.Array) -> pa.Array:
    freedom = to_numpy(counts, np.float64) - 1
    return to_arrow(to_numpy(squares, np.float64) / np.maximum(freedom, 1), freedom > 0)


def _std(*moments: pa.Array) -> pa.Array:
    return pc.sqrt(_var(*moments))


def _truths(values: pa.Array) -> pa.Array:
    numbers = values if _is_whole(values.type) else _floats(_require_numbers(values))
    return numbers.cast(pa.bool_())


def _any(groups: Groups, values: pa.Array) -> pa.Array:
    return groups.max(_truths(values))


def _all(groups: Groups, values: pa.Array) -> pa.Array:
    return groups.min(_truths(values))


def _join_lists(groups: Groups, lists: pa.Array) -> pa.Array:
    groups, items = groups.flatten(lists)
    return groups.lists(items)


def _same(kind: pa.DataType) -> pa.DataType:
    return kind


SIZE = Aggregation("size", _size, _add_counts)

BUILT_IN = {
    each.name: each
    for each in (
        Aggregation("sum", _sum, _add_sums, result_type=_sum_type),
        Aggregation("count", Groups.count, _add_counts),
        SIZE,
        Aggregation("min", Groups.min, Groups.min, result_type=_same),
        Aggregation("max", Groups.max, Groups.max, result_type=_same),
        Aggregation("mean", _sum_and_count, _add_sums_and_counts, _mean),
        Aggregation("var", _moments, _add_moments, _var),
        Aggregation("std", _moments, _add_moments, _std),
        Aggregation("first", Groups.first, Groups.first, result_type=_same),
        Aggregation("last", Groups.last, Groups.last, result_type=_same),
        Aggregation("any", _any, _any),
        Aggregation("all", _all, _all),
        Aggregation("list", Groups.lists, _join_lists, result_type=pa.list_),
        Aggregation("nunique", distinct, merge_distinct, pc.list_value_length),
    )
}
