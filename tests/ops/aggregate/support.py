"""Run a grouping by hand, as the shuffle does."""

import pickle

import pyarrow as pa

from etl.ops.aggregate import Grouping
from etl.ops.partitioner import Partitioner


def reducers(grouping, maps, keys_recur=True):
    """Return each reducer's tables. `maps` holds the tables of each map task."""
    runs = [run for tables in maps for run in grouping.combine(tables)]
    partitioner = Partitioner(grouping.partitions or 1)
    dealt = [partitioner.split(run, grouping.keys_of) for run in runs]
    shares = zip(*pickle.loads(pickle.dumps(dealt)), strict=True)
    return [list(grouping.reduce(share, keys_recur=keys_recur)) for share in shares]


def cut(table, rows):
    return [table[start : start + rows] for start in range(0, max(len(table), 1), rows)]


def aggregate(table, keys=(), *, rows=2, partitions=1, **measures):
    """Aggregate a table in map tasks of `rows` rows."""
    table = pa.table(table)
    grouping = Grouping.aggregating(keys, measures, partitions)
    maps = [cut(split, max(1, rows // 3)) for split in cut(table, rows)]
    result = pa.concat_tables(each for tables in reducers(grouping, maps) for each in tables)
    result.validate(full=True)
    assert result.schema == grouping.output_schema(table.schema)
    return result


def one(values, function, rows=2):
    """Aggregate one column without a key."""
    return aggregate({"v": values}, rows=rows, result=("v", function))["result"][0].as_py()
