"""From the arguments `catalog=` and `warehouse=` to an open catalog, and a table in it."""

import copy
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from etl.errors import EtlError, UsageError, unknown
from etl.iceberg.faults import translated
from etl.storage import resolve

if TYPE_CHECKING:
    from pyiceberg.catalog import Catalog
    from pyiceberg.table import Table

CatalogLike: TypeAlias = "Catalog | str | Mapping[str, Any] | None"
Warehouse: TypeAlias = str | os.PathLike[str] | None

DEFAULT_WAREHOUSE = "warehouse"
CATALOG_FILE = "catalog.db"
"""The SQLite catalog in a local warehouse."""

_DEFAULT_NAME = "default"
_DEFAULTS = {
    "py-io-impl": "etl.iceberg.file_io.StoreFileIO",
    # Metastore 2 has no "timestamp with local time zone". Engines take types from Iceberg anyway.
    "hive.hive2-compatible": "true",
}


class MissingTableError(EtlError):
    """A catalog has no table of some name."""


def table_identifier(name: str) -> tuple[str, ...]:
    """Split "db.table" into the levels of its namespace and its own name."""
    if isinstance(name, str) and ("://" in name or name.startswith(("/", "./", "../", "~"))):
        raise UsageError(
            'An Iceberg table goes by its name in a catalog, such as "db.table", and not by a '
            "path. Pass the catalog as catalog=, or the folder of a local one as warehouse=."
        )
    parts = tuple(name.split(".")) if isinstance(name, str) else ()
    if len(parts) < 2 or not all(parts):
        raise UsageError(f'Name an Iceberg table with its namespace, as "db.table", not {name!r}.')
    return parts


@dataclass(frozen=True)
class CatalogAddress:
    """Says which catalog is meant, and opens it. It stays on the client.

    Attributes
    ----------
    label
        Names the catalog in messages, without secrets.
    name, properties
        What PyIceberg opens it with.
    given
        The caller's own catalog, if they passed one.
    """

    label: str
    name: str = field(repr=False)
    properties: Mapping[str, Any] = field(repr=False)
    given: "Catalog | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, catalog: CatalogLike = None, warehouse: Warehouse = None) -> Self:
        """Check the arguments and read PyIceberg's configuration. Nothing is opened or made."""
        if find_spec("pyiceberg") is None:
            raise EtlError(
                "Iceberg tables need PyIceberg. "
                'Run: pip install pyiceberg (the extra "dask-etl[iceberg]" includes it).'
            )
        if catalog is not None and not isinstance(catalog, str | Mapping):
            return cls._of_object(catalog, warehouse)
        if isinstance(catalog, str) and "://" in catalog:
            catalog = {"uri": catalog}
        name, properties = _configured(catalog)
        if catalog is None and not properties:
            return cls._in_folder(DEFAULT_WAREHOUSE if warehouse is None else warehouse)
        if warehouse is not None:
            properties["warehouse"] = os.fspath(warehouse)
        uri = str(properties.get("uri", ""))
        is_rest = str(properties.get("type") or uri).lower().startswith(("rest", "http"))
        # To a REST catalog, a warehouse may be a name.
        if not is_rest and "://" not in (place := os.fspath(properties.get("warehouse", "://"))):
            properties["warehouse"] = f"file://{resolve(place)[1]}"
        is_named = not uri or not isinstance(catalog, Mapping)
        return cls(f'"{name}"' if is_named else _without_login(uri), name, properties)

    @classmethod
    def _of_object(cls, catalog: "Catalog", warehouse: Warehouse) -> Self:
        from pyiceberg.catalog import Catalog

        if not isinstance(catalog, Catalog):
            raise UsageError(
                "catalog= takes a PyIceberg catalog, its name, its URI or a dict of its "
                f"properties, not {type(catalog).__name__}."
            )
        if warehouse is not None:
            raise UsageError("An open catalog has its warehouse already. Leave out warehouse=.")
        return cls(f'"{catalog.name}"', catalog.name, catalog.properties, catalog)

    @classmethod
    def _in_folder(cls, warehouse: str | os.PathLike[str]) -> Self:
        from sqlalchemy import URL

        if re.match(r"(?!file:)[a-z][\w+.-]*://", str(warehouse), re.IGNORECASE):
            raise UsageError(
                "Only a local warehouse can hold its own catalog. Pass catalog= too, such as "
                '"thrift://host:9083", "http://host:8181" or "sqlite:///catalog.db".'
            )
        _, folder = resolve(warehouse)
        file = os.path.join(folder, CATALOG_FILE)
        uri = URL.create("sqlite", database=file).render_as_string()
        return cls(file, _DEFAULT_NAME, {"uri": uri, "warehouse": f"file://{folder}"})

    def faults(self, action: str) -> AbstractContextManager[None]:
        """Turn what PyIceberg raises in a block into our errors. `action` follows "Cannot"."""
        return translated(f"{action} in the Iceberg catalog {self.label}", self.properties)

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["Catalog | None"]:
        """Yield the catalog, or None if it is one in SQL that has not been made yet.

        Only `create` makes it. Tables that it has loaded can still be read after the block.
        """
        with ExitStack() as stack:
            with translated(f"open the Iceberg catalog {self.label}", self.properties):
                catalog = copy.copy(self.given) if self.given else self._connect(create, stack)
                if catalog is not None:
                    _adapt(catalog)
            yield catalog

    def find_table(self, catalog: "Catalog | None", name: str) -> "Table | None":
        """Load a table from what `open` has yielded, or return None if there is no such table."""
        from pyiceberg.exceptions import (
            NoSuchIcebergTableError,
            NoSuchNamespaceError,
            NoSuchPropertyException,
            NoSuchTableError,
        )

        identifier = table_identifier(name)
        with self.faults(f"load {name}"):
            try:
                return catalog.load_table(identifier) if catalog else None
            except (NoSuchIcebergTableError, NoSuchPropertyException):
                raise EtlError(
                    f"{name} in the catalog {self.label} is not an Iceberg table. "
                    "For a Hive table there are read_hive and write_hive."
                ) from None
            except (NoSuchTableError, NoSuchNamespaceError):
                return None

    def load_table(self, name: str) -> "Table":
        """Open the catalog to load a table, or raise `MissingTableError`."""
        with self.open() as catalog:
            if catalog is None:
                raise MissingTableError(
                    f'There is no table "{name}", as the Iceberg catalog {self.label} has not '
                    "been made. Say where the table is, with catalog= or warehouse=."
                )
            if (table := self.find_table(catalog, name)) is not None:
                return table
            others: list[str] = []
            with suppress(EtlError), self.faults("list tables"):
                others += map(".".join, catalog.list_tables(table_identifier(name)[:-1]))
        raise MissingTableError(f"{unknown('table', name, others)} The catalog is {self.label}.")

    def _connect(self, create: bool, stack: ExitStack) -> "Catalog | None":
        from pyiceberg import catalog as catalogs

        properties = dict(self.properties)
        if "py-catalog-impl" in properties:
            return stack.enter_context(catalogs.load_catalog(self.name, **properties))
        if "type" in properties:
            kind = catalogs.CatalogType(properties["type"].lower())
        else:
            kind = catalogs.infer_catalog_type(self.name, properties)  # type: ignore[assignment]
        if kind.value in ("sql", "rest", "hive") and "uri" not in properties:
            raise UsageError(f'The Iceberg catalog {self.label} needs the property "uri".')
        if kind is catalogs.CatalogType.SQL:
            from etl.iceberg.sql_catalog import open_sql_catalog

            return open_sql_catalog(self.name, properties, create, stack)
        # `load_catalog` would add the configured catalog's properties, and so send its token.
        if kind is catalogs.CatalogType.REST:
            from etl.iceberg.rest_catalog import TimedRestCatalog

            return stack.enter_context(TimedRestCatalog(self.name, **properties))
        return stack.enter_context(catalogs.AVAILABLE_CATALOGS[kind](self.name, properties))


