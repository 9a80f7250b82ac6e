"""Leave out the folders and row groups in which no row can pass a filter.

Arrow's own test against statistics forgets NaN, which they leave out, and so drops rows.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.formats.parquet.file import ParquetFile
from etl.formats.splits import FileSplit
from etl.sources.files.partitions import partition_column
from etl.values.expression_literals import with_exact_constants

_ORDERED = (
    pa.types.is_integer,
    pa.types.is_float32,
    pa.types.is_float64,
    pa.types.is_decimal,
    pa.types.is_date32,
    pa.types.is_timestamp,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_large_string,
)


def matching_files(
    files: Sequence[FileSplit], keys: Sequence[pa.Field], schema: pa.Schema, filter: pc.Expression
) -> list[FileSplit]:
    """Keep the files whose partition values may pass."""
    examples = {file.partition: file for file in files}
    facts = [reduce(and_, (_value_of(file, key) for key in keys)) for file in examples.values()]
    kept = dict(zip(examples, _possible(facts, schema, filter), strict=True))
    return [file for file in files if kept[file.partition]]


def _value_of(file: FileSplit, key: pa.Field) -> pc.Expression:
    if key.name not in dict(file.partition):
        return pc.scalar(True)  # The file may store the column itself.
    value = partition_column(file.path, file.partition, key, 1)[0]
    return pc.field(key.name) == value if value.is_valid else pc.field(key.name).is_null()


def matching_groups(
    file: ParquetFile,
    known: Sequence[pa.Field],
    groups: Sequence[int],
    schema: pa.Schema,
    filter: pc.Expression,
) -> list[int]:
    """Keep the row groups in which every column may hold a value that passes."""
    text = str(filter)
    for index, stored in file.comparable(known).items():
        name = stored.name
        if name not in text or name not in schema.names:
            continue
        kind = schema.field(name).type
        if stored.type == kind and any(is_a(kind) for is_a in _ORDERED):
            chunks = [file.metadata.row_group(group).column(index) for group in groups]
            cases = [
                (group, case)
                for group, chunk in zip(groups, chunks, strict=True)
                for case in _cases(pc.field(name), kind, chunk.statistics)
            ]
            possible = _possible([case for _, case in cases], schema, filter)
            groups = sorted({group for (group, _), ok in zip(cases, possible, strict=True) if ok})
    return list(groups)


def _cases(
    column: pc.Expression, kind: pa.DataType, statistics: pq.Statistics | None
) -> Iterator[pc.Expression]:
    """Yield conditions of which each value in a column chunk meets at least one."""
    try:
        if statistics is None or not statistics.has_min_max:
            raise ValueError("no bounds")
        if statistics.min != statistics.min or statistics.max != statistics.max:
            raise ValueError("older writers let NaN into the bounds")
        low, high = pa.scalar(statistics.min, kind), pa.scalar(statistics.max, kind)
    except (ValueError, OverflowError, pa.ArrowException):
        yield pc.scalar(True)
        return
    yield (column >= low) & (column <= high)
    if not statistics.has_null_count or statistics.null_count:
        yield column.is_null()
    if pa.types.is_floating(kind):
        yield column == pa.scalar(math.nan, kind)


def _possible(facts: list[pc.Expression], schema: pa.Schema, filter: pc.Expression) -> list[bool]:
    """Say for each fact whether a row of which it is true might pass the filter."""
    # Imported late: it loads pandas, which only a filtered read should wait for.
    from pyarrow import dataset, fs

    # Arrow offers its simplifier only through datasets. These paths are never opened.
    paths = [f"/{index}" for index in range(len(facts))]
    try:
        fragments = dataset.FileSystemDataset.from_paths(
            paths, schema, dataset.IpcFileFormat(), fs.LocalFileSystem(), partitions=facts
        ).get_fragments(with_exact_constants(filter, schema))
        kept = {fragment.path for fragment in fragments}
    except pa.ArrowException:  # The filter is a hint here, and its own step reports its faults.
        return [True] * len(facts)
    return [path in kept for path in paths]
