"""Write a dataset to a Hive table."""

from abc import ABC, abstractmethod
from typing import Any, Unpack

from etl.engine.run.tracebacks import with_users_frames
from etl.result import Result
from etl.sink import Sink
from etl.sinks.hive.options import HiveArguments


class WritesHive(ABC):
    """The `write_hive` method of a dataset."""

    @abstractmethod
    def write(self, sink: Sink[Any]) -> Result:
        """Run the job and publish its output."""

    @with_users_frames
    def write_hive(self, table: str, **options: Unpack[HiveArguments]) -> Result:
        r"""Write a Hive table: its files, and its columns and partitions in the metastore.

        A table that exists keeps its format, types and partition columns. Columns match by name,
        in any letter case. A value that its column would round or cut is an error.

        Parameters
        ----------
        table : str
            Its name, or database.name. Both are made if they are not there.
        metastore : str, optional
            A thrift:// URL, or several with commas between them. By default, from hive-site.xml.
        mode, partition_by, key, deletes, max_deletes, schema_change, storage_options
            As for `write_text`.
        location : str or path, optional
            The folder of a new table. By default it lies in that of its database.
        external : bool, optional
            Whether DROP TABLE leaves a new table's files. By default, if it has a `location`.
        format : {"parquet", "orc", "text"}, optional
            That of a new table. By default, Parquet.
        compression : str or None, optional
            The codec of the new files. By default snappy, and none for text.
        delimiter, null, escape : str, optional
            For a new table of text. By default "\x01", "\\N" and "\\". escape="" has none.
        column_types : dict, optional
            Hive types for some of the columns that this write makes, as in {"zip": "char(5)"}.
        partition : dict, optional
            One value for each of the first partition columns, which the rows then lack. With it,
            mode="overwrite" replaces only that partition.
        redefine : bool, optional
            Whether an overwrite gives the table the new rows' columns, and any new format. By
            default it does if `write_hive` made the table.
        keep_location : bool, optional
            After an overwrite or a merge, copy the rows back to the table's own folder. Queries
            that are running then fail. Not for partitions. By default, if another tool made it.
        keep_replaced : float
            For how many seconds replaced files stay, for queries that are running. By default 3600.
        allow_emptied : bool
            Let an incremental read go on, although the table has been emptied since its last run.

        Examples
        --------
        >>> sales = etl.read_csv("sales.csv")
        >>> sales.write_hive("shop.sales", partition_by="region").rows  # doctest: +SKIP
        3
        """
        from etl.sinks.hive.sink import HiveSink
        from etl.sinks.hive.target import HiveTarget

        return self.write(HiveSink(HiveTarget.of(table, options)))
