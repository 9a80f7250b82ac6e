"""The table that a job writes, and the options of the write."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from etl.errors import EtlError, UsageError, require_known
from etl.formats.parquet.writer import Parquet
from etl.iceberg.catalog import CatalogAddress, table_identifier
from etl.iceberg.transforms import Transform, parse_term
from etl.ops.merge import DELETED
from etl.redaction import passwords_in
from etl.sinks.files.base import Base, Part
from etl.sinks.files.target import Target
from etl.sinks.iceberg.base import IcebergBase
from etl.sinks.iceberg.data_files import CODEC, CODECS
from etl.sinks.iceberg.layout import Layout
from etl.sinks.iceberg.memory import RUN, STATE
from etl.sinks.iceberg.names import FLAG_COLUMN
from etl.sinks.iceberg.options import IcebergArguments
from etl.sinks.iceberg.partitions import terms_of
from etl.sinks.iceberg.table import Seen
from etl.source import ParallelMap, Source
from etl.storage import resolve
from etl.values.schema import as_names

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog

FORMAT_VERSION = "format-version"

_SECRETS = ("secret-access-key", "session-token")
_KEYS_GO = (
    'Pass keys in the AWS_ variables, or as "s3.access-key-id" and "s3.secret-access-key" in the '
    "dict for catalog=."
)


@dataclass(frozen=True, kw_only=True)
class IcebergTarget(Target):
    """The checked arguments of a write to a table. It stays on the client.

    `run` names a run of many tables, which the commit notes in the table's properties.
    """

    address: CatalogAddress
    name: str
    location: str | None = None
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    flag_column: str | None = None
    allow_replaced: bool = False
    run: str | None = None

    @classmethod
    def of(cls, table: str, options: IcebergArguments) -> "IcebergTarget":
        """Check the arguments. Nothing is opened or made."""
        require_known("option", options, IcebergArguments.__annotations__)
        table_identifier(table)
        given: dict[str, Any] = dict(options)
        address = CatalogAddress.of(given.pop("catalog", None), given.pop("warehouse", None))
        given |= {option: as_names(given.get(option)) for option in ("partition_by", "key")}
        if (flag := given.get("flag_column")) is not None and not (flag and isinstance(flag, str)):
            raise UsageError(f"flag_column= takes the name of a column, not {flag!r}.")
        _refuse_keys_in(str(address.properties.get("warehouse", "")), "The warehouse")
        given["location"] = _location(given.get("location"))
        given["properties"] = _properties(given.get("properties") or {})
        return cls(address=address, name=table, format=Parquet(), **given)

    def __post_init__(self) -> None:
        if self.mode == "overwrite_partitions" and not self.partition_by:
            self._check_changes()  # A table that exists has partitions of its own.
            if not self.key:
                return
        super().__post_init__()

    @property
    def url(self) -> str:
        return self.name

    @property
    def keeps_rows(self) -> bool:
        return self.mode not in ("error", "overwrite")

    def look(self, catalog: "Catalog | None") -> Seen | None:
        table = self.address.find_table(catalog, self.name)
        return Seen(self.name, table, self.flag_column) if table else None

    def find_base(self) -> IcebergBase | None:
        """Look at the table, if it is there. Nothing is made."""
        with self.address.open() as catalog:
            seen = self.look(catalog)
        return IcebergBase.of(seen, self.allow_replaced) if seen else None

    def find_run(self) -> str | None:
        """Return the note that a write with `run` has left, unless it has been forgotten."""
        with self.address.open() as catalog:
            table = self.address.find_table(catalog, self.name)
        return table.properties.get(RUN) if table else None

    def forget_run(self) -> None:
        """Take the note of a `run` out of the table's properties."""
        with self.address.open() as catalog:
            table = self.address.find_table(catalog, self.name)
            if table and RUN in table.properties and self.run in (None, table.properties[RUN]):
                with self.address.faults(f"change {self.name}"):
                    table.transaction().remove_properties(RUN).commit_transaction()

    def read_back(self, parallel_map: ParallelMap, base: Base, schema: pa.Schema) -> Sequence[Part]:
        assert isinstance(base, IcebergBase)
        return [base.seen.part(entry, self.key) for entry in base.files if entry.has_rows]

    def is_read_by(self, source: Source[Any]) -> bool:
        return source.describe() == f"iceberg {self.name}"

    def new_properties(self, present: Mapping[str, str]) -> dict[str, str]:
        """Return the table properties that the write has to set."""
        own = {FORMAT_VERSION: None, RUN: self.run, FLAG_COLUMN: self.flag_column}
        wanted = {**self.properties, **own}.items()
        return {
            name: value
            for name, value in wanted
            if value is not None and value != present.get(name)
        }

    def exists_error(self) -> EtlError:
        return EtlError(
            f"The table {self.name} exists in the Iceberg catalog {self.address.label}. Pass "
            'mode="overwrite" to replace its rows, or mode="append" or mode="merge" to add to them.'
        )

    def layout(self, seen: Seen | None) -> Layout:
        """Say how to lay rows out in the table. Raise if the options do not suit it."""
        if seen and self.mode == "error":
            raise self.exists_error()
        layout = (
            self._beside(seen)
            if seen
            else Layout(terms=self.partition_by, flag=self.flag_column or DELETED)
        )
        if self.mode == "overwrite_partitions" and not (layout.terms or terms_of(layout.kept_spec)):
            raise UsageError(
                f'mode="overwrite_partitions" needs a partitioned table, and {self.name} is not '
                'one. Pass partition_by= to make one, or mode="overwrite" to replace all rows.'
            )
        return layout

    def _beside(self, seen: Seen) -> Layout:
        table, own = seen.table, terms_of(seen.spec)
        version = str(table.metadata.format_version)
        if self.properties.get(FORMAT_VERSION, version) != version:
            raise UsageError(
                f'{self.name} has format version {version}. Leave "{FORMAT_VERSION}" out of '
                "properties=, which sets it only for a new table."
            )
        if self.location and not _is_same_place(seen, self.location):
            raise UsageError(
                f"{self.name} is at {table.location()}, and a write does not move it. Leave out "
                "location=, which places only a new table."
            )
        names = seen.numbered.names
        given = [Transform.spelt(*parse_term(term, names)) for term in self.partition_by]
        if given in ([], own):
            return seen.layout
        if self.mode != "overwrite" or version == "1":
            now = f"partitioned by {', '.join(own)}" if own else "not partitioned"
            raise UsageError(
                f"{self.name} is {now}, and partition_by= names {', '.join(given)}. Leave it out "
                'to follow the table. To change the table\'s partitions, pass mode="overwrite", '
                "which needs format version 2."
            )
        return replace(seen.layout, terms=self.partition_by, kept_spec=())


