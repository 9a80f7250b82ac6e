"""Write a dataset to an Iceberg table."""

from abc import ABC, abstractmethod
from typing import Any, Unpack

from etl.engine.run.tracebacks import with_users_frames
from etl.result import Result
from etl.sink import Sink
from etl.sinks.iceberg.options import IcebergArguments


class WritesIceberg(ABC):
    """The `write_iceberg` method of a dataset."""

    @abstractmethod
    def write(self, sink: Sink[Any]) -> Result:
        """Run the job and publish its output."""

    @with_users_frames
    def write_iceberg(self, table: str, **options: Unpack[IcebergArguments]) -> Result:
        """Write an Iceberg table as one snapshot: all rows or none, and every value exact.

        Parameters
        ----------
        table : str
            Its name, as "db.table". The table and its namespace are made if they are not there.
        catalog, warehouse
            As for `read_iceberg`. By default, a SQLite catalog in the folder "warehouse".
        mode : {"error", "overwrite", "append", "merge", "overwrite_partitions"}
            What to do if the table exists. The last replaces the partitions that get rows.
        key : str or list of str, optional
            With mode="merge", the columns that identify a row.
        partition_by : str or list of str, optional
            Columns, or transforms such as "day(placed)", "bucket(16, id)" and "truncate(4, code)".
            Without it, a table keeps its own partitions.
        deletes : {"keep", "remove", "flag"}
            What a merge does with a row whose key the dataset no longer has.
        max_deletes : float
            The share of the table's rows that may be deleted in one run. By default, 0.5.
        flag_column : str, optional
            A name in the table for the column "_deleted", which Spark cannot read under its own.
        schema_change : {"error", "evolve"}
            Whether the table takes on added columns and wider types, and keeps dropped columns.
        location : str or path, optional
            Where a new table keeps its files, if not where the catalog says.
        properties : dict, optional
            Table properties to set, such as {"write.parquet.compression-codec": "zstd"}.
        allow_replaced : bool
            Let an incremental read go on, although another engine has replaced the table's rows.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> sales.write_iceberg("shop.sales", partition_by="region").rows
        3
        >>> sales.write_iceberg("shop.sales", mode="append").rows
        3
        >>> etl.read_iceberg("shop.sales").count()
        6
        """
        # Other jobs do not pay for these imports. The target says so if PyIceberg is missing.
        from etl.sinks.iceberg.target import IcebergTarget

        target = IcebergTarget.of(table, options)
        from etl.sinks.iceberg.sink import IcebergSink

        return self.write(IcebergSink(target))
