"""Read an Iceberg table."""

from collections.abc import Sequence
from datetime import datetime

from etl.dataset import Dataset
from etl.errors import UsageError
from etl.formats.options import Size, parse_size
from etl.iceberg.catalog import CatalogAddress, CatalogLike, Warehouse, table_identifier
from etl.sources.iceberg.snapshots import SnapshotChoice
from etl.sources.iceberg.source import IcebergSource, TableView
from etl.values.schema import as_names, require_each_once


def read_iceberg(
    table: str,
    *,
    catalog: CatalogLike = None,
    warehouse: Warehouse = None,
    columns: Sequence[str] | None = None,
    snapshot_id: int | None = None,
    as_of: datetime | str | None = None,
    branch: str | None = None,
    tag: str | None = None,
    split_size: Size | None = None,
    incremental: None = None,
) -> Dataset:
    """Read an Iceberg table. Each job reads one snapshot: by default, the current one.

    Parameters
    ----------
    table
        Its name with its namespace, such as "shop.orders".
    catalog
        A PyIceberg catalog, its name in .pyiceberg.yaml, its URI, or a dict of its properties. By
        default the configured one, or else the SQLite catalog in `warehouse`.
    warehouse
        The local folder that holds that SQLite catalog, by default "warehouse".
    columns
        Read only these, in this order.
    snapshot_id, as_of, branch, tag
        Read another snapshot: by its id, by a time with its zone at which it was current, or by
        the name of a branch or a tag.
    split_size
        Bytes, or text such as "128MiB". A split holds whole row groups.
    incremental
        Refused: the changes between snapshots cannot be read.

    Examples
    --------
    >>> _ = etl.read_csv("sales.csv").write_iceberg("shop.sales")
    >>> etl.read_iceberg("shop.sales").filter("qty > 1").count()
    2
    """
    table_identifier(table)
    if incremental:
        raise UsageError(
            "read_iceberg has no incremental read. Choose the new rows with filter, which skips "
            'the other files, and write them with mode="merge" or mode="overwrite_partitions".'
        )
    chosen = as_names(columns)
    if columns is not None:
        require_each_once(chosen)
    choice = SnapshotChoice.of(snapshot_id, as_of, branch, tag)
    size = None if split_size is None else parse_size(split_size, "split_size")
    view = TableView(CatalogAddress.of(catalog, warehouse), table, choice)
    return Dataset(IcebergSource(view, chosen or None, size))
