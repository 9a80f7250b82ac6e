"""Recognise the folders of Delta, Iceberg and like tables, whose files are not their rows.

Such a table keeps removed rows and uncommitted files on disk, and only its log says which count.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, dirname, join

from etl.errors import EtlError, TransientError
from etl.hive.places import OWN, Place
from etl.hive.retired import has_switched_rows
from etl.storage.base import Status, Store

# The folder of each format's log. Where its name is an ordinary word, a file in it must match too.
_LOGS = {
    "_delta_log": ("Delta", None),
    ".hoodie": ("Hudi", None),
    "metadata": ("Iceberg", r"(v\d+|\d+-.+)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text"),
    "snapshot": ("Paimon", r"LATEST|EARLIEST"),
    OWN: ("Hive", None),  # Only once `write_hive` has switched a location to a folder in there.
}
_ACID = "Hive ACID"
_ACID_FOLDER = re.compile(r"(?:base|(?:delete_)?delta_\d{7,})_(\d{7,})(?:_\d{4})?(?:_v\d+)?")
_ACID_FILE = r"bucket_\d{5}.*|\d{6}_\d+.*|_orc_acid_version|_metadata_acid"


@dataclass(frozen=True)
class TableFolder:
    """A table's format, such as "Delta", and its folder."""

    format: str
    folder: str

    @property
    def advice(self) -> str:
        """Say how to get at the table's rows."""
        if self.format == "Iceberg":
            return 'Read the table by its name, with read_iceberg("db.table", catalog=...)'
        if self.format == "Hive":
            return 'Read the table by its name, with read_hive("db.table")'
        return f"Read the table with a tool that knows {self.format}, such as Spark, and export it"


def table_format(store: Store, entries: Iterable[Status]) -> str | None:
    """Name the format of the table whose folder has this listing, if it is a table's."""
    for entry in entries:
        if not entry.is_dir:
            continue
        if entry.name == OWN and not has_switched_rows(Place(store, dirname(entry.path))):
            continue
        if entry.name in _LOGS:
            name, pattern = _LOGS[entry.name]
            if pattern is None or _holds(store, entry.path, pattern):
                return name
        elif _is_acid(store, entry.path):
            return _ACID
    return None


class TableFinder:
    """Finds the table that a folder lies in. It asks about each folder once.

    `listings` holds the folders that the caller has listed, by path, which need no look-up.
    """

    def __init__(self, store: Store, listings: Mapping[str, Sequence[Status]]) -> None:
        self._store, self._listings = store, listings
        self._found: dict[str, TableFolder | None] = {}

    def enclosing(self, folder: str) -> TableFolder | None:
        """Return the table in this folder or above it, following links. It need not exist."""
        return self._search(self._store.identify(folder)[1], self._listings.get(folder))

    def _search(self, folder: str, entries: Sequence[Status] | None) -> TableFolder | None:
        if folder not in self._found:
            table, parent = self._at(folder, entries), dirname(folder)
            if table is None and parent != folder:
                table = self._search(parent, self._listings.get(parent))
                log_of, _ = _LOGS.get(basename(folder), ("", None))
                if table == TableFolder(log_of, parent):
                    table = None  # What lies in the log itself may be read as it is.
            self._found[folder] = table
        return self._found[folder]

    def _at(self, folder: str, entries: Iterable[Status] | None) -> TableFolder | None:
        store = self._store
        if entries is None:
            entries = filter(None, (store.stat(join(folder, name)) for name in _LOGS))
        try:
            if _is_acid(store, folder):
                return TableFolder(_ACID, dirname(folder))
            name = table_format(store, entries)
        except TransientError:
            raise
        except EtlError:
            return None  # A user's access often ends above their own folder.
        return TableFolder(name, folder) if name else None


def _is_acid(store: Store, folder: str) -> bool:
    """Hive pads its write ids with zeros. Without one, the name may be a date: base_20240131."""
    match = _ACID_FOLDER.fullmatch(basename(folder))
    return match is not None and (match[1].startswith("0") or _holds(store, folder, _ACID_FILE))


def _holds(store: Store, folder: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, entry.name) for entry in store.listdir(folder))
