"""A table and its partitions, as the metastore describes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa

from etl.errors import EtlError, UsageError
from etl.formats.splits import NULL_FOLDER
from etl.hive import spark
from etl.hive.layout import Layout
from etl.hive.metastore import Metastore, Struct, TableName
from etl.hive.settings import Settings, find_metastore
from etl.hive.types import Columns, HiveType, normalized
from etl.values.parsing import parse_or_null
from etl.values.strings import null_if, texts

_FILE_PROVIDERS = ("hive", "parquet", "orc")
_PLACEHOLDER = {"col": "array<string>"}
_COPY_IT = "Have Hive or Spark copy it into an external table of Parquet, ORC or text."


@dataclass(frozen=True)
class Table:
    """A table whose rows are simply those of its files. `raw` is the metastore's own value."""

    raw: Struct

    @classmethod
    def load(cls, metastore: Metastore, name: TableName) -> "Table | None":
        """Fetch a table if it exists, and raise if it is of another kind."""
        if (raw := metastore.table(name)) is None:
            return None
        table = cls(raw)
        if reason := table.other_kind():
            raise EtlError(f"The Hive table {name} {reason}")
        if "avro.schema.url" in table.properties or not raw.sd.cols:
            raw.sd.cols = metastore.serde_columns(name)
        return table

    @property
    def name(self) -> TableName:
        return TableName(self.raw.dbName, self.raw.tableName)

    @property
    def properties(self) -> Mapping[str, str]:
        return self.raw.parameters or {}

    @property
    def location(self) -> str:
        """Spark goes by a setting of its own for the tables that it makes with USING."""
        own = spark.PROVIDER in self.properties and self.raw.sd.serdeInfo.parameters.get("path")
        return str(own or self.raw.sd.location)

    @property
    def is_for_spark_only(self) -> bool:
        """Whether Spark has hidden the columns from Hive, which lacks one of their types."""
        return spark.PROVIDER in self.properties and _columns(self.raw.sd.cols) == _PLACEHOLDER

    @property
    def owns_files(self) -> bool:
        """Whether DROP TABLE would delete the files."""
        purges = self.properties.get("external.table.purge", "").lower() == "true"
        return purges or self.raw.tableType == "MANAGED_TABLE"

    @cached_property
    def columns(self) -> Columns:
        """The columns that the files hold."""
        if self.is_for_spark_only:
            known = spark.columns_of(self.properties)
            return self._checked({n: kind for n, kind in known.items() if n not in self.keys})
        return self._checked(_columns(self.raw.sd.cols))

    @cached_property
    def keys(self) -> Columns:
        """The partition columns."""
        return self._checked(_columns(self.raw.partitionKeys))

    @cached_property
    def layout(self) -> Layout:
        return self.layout_of(self.raw)

    def layout_of(self, part: Struct) -> Layout:
        """Describe the files of one of the table's partitions, or its own."""
        provider = self.properties.get(spark.PROVIDER, "hive").lower()
        return Layout.of(part.sd, self.properties) if provider == "hive" else Layout(provider)

    def _checked(self, columns: Columns) -> Columns:
        checked = {}
        for name, kind in columns.items():
            try:
                checked[name] = normalized(kind)
            except UsageError as error:
                raise EtlError(f'Column "{name}" of the Hive table {self.name}: {error}') from None
        return checked

    def other_kind(self) -> str | None:
        """Say why the table's files cannot be taken for its rows, if they cannot."""
        get = self.properties.get
        provider = get(spark.PROVIDER, "hive").lower()
        if "VIEW" in (self.raw.tableType or ""):
            return "is a view, which has no files. Name one of the tables behind it."
        if "iceberg" in (get("table_type", "").lower(), provider):
            return "is an Iceberg table. Use read_iceberg or write_iceberg."
        if get("transactional", "").lower() == "true":
            return f"is transactional (ACID), so its files hold changes and not rows. {_COPY_IT}"
        if handler := get("storage_handler"):
            return f"is kept by the storage handler {handler}. {_COPY_IT}"
        if provider not in _FILE_PROVIDERS:
            return f"is Spark's, in the format {provider}. {_COPY_IT}"
        is_unlisted = get("spark.sql.partitionProvider") != "catalog"
        if provider != "hive" and get("spark.sql.sources.schema.numPartCols") and is_unlisted:
            return "does not have its partitions in the metastore. Run MSCK REPAIR TABLE in Spark."
        return None


def describe(name: str, metastore: str | Settings | None = None) -> Table | None:
    """Look a table up."""
    with Metastore(find_metastore(metastore)) as connection:
        return Table.load(connection, TableName.parse(name))


def values_in(partition_name: str) -> tuple[str, ...]:
    """Return the values in a name such as "year=2024/month=1"."""
    return tuple(unquote(each.partition("=")[2]) for each in partition_name.split("/"))


def typed_values(keys: Columns, partitions: Sequence[Sequence[str]]) -> pa.Table:
    """Make a row of each partition's values. As in Hive, one that is not of its type is NULL."""
    columns = {}
    for at, (name, kind) in enumerate(keys.items()):
        text, parsed = texts([values[at] for values in partitions]), HiveType.parse(kind)
        columns[name] = parse_or_null(parsed.padded(null_if(text, [NULL_FOLDER])), parsed.arrow)
    return pa.table(columns)


def _columns(fields: Sequence[Struct] | None) -> dict[str, str]:
    return {field.name.lower(): field.type for field in fields or ()}
