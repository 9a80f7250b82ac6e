"""Turn files, folders and globs into the list of files that a job reads."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from posixpath import dirname, join
from typing import Any

from etl.errors import EtlError, UsageError
from etl.formats.options import Paths
from etl.sources.files.archives.store import ArchiveStore, is_archive_name
from etl.sources.files.globs import alternatives, compile_name, is_glob
from etl.sources.files.tables import TableFinder
from etl.storage import is_s3, resolve
from etl.storage.base import MissingPathError, Status, Store
from etl.storage.staging import explain_missing

PARTITION_FOLDER = re.compile(r"([^=]+)=(.*)", re.DOTALL)
NAME_FILES = "Name at least one file, folder or glob to read, as text or a Path."
_ANY_DEPTH = "**"

Places = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class InputFile:
    """A listed file, and the folder from which the search for it began."""

    store: Store
    status: Status
    root: str

    @property
    def relative(self) -> str:
        """The path below `root`."""
        return self.status.path[len(self.root) :].lstrip("/")


def resolve_all(paths: Paths, storage_options: Mapping[str, Any] | None) -> list[tuple[Store, str]]:
    """Find the store of each of the paths that an argument names."""
    names = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    if not all(isinstance(name, str | os.PathLike) and os.fspath(name) for name in names):
        raise UsageError(NAME_FILES)
    return [resolve(os.fspath(name), storage_options) for name in names]


def root_of(store: Store, glob: str) -> str:
    """Return the folder above all that a glob may match."""
    root = dirname(glob)
    while is_glob(root) and not store.stat(root):
        root = dirname(root)
    return root


def stores_of(inputs: Sequence[tuple[Store, str]]) -> tuple[Store, ...]:
    """List the stores that the inputs' files may be in: their own, and those of their archives."""
    stores = dict.fromkeys(store for store, _ in inputs)
    return (*stores, *map(ArchiveStore, stores))


def list_files(
    inputs: Sequence[tuple[Store, str]],
    recursive: bool,
    may_be_missing: Callable[[Store, str], bool] = lambda store, path: False,
    *,
    unpack: bool = True,
    stores: Sequence[Store] = (),
) -> list[InputFile]:
    """List the files of each input in turn, sorted by name. Report all missing inputs at once.

    With `unpack`, an archive stands for its members. The views of archives among `stores` are used
    again, with what they know.
    """
    views = [each for each in (*stores_of(inputs), *stores) if isinstance(each, ArchiveStore)]
    listers = {view.outer: _lister(view, recursive, unpack) for view in views}
    files: list[InputFile] = []
    missing = []
    for store, path in inputs:
        found = listers[store](path)
        if found is None and not may_be_missing(store, path):
            missing.append(_describe_missing(store, path))
        files += found or ()
    if missing:
        more = [f"And {len(missing) - 10} more."] if missing[10:] else []
        raise MissingPathError("\n".join(missing[:10] + more))
    return files


def _lister(
    store: ArchiveStore, recursive: bool, unpack: bool
) -> Callable[[str], list[InputFile] | None]:
    """Return what lists one input. On S3, it goes by the manifests of the outputs that it meets."""
    bucket = store.outer
    if not is_s3(bucket):
        return _Lister(store, store, recursive, unpack).files
    from etl.storage.s3.committed import CommittedView

    view = CommittedView(bucket)
    lister = _Lister(store, replace(store, outer=view), recursive, unpack)

    def files(path: str) -> list[InputFile] | None:
        if not lister.above:
            lister.above |= bucket.listings_above(dirname(path))
        found = lister.files(path)
        while view.must_list_again():
            lister.forget()
            found = lister.files(path)
        view.require_present(each.status.path for each in found or ())
        if found == [] and view.hides_all_of(root_of(store, path) if is_glob(path) else path):
            return None
        return found

    return files


