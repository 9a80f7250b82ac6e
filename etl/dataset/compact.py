"""Join the small parts of an output."""

import functools
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from etl.dataset import Dataset
from etl.engine.run.connect import current_executor
from etl.engine.run.runner import Runner
from etl.formats.options import Size, parse_size
from etl.formats.recorded import format_of
from etl.result import Result
from etl.sinks.files.base import Base
from etl.sinks.files.compaction import SmallParts
from etl.sinks.files.stored import require_readable
from etl.sinks.folder.target import WriteArguments
from etl.sinks.paths import look_at, sink_for, target_for
from etl.storage import manifest, resolve_output


def compact(
    path: str | os.PathLike[str],
    *,
    part_size: Size = "128MiB",
    storage_options: Mapping[str, Any] | None = None,
) -> Result:
    """Join the small parts of an output folder, all or nothing. Incremental loads go on as before.

    Parameters
    ----------
    part_size
        About how large a joined part may be. Parts of over half that size stay as they are.

    Returns
    -------
    Result
        The rows, bytes and files of the joined parts.

    Examples
    --------
    >>> for night in range(3):
    ...     _ = etl.read_csv("sales.csv").write_parquet("sales", mode="append")
    >>> etl.compact("sales").rows, len(etl.verify("sales").files)
    (9, 1)
    """
    size = parse_size(part_size, "part_size")
    store, folder = resolve_output(path, storage_options)
    record = look_at(store, folder, lambda s: manifest.require(s, folder, "it cannot be compacted"))
    arguments = WriteArguments(
        mode="append", partition_by=record.partition_by, storage_options=storage_options
    )
    target = target_for(path, format_of(record.format), arguments)
    require_readable(target.format, "Compaction")
    base = Base(target.url, record.schema, record.files, 0, record)
    inspect = functools.partial(Runner(current_executor()).map, "inspect")
    parts = target.parts_of(inspect, base, record.schema)
    small = SmallParts.of(record.schema, parts, size)
    if not (small.groups or small.replaced_in(base)):  # A write would end a merge that is running.
        return Result(target.url, rows=0, bytes=0, files=[], counters=Counter())
    return Dataset(small).write(sink_for(target))
