"""Read a Hive table."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack, cast

from etl.dataset.dataset import Dataset
from etl.errors import UsageError, require_known
from etl.formats.options import FileArguments, FileOptions, Size
from etl.hive.metastore import TableName
from etl.hive.settings import Settings, find_metastore
from etl.sources.hive.source import HiveRead, HiveSource
from etl.values.schema import SchemaLike, as_names, as_schema, require_each_once


class HiveReadArguments(TypedDict, total=False):
    """Those arguments of the file readers that apply to a table."""

    split_size: Size | None
    max_record_size: Size
    storage_options: Mapping[str, Any] | None


def read_hive(
    table: str,
    *,
    metastore: str | Settings | None = None,
    columns: str | Sequence[str] | None = None,
    schema: SchemaLike | None = None,
    **options: Unpack[HiveReadArguments],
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
    if "incremental" in options:
        raise UsageError(
            "read_hive has no incremental=, since an overwrite or a merge renews files whose rows "
            "are old. Filter on a partition column, such as the day, instead."
        )
    require_known("option", options, HiveReadArguments.__annotations__)
    storage_options = options.pop("storage_options", None)
    names = as_names(columns)
    if columns is not None:
        require_each_once(names)
    files = FileOptions.of(cast(FileArguments, options))
    given = as_schema({} if schema is None else schema)
    request = HiveRead(TableName.parse(table), find_metastore(metastore), names, given, files)
    return Dataset(HiveSource(request, storage_options))
