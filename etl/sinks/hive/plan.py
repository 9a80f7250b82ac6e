"""Decide what a commit does to each folder of a table, and describe that in a journal.

A folder that only gains rows gets the new files. Any other is switched: a new folder gets the files
that stay and the new ones, and becomes the location.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.formats.splits import NULL_FOLDER
from etl.hive.places import OWN, Place
from etl.hive.snapshot import Folder
from etl.hive.table import values_in
from etl.hive.types import Columns
from etl.sinks.hive.base import folder_names
from etl.sinks.hive.names import is_own_file
from etl.values.strings import texts


@dataclass(frozen=True)
class File:
    """A file in the staging, and what its name must end in. A `twin` is a second copy there."""

    staged: str
    suffix: str
    rows: int | None
    bytes: int
    is_copy: bool = False
    twin: str = ""


@dataclass(frozen=True)
class Change:
    """What happens to one folder, which is `old` unless it is new.

    Attributes
    ----------
    folder, name
        Its partition, as pieces spell it and as the metastore does.
    place
        Where it lies afterwards.
    files
        What is put there, by name.
    leaves
        Whether its partition is dropped.
    """

    folder: str
    name: str
    old: Folder | None
    place: Place
    files: Mapping[str, File]
    leaves: bool = False

    @property
    def switches(self) -> bool:
        return self.old is not None and self.place != self.old.place


@dataclass(frozen=True)
class Planner:
    """Places the files of the commit `id`. New partitions go below the table's `location`."""

    id: str
    home: Place
    location: Place
    keys: Columns
    folders: Mapping[str, Folder]

    def switched(self, kind: str, name: str = "") -> Place:
        return self.home / f"{OWN}/{self.id.partition('-')[2]}/{kind}" / name

    def changes(
        self, files: Sequence[tuple[str, File]], switched: Collection[str], also: Collection[str]
    ) -> list[Change]:
        """Plan for the folders that get `files`, are `switched`, or are `also` to exist."""
        named: dict[str, dict[str, File]] = defaultdict(dict)
        width = max(5, len(str(len(files))))
        for number, (folder, file) in enumerate(files):
            named[folder][f"etl-{self.id}-{number:0{width}d}{file.suffix}"] = file
        folders = sorted({*named, *switched, *also})
        changes = []
        for folder, name in zip(folders, self._names(folders), strict=True):
            if old := self.folders.get(folder):
                name = old.name
                place = self.switched("data", name) if folder in switched else old.place
            else:
                place = self.location / name
                if place.data_files():  # They are not the table's, and must not become its rows.
                    place = self.switched("data", name)
            changes.append(Change(folder, name, old, place, named[folder]))
        return changes

    def leaving(self, staying: Collection[str]) -> list[Change]:
        return [
            Change(folder, old.name, old, self.switched("empty", old.name), {}, leaves=True)
            for folder, old in self.folders.items()
            if folder not in staying
        ]

    def without_emptied(self, changes: Sequence[Change]) -> list[Change]:
        """Have the partitions leave that this merge or an earlier one has emptied.

        One stays for as long as its replaced files lie where MSCK REPAIR would find them.
        """
        by_folder = {each.folder: each for each in changes}
        for folder, old in self.folders.items() if changes else ():
            change = by_folder.get(folder, Change(folder, old.name, old, old.place, {}))
            if change.files or (old.files and not change.switches):
                continue
            is_ours = (change.place.below(self.home) or "").startswith(f"{OWN}/")
            if is_ours and not (self.location / old.name).data_files():
                by_folder[folder] = replace(change, leaves=True)
        return list(by_folder.values())

    def _names(self, folders: Sequence[str]) -> list[str]:
        """Spell partitions as Hive does: in lower case, and a timestamp without idle zeros."""
        if not (self.keys and folders):
            return list(folders)
        columns = {}
        rows = zip(*map(values_in, folders), strict=True)
        for (key, kind), values in zip(self.keys.items(), rows, strict=True):
            spelt = (re.sub(r"\.?0+$", "", v) if kind == "timestamp" else v for v in values)
            columns[key] = texts([None if value == NULL_FOLDER else value for value in spelt])
        return folder_names(pa.table(columns))


def replaced_paths(changes: Sequence[Change], home: Place, *, owns_files: bool) -> list[str]:
    """List what a later run may delete. Of an external table, that is only what we wrote."""
    paths = []
    for change in changes:
        if change.leaves:
            paths.append(f"{change.place.below(home)}/")
        if change.old and change.switches and (old := change.old.place.below(home)) is not None:
            names = change.old.place.by_name(change.old.files)
            paths += [posixpath.join(old, n) for n in names if owns_files or is_own_file(n)]
            paths += [f"{old}/"] * bool(old)
    return paths