def _is_same_place(seen: Seen, location: str) -> bool:
    storage = seen.reader.storage
    places = (storage.locate(each.rstrip("/")) for each in (location, seen.table.location()))
    return len({store.identify(path) for store, path in places}) == 1


def _refuse_keys_in(location: str, what: str) -> None:
    if location.lower().startswith("s3") and any(passwords_in([location])):
        raise UsageError(f"{what} is stored for every reader of the table to see. {_KEYS_GO}")


def _location(location: object) -> str | None:
    if location is None:
        return None
    if not isinstance(location, str | os.PathLike) or not (text := os.fspath(location)):
        raise UsageError(f"location= takes a path or a URL, not {location!r}.")
    _refuse_keys_in(text, "location=")
    is_url = isinstance(location, str) and ":/" in text
    return text.rstrip("/") if is_url else f"file://{resolve(location)[1]}"


def _properties(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise UsageError(f"properties= takes a dict, not a {type(given).__name__}.")
    texts = {str(k): str(v).lower() if isinstance(v, bool) else str(v) for k, v in given.items()}
    if own := texts.keys() & {STATE, RUN, FLAG_COLUMN}:
        raise UsageError(f'The write itself sets "{min(own)}". Leave it out of properties=.')
    if secret := next((name for name in texts if name.endswith(_SECRETS)), None):
        raise UsageError(
            f'properties= would show "{secret}" to every reader of the table. {_KEYS_GO}'
        )
    if texts.get(FORMAT_VERSION, "2") not in ("1", "2"):
        raise UsageError(f'"{FORMAT_VERSION}" can be 1 or 2, and not {texts[FORMAT_VERSION]}.')
    require_known("Parquet codec", [texts.get(CODEC, "snappy").lower()], CODECS)
    return texts
