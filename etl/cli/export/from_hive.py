"""Read the Hive table of an export."""

from collections.abc import Mapping
from functools import partial
from posixpath import basename, dirname

import pyarrow as pa
import pyarrow.compute as pc

import etl
from etl.cli.common import note
from etl.cli.export.flags import TEXT_FLAGS
from etl.cli.hive.flags import metastore, partition, table_name
from etl.cli.import_options import Flags
from etl.databases.target_table import TargetTable
from etl.dataset import Dataset
from etl.errors import EtlError, UsageError, unknown
from etl.formats.text.sqoop import from_java_text
from etl.hive.places import OWN
from etl.sources.files.listing import PARTITION_FOLDER, root_of
from etl.storage.base import Store, WritableStore
from etl.values.parsing import parse_or_null
from etl.values.spelling import is_binary, is_text
from etl.values.strings import null_if, texts
from etl.values.times import has_ticks


def read(flags: Flags) -> Dataset:
    """Return the table's rows, or those of the partitions that the flags name."""
    for flag in flags.among(*TEXT_FLAGS, "from", "encoding", "recursive"):
        note(f"{flag} has no effect, as the metastore says how the table is stored.")
    name = ".".join(table_name(flags, []))
    rows = etl.read_hive(name, metastore=metastore(flags))
    for key, text in partition(flags).items():
        if key not in rows.schema.names:
            raise UsageError(f"In {name}: {unknown('partition key', key, rows.schema.names)}")
        kind = rows.schema.field(key).type
        if not (value := parse_or_null(texts([text]), kind)[0]).is_valid:
            raise UsageError(f'The partition key "{key}" is {kind}, which "{text}" is not.')
        rows = rows.filter(pc.field(key) == value)
    return rows


def refuse_folder(store: Store, path: str) -> None:
    """Raise if `path` is the folder of a table that we write, of its partition, or files in either.

    Only the metastore knows which files hold its rows, and how their text is escaped.
    """
    if not isinstance(store, WritableStore):  # We write no table there.
        return
    status = store.stat(path)
    folder = path if status and status.is_dir else root_of(store, path)
    while PARTITION_FOLDER.fullmatch(basename(folder)):
        folder = dirname(folder)
    if store.stat(f"{folder}/{OWN}/state"):
        raise UsageError(
            f"{store.url(folder)} belongs to a Hive table that dask-etl writes, so its files may "
            "hold replaced rows, or escaped text. In place of --export-dir, name the table with "
            "--hcatalog-database and --hcatalog-table."
        )


def parsed(rows: Dataset, table: TargetTable, zone: str | None) -> Dataset:
    """Undo the text that an import as Sqoop's makes of dates, times and bytes."""
    spelt = (table.column(field.name) for field in rows.schema if is_text(field.type))
    kinds = {each.name: each.type for each in spelt if has_ticks(each.type) or is_binary(each.type)}
    if not kinds:
        return rows
    parse = partial(_parsed, kinds=kinds, zone=zone or "UTC")
    return rows.map_batches(parse, schema=parse(rows.schema.empty_table()).schema)


def _parsed(batch: pa.Table, kinds: Mapping[str, pa.DataType], zone: str) -> pa.Table:
    for name, kind in kinds.items():
        try:
            values = from_java_text(null_if(batch[name].combine_chunks(), ["null"]), kind, zone)
        except ValueError as error:
            raise EtlError(f'In the column "{name}" of the Hive table, {error}.') from None
        batch = batch.set_column(batch.schema.get_field_index(name), name, values)
    return batch
