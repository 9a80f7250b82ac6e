"""Hive and Iceberg tables, as the input or the output of `convert` and `plan`."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import etl
from etl.cli.common import flag_of, given, option, switch
from etl.cli.hive.flags import metastore_option
from etl.errors import UsageError

catalog_options = [
    metastore_option,
    option("--catalog", of="NAME", help="Iceberg: the catalog's name or URI."),
    option("--warehouse", of="PATH", help="Iceberg: the warehouse, which may hold the catalog."),
]
snapshot_options = [
    option("--snapshot-id", of="ID", type=int, help="Iceberg input: read this snapshot."),
    option("--as-of", of="TIME", help="Iceberg input: read the table as it was then."),
]
table_options = [
    option("--location", of="PATH", help="Hive or Iceberg output: the folder of a new table."),
    switch("--keep-location", help="Hive output: bring the rows back to the table's own folder."),
    option("--flag-column", of="NAME", help="Iceberg output: the table's name for _deleted."),
    switch("--allow-replaced", help="Iceberg output: go on although its rows were replaced."),
]

# The flags that lead to each kind of table, and those that its writer takes.
_FOUND_BY = {"Hive": ("metastore",), "Iceberg": ("catalog", "warehouse")}
_ANY_WRITE = ("mode", "partition_by", "schema_change", "location", "key", "deletes", "max_deletes")
_WRITES = {
    "Hive": (
        *_ANY_WRITE,
        "to",
        "compression",
        "out_delimiter",
        "out_null",
        "out_escape",
        "allow_emptied",
        "keep_location",
        "out_storage_option",
    ),
    "Iceberg": (*_ANY_WRITE, "allow_replaced", "flag_column"),
}


@dataclass(frozen=True)
class Table:
    """A table that is spelt hive:db.table or iceberg:db.table."""

    kind: str
    name: str

    @classmethod
    def named(cls, word: str) -> "Table | None":
        if not (found := re.fullmatch(r"(?is)(hive|iceberg):(.*)", word)):
            return None
        if found[2].startswith("/"):
            raise UsageError(
                f"Write a table as {found[1]}:db.table, without slashes. --metastore or --catalog "
                "says where it is."
            )
        return cls(found[1].capitalize(), found[2])

    def read(
        self, places: dict[str, Any], where: str | None = None, **options: Any
    ) -> "etl.Dataset":
        """Read the table. `places` has the values of `catalog_options`."""
        reader: Callable[..., etl.Dataset] = getattr(etl, f"read_{self.kind.lower()}")
        options |= self._found_by(places)
        if where is None:
            return reader(self.name, **options)
        columns = options.pop("columns", None)  # The condition may name others.
        rows = reader(self.name, **options).filter(where)
        return rows.select(*columns) if columns else rows

    def writer(
        self, places: dict[str, Any], flags: dict[str, Any]
    ) -> Callable[["etl.Dataset"], "etl.Result"]:
        """Check the `flags` of the output, and return the function that writes it."""
        for name in (name for name in flags if name not in _WRITES[self.kind]):
            flag = "--folder" if flags[name] is False else flag_of(name)
            raise UsageError(f"{flag} does not apply to {self.kind} output.")
        options = {"format" if n == "to" else n.removeprefix("out_"): v for n, v in flags.items()}
        if pairs := options.pop("storage_option", None):
            options["storage_options"] = dict(pairs)
        options |= self._found_by(places)
        return lambda rows: getattr(rows, f"write_{self.kind.lower()}")(self.name, **options)

    def _found_by(self, places: dict[str, Any]) -> dict[str, Any]:
        return given(**{name: places[name] for name in _FOUND_BY[self.kind]})


def folder_only(word: str) -> str:
    """Check an argument of a command that knows no tables, and would take one's name for a path."""
    if table := Table.named(word):
        raise UsageError(
            f"This command takes a folder, and no {table.kind} table. For a folder of that name, "
            f"write ./{word}."
        )
    return word


def take_places(settings: dict[str, Any], words: Iterable[str]) -> dict[str, Any]:
    """Take the `catalog_options` out of `settings`. Each needs its table among `words`."""
    kinds = {table.kind for table in map(Table.named, words) if table}
    places = {name: settings.pop(name) for names in _FOUND_BY.values() for name in names}
    for kind in _FOUND_BY.keys() - kinds:
        for name in given(**{name: places[name] for name in _FOUND_BY[kind]}):
            instead = " For Iceberg, give its URL as --catalog." * ("Iceberg" in kinds)
            raise UsageError(
                f"{flag_of(name)} applies only to a table that is spelt {kind.lower()}:db.table."
                + instead
            )
    return places
