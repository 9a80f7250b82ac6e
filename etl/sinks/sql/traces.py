"""The keys that incremental sources have noted, by which a merge finds the rows that are stale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.databases.writer import Writer
from etl.incremental import Watermark
from etl.sinks.changes import as_rekeyed
from etl.sinks.sql.fitting import fit
from etl.sinks.sql.matching import Key
from etl.sinks.sql.staging import Rows, Staging, marked
from etl.values.arrays import present, to_arrow
from etl.write_job import WriteJob


@dataclass(frozen=True)
class Traces:
    """Staging tables with the keys of the rows that were `read`, and of all that are `listed`."""

    read: Rows | None = None
    listed: Rows | None = None

    def __bool__(self) -> bool:
        return bool(self.read or self.listed)

    def outdated(self, writer: Writer, row: str, sweeps: bool) -> list[str]:
        """Write conditions, of which each says that a row of the table is out of date."""
        conditions = [_is_noted(writer, self.read, row)] if self.read else []
        if sweeps:
            conditions.append(
                f"NOT {_is_noted(writer, self.listed, row)}" if self.listed else "1 = 1"
            )
        return conditions


def _is_noted(writer: Writer, keys: Rows, row: str) -> str:
    matches = Key(writer, keys.columns).equal("etl_noted", row)
    return f"EXISTS (SELECT 1 FROM {keys.sql(writer)} etl_noted WHERE {matches})"


def stage_traces(
    writer: Writer, staging: Staging, rows: Rows, job: WriteJob
) -> tuple[Traces, Sequence[Watermark]]:
    """Load the noted keys. They are given up if a function has made a key that no row had."""
    changes = [each.changes for each in job.watermarks if each.changes]
    files = {
        "read": [job.attachments[name] for each in changes for name in each.key_files],
        "listed": [job.attachments[name] for each in changes for name in each.listed or ()],
    }
    read, listed = (_stage(writer, staging, rows, *each) for each in files.items())
    if read and any(each.lineage.opaque for each in changes):
        with writer.transaction():
            if writer.first("1", f"{rows.sql(writer)} n WHERE NOT {_is_noted(writer, read, 'n')}"):
                return Traces(), list(map(as_rekeyed, job.watermarks))
    return Traces(read, listed), job.watermarks


def _stage(
    writer: Writer, staging: Staging, rows: Rows, use: str, files: list[bytes]
) -> Rows | None:
    if not files:
        return None
    names = pa.ipc.open_stream(files[0]).schema.names
    placements = [each for each in rows.placements if each.given in names]
    keys = staging.table_for(writer, placements, lasting=False, keyed=True, use=use)
    flavour, marker = writer.database.flavour, 0
    with writer.transaction():
        for batch in (batch for file in files for batch in pa.ipc.open_stream(file)):
            pairs = zip(placements, keys.columns, strict=True)
            arrays = [fit(batch[each.given], column, flavour).values for each, column in pairs]
            # A key that the table cannot hold is that of none of its rows.
            held = to_arrow(np.logical_and.reduce(list(map(present, arrays))))
            if held.true_count:
                load = marked(writer, keys, [each.filter(held) for each in arrays], marker)
                writer.load(*load)
                writer.verify(*load)
            marker += len(batch)
    with writer.transaction():
        writer.index(keys.schema, keys.name, keys.columns)
    return keys
