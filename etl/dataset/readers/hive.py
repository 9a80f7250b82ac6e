"""Read a Hive table."""

from collections.abc import Mapping, Sequence
from typing import Any

from etl.dataset.dataset import Dataset
from etl.errors import UsageError
from etl.formats.options import FileOptions, Size
from etl.hive.metastore import TableName
from etl.hive.settings import Settings, find_metastore
from etl.sources.hive.source import HiveRead, HiveSource
from etl.values.schema import SchemaLike, as_names, as_schema


def read_hive(
    table: str,
    *,
    metastore: str | Settings | None = None,
    columns: str | Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    split_size: Size | None = None,
    max_record_size: Size = "64MiB",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read a Hive table's files, with the metastore's names and types.

    A filter on partition columns rules partitions out before they are listed.

    Parameters
    ----------
    table : str
        Its name, or database.name. It may be Parquet, ORC, Avro, delimited text or SequenceFiles.
    metastore : str, optional
        A thrift:// URL, or several with commas between them. By default, those in hive-site.xml.
    columns : list of str, optional
        The columns to read, in lower case.
    schema : dict, optional
        Other types for some columns, as in {"seen": pa.timestamp("ns")}.
    split_size, max_record_size, storage_options
        As for `read_text`.

    Examples
    --------
    >>> etl.read_hive("shop.sales").filter("region = 'north'").count()  # doctest: +SKIP
    2
    """
    names = as_names(columns)
    if columns is not None and not 0 < len(names) == len(set(names)):
        raise UsageError("columns= must name at least one column, and each only once.")
    options = FileOptions.of({"split_size": split_size, "max_record_size": max_record_size})
    given = as_schema({} if schema is None else schema)
    request = HiveRead(TableName.parse(table), find_metastore(metastore), names, given, options)
    return Dataset(HiveSource(request, storage_options))