def _configured(catalog: str | Mapping[str, Any] | None) -> tuple[str, dict[str, Any]]:
    """Return a catalog's name and properties. Those in a dict win over the configured ones."""
    from pyiceberg.utils.config import Config

    given = dict(catalog) if isinstance(catalog, Mapping) else {"name": catalog}
    if "name" not in given:
        if not given.keys() & {"uri", "type", "py-catalog-impl"}:
            raise UsageError('catalog= needs a "uri", such as "thrift://host:9083", or a "name".')
        return _DEFAULT_NAME, given
    try:
        config = Config()
    except Exception as error:  # The parser's message quotes the file, which holds secrets.
        raise EtlError(
            f"Cannot read .pyiceberg.yaml or the PYICEBERG_ variables ({type(error).__name__}). "
            "Check their syntax."
        ) from None
    name = given.pop("name") or config.get_default_catalog_name()
    properties = {**(config.get_catalog_config(name) or {}), **given}
    if not properties and (catalog is not None or name != _DEFAULT_NAME):
        raise UsageError(
            f"{unknown('Iceberg catalog', name, config.get_known_catalogs())} "
            "Describe it in .pyiceberg.yaml, or pass its URI or a dict of its properties."
        )
    return name, properties


def _adapt(catalog: "Catalog") -> None:
    """Have a catalog use our stores, and the calls that every Hive Metastore knows."""
    from etl.iceberg.corrections import correct_pyiceberg

    correct_pyiceberg()
    catalog.properties = {**_DEFAULTS, **catalog.properties}
    if is_hive(catalog):
        from etl.iceberg.hive_catalog import Connections

        vars(catalog)["_client"] = Connections(catalog.properties)


def is_hive(catalog: "Catalog") -> bool:
    """Go by the name of its class, which cannot be imported without Thrift."""
    return any(each.__name__ == "HiveCatalog" for each in type(catalog).__mro__)


def _without_login(uri: str) -> str:
    return re.sub(r"(?s)\?.*", "", re.sub(r"(?s)(?<=://)(?!/)(?:(?!\?\w+=).)*@", "", uri))