class _Lister:
    """One job's look at a store. It lists each folder once, and lives no longer than that look.

    It looks through the `view`, and the files that it finds are read from the `store`.
    The listings of folders `above` an input save looking for a table's log in each.
    """

    def __init__(self, store: ArchiveStore, view: Store, recursive: bool, unpack: bool) -> None:
        self._store, self._view, self._recursive, self._unpack = store, view, recursive, unpack
        self._listings: dict[str, list[Status]] = {}
        self.above: dict[str, list[Status]] = {}
        self._tables = TableFinder(store, ChainMap[str, list[Status]](self._listings, self.above))

    def forget(self) -> None:
        self._listings.clear()

    def files(self, path: str) -> list[InputFile] | None:
        """List the files of one input, each once. Return None if nothing matches it."""
        status = self._view.stat(path)
        if status and not status.is_dir and not self._unpacks(status):
            return [self._file(status, dirname(status.path))]
        root, matches = (status.path, [status]) if status else self._glob(path)
        for folder in dict.fromkeys(dirname(each.path) for each in matches if not each.is_dir):
            self._refuse_table(folder)
        # A glob may match both a folder and the files in it.
        found = {each.path: each for match in matches for each in self._walk(match)}
        return [self._file(each, root) for each in found.values()] if matches else None

    def _file(self, status: Status, root: str) -> InputFile:
        store = self._store
        return InputFile(store if store.is_member(status.path) else store.outer, status, root)

    def _can_enter(self, status: Status) -> bool:
        """Whether this is a folder, or an archive that is not itself in one."""
        path = status.path
        return status.is_dir or (is_archive_name(path) and not self._store.is_member(path))

    def _unpacks(self, status: Status) -> bool:
        """Whether a file stands for its members."""
        return self._unpack and not status.is_dir and self._can_enter(status)

    def _glob(self, path: str) -> tuple[str, list[Status]]:
        """Return the folder above all matches, and the matches."""
        if not is_glob(path):
            return path, []
        root = root_of(self._store, path)
        top = self._view.stat(root)
        if top is None:
            return root, []
        found = {
            status.path: status
            for pattern in alternatives(path[len(root) :])
            for status in self._expand(top, [name for name in pattern.split("/") if name])
        }
        if not found and top.is_dir:
            self._refuse_table(top.path)
        return top.path, [found[each] for each in sorted(found, key=lambda each: each.split("/"))]

    def _expand(self, status: Status, names: Sequence[str]) -> Iterator[Status]:
        if not names:
            yield status
        elif not self._can_enter(status):
            return
        elif names[0] == _ANY_DEPTH:
            for folder in self._folders(status):
                if names[1:]:
                    yield from self._expand(folder, names[1:])
                else:
                    yield from (each for each in self._visible(folder) if not each.is_dir)
        else:
            for child in self._children(status, names[0]):
                # Else in/*/*.csv would bring the rows of a backup.zip beside the folders again.
                if child.is_dir or not names[1:] or is_archive_name(names[0]):
                    yield from self._expand(child, names[1:])

    def _children(self, folder: Status, name: str) -> list[Status]:
        """Match one component of a glob. A file of that very name wins."""
        if not is_glob(name):
            return list(filter(None, [self._view.stat(join(folder.path, name))]))
        literal = [each for each in self._listdir(folder.path) if each.name == name]
        matches = compile_name(name).fullmatch
        return literal or [each for each in self._visible(folder) if matches(each.name)]

    def _listdir(self, folder: str) -> list[Status]:
        if folder not in self._listings:
            self._listings[folder] = self._view.listdir(folder)
        return self._listings[folder]

    def _visible(self, folder: Status) -> list[Status]:
        return [each for each in self._listdir(folder.path) if not _hidden(each)]

    def _folders(self, folder: Status, above: Places = ()) -> Iterator[Status]:
        """Yield a folder and all those below it."""
        above = self._enter(folder, above)
        yield folder
        for child in self._visible(folder):
            if child.is_dir:
                yield from self._folders(child, above)

    def _walk(
        self, status: Status, above: Places = (), everything: bool = False
    ) -> Iterator[Status]:
        if not (status.is_dir or self._unpacks(status)):
            yield status
            return
        # People pack a folder as readily as its files, so an archive is read to any depth.
        everything |= not status.is_dir
        above = self._enter(status, above)
        children = self._visible(status)
        self._refuse_table(status.path)
        for child in children:
            if not child.is_dir:
                yield from self._walk(child, above)
            elif everything or self._recursive or PARTITION_FOLDER.fullmatch(child.name):
                yield from self._walk(child, above, everything)
            elif next(self._walk(child, above, everything=True), None):
                raise EtlError(
                    f"{self._store.url(child.path)} is a folder inside the input. Pass "
                    "recursive=True to read it too, or name the files with a glob such as *.txt."
                )

    def _enter(self, folder: Status, above: Places) -> Places:
        place = self._store.identify(folder.path)
        if place in above:
            url = self._store.url(folder.path)
            raise EtlError(f"{url} links to a folder above it. Remove the link.")
        return (*above, place)

    def _refuse_table(self, folder: str) -> None:
        if table := self._tables.enclosing(folder):
            raise EtlError(
                f"{self._store.url(table.folder)} is a table in the {table.format} format. Its "
                "files also hold rows that were deleted, replaced or never committed, so they "
                f"cannot be read as plain files. {table.advice}; or leave it out of the input."
            )


def _hidden(status: Status) -> bool:
    # Spark's rule for "_id=1": the folder of a partition column is data, whatever its name.
    partition = status.is_dir and "=" in status.name
    name = status.name
    # While Excel has a workbook open, it keeps a lock file beside it.
    is_lock = name.startswith("~$") and ".xls" in name.lower()
    return name.startswith(".") or (name.startswith("_") and not partition) or is_lock


def _describe_missing(store: Store, path: str) -> str:
    problem = "matches no file" if is_glob(path) else "does not exist"
    message = f"The input {store.url(path)} {problem}."
    # A commit that was cut off may have taken away a folder above it.
    while path != dirname(path) and not store.stat(path):
        if explanation := explain_missing(store, path):
            return f"{message} {explanation}"
        path = dirname(path)
    return message
