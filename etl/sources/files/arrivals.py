"""Compare the files that are there with those that an output has loaded."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

from etl.errors import EtlError
from etl.formats.options import OnChange
from etl.incremental import Destination
from etl.sources.files.ledger import AFRESH, Entry
from etl.sources.files.listing import InputFile
from etl.sources.files.written import load_manifest
from etl.storage.base import Store
from etl.storage.s3.names import one_scheme

Files = dict[str, InputFile]
"""Files by their real paths, in source order."""


def real_path(store: Store, path: str) -> str:
    """Name a file or folder alike for all its spellings."""
    return "".join(store.identify(path)).rstrip("/")


def by_real_path(listing: Iterable[InputFile], known: Container[str] = ()) -> Files:
    """Keep each file once. The `known` paths, which may be very many, are taken not to be links."""
    real, files = cache(real_path), Files()
    for file in listing:
        folder, _, name = file.status.path.rpartition("/")
        path = f"{real(file.store, folder or '/')}/{name}"
        files.setdefault(path if path in known else real_path(file.store, file.status.path), file)
    return files


@dataclass(frozen=True)
class Arrivals:
    """The files to read, and the entries to store for some that need no reading."""

    new: Files
    noted: dict[str, Entry]


@dataclass(frozen=True)
class Comparison:
    """The files that load number `run` finds, and the `loaded` ones. `digest` reads a file."""

    files: Files
    loaded: Mapping[str, Entry]
    run: int
    digest: Callable[[InputFile], int]
    destination: Destination

    def arrivals(self, on_change: OnChange) -> Arrivals:
        """Raise, unless `on_change` says what to do, if some file's rows may be there already."""
        files, loaded = self.files, self.loaded
        new, touched, changed = self._sorted()
        self._refuse_own_output(new)
        merges = self.destination.merge is not None
        # A merge can take a row twice, so only an append need know a file under another name.
        twins = {} if merges else self._twins(new)
        gone, rewritten = ({}, []) if merges else self._rewritten(new)

        seen = self._entries([*touched, *twins, *(changed if on_change == "skip" else ())])
        changed += [path for path in touched if seen[path].digest != loaded[path].digest]
        moved = [path for path, digests in twins.items() if seen[path].digest in digests]
        if on_change == "error":
            self._refuse(changed, moved, rewritten)
        if on_change == "reload":
            wanted = {*new, *changed}
            if merges and changed:  # The files after a changed one must still win over it.
                order = list(files)
                place = {path: index for index, path in enumerate(order)}
                wanted.update(order[min(map(place.__getitem__, changed)) :])
        else:
            wanted = set(new).difference(moved, rewritten)
            seen |= self._entries(rewritten)
        noted = {path: entry for path, entry in seen.items() if path not in wanted}
        return Arrivals({path: files[path] for path in files if path in wanted}, gone | noted)

    def _sorted(self) -> tuple[list[str], list[str], list[str]]:
        """Name the files that are new, those that only their bytes can judge, and the changed."""
        new, touched, changed = [], [], []
        for path, file in self.files.items():
            entry, status = self.loaded.get(path), file.status
            if entry and (entry.size, entry.version) == (status.size, status.version or None):
                continue
            if entry is None or not entry.gave_rows:
                new.append(path)
            elif entry.size == status.size and entry.digest is not None:
                touched.append(path)
            else:
                changed.append(path)
        return new, touched, changed

    def _entries(self, paths: Sequence[str]) -> dict[str, Entry]:
        def entry(path: str) -> Entry:
            file = self.files[path]
            return Entry(self.run, True, file.status.size, file.status.version, self.digest(file))

        with ThreadPoolExecutor(8) as pool:
            return dict(zip(paths, pool.map(entry, paths), strict=True))

    def _twins(self, new: Sequence[str]) -> dict[str, set[int | None]]:
        """Find new files with the names and sizes of some that were loaded from a lost folder.

        For each, return the digests that would show that the input has only been moved.
        """
        names = defaultdict(list)
        for path in new:
            file = self.files[path]
            names[file.relative, file.status.size].append(path)
        depths = {relative.count("/") + 1 for relative, _ in names}
        is_lost, twins = cache(_is_lost), defaultdict(set)
        for old in self.loaded.keys() - self.files.keys():
            entry = self.loaded[old]
            for depth in depths if entry.gave_rows else ():
                root = old.rsplit("/", depth)[0]
                for path in names.get((old[len(root) + 1 :], entry.size), ()):
                    if is_lost(self.files[path].store, root):
                        twins[path].add(entry.digest)
        return dict(twins)

    def _rewritten(self, new: Sequence[str]) -> tuple[dict[str, Entry], list[str]]:
        """Find the loaded parts that a job has taken out of its output, and the new parts there.

        A merge or a compaction gives the same rows new names.
        """
        roots = defaultdict(list)
        for path in new if self.loaded else ():
            roots[self.files[path].store, self.files[path].root].append(path)
        gone: dict[str, Entry] = {}
        rewritten = []
        for (store, root), paths in roots.items():
            if written := load_manifest(store, root):
                top = f"{real_path(store, root)}/"
                parts = {top + each.path for each in written.files}
                lost = {
                    path: entry._replace(run=self.run, gave_rows=False)
                    for path, entry in self.loaded.items()
                    if entry.gave_rows and path.startswith(top) and path not in parts
                }
                gone |= lost
                rewritten += paths if lost else []
        return gone, rewritten

    def _refuse_own_output(self, new: Sequence[str]) -> None:
        url = self.destination.url
        folders = {path.rpartition("/")[0]: self.files[path] for path in new}
        for file in folders.values():
            real = file.store.url(file.store.identify(file.status.path)[1])
            if one_scheme(real).startswith(f"{one_scheme(url)}/"):
                raise EtlError(
                    f"{url} lies in its own input, so each run would load the rows of the last. "
                    "Move it out of the input, or name the input with a glob that leaves it out."
                )

    def _refuse(self, changed: list[str], moved: list[str], rewritten: list[str]) -> None:
        url = self.destination.url
        if changed:
            effect = (
                "merge it again, with the files after it"
                if self.destination.merge
                else "add all its rows to those that it gave before"
            )
            raise EtlError(
                f"{self._named(changed)} changed after it was loaded into {url}. Nothing was "
                'written. Put the old file back, or pass on_change="skip" to keep the rows as they '
                f'were loaded, or on_change="reload" to {effect}. Or {AFRESH}.'
            )
        if moved:
            raise EtlError(
                f"{self._named(moved)} has the name and the bytes of a file that {url} loaded from "
                "another folder. Nothing was written. If the input has only moved, pass "
                'on_change="skip" once. If these are new rows, pass on_change="reload".'
            )
        if rewritten:
            raise EtlError(
                f"{self._named(rewritten)} is in an output that has changed: a job replaced parts "
                f"which {url} has loaded, so its rows may be there already. Nothing was written. "
                'Pass on_change="skip" if they all are, or on_change="reload" if none is. '
                f"Or {AFRESH}."
            )

    def _named(self, paths: Sequence[str]) -> str:
        first, *others = (self.files[path] for path in paths[:4])
        more = [each.relative for each in others] + [f"{len(paths) - 4:,} more"] * (len(paths) > 4)
        return first.store.url(first.status.path) + (f" (like {', '.join(more)})" if more else "")


def _is_lost(store: Store, real_folder: str) -> bool:
    """Whether a folder is gone, or on another filesystem, which may be this one by another name."""
    path = real_folder.removeprefix(store.identify("/")[0])
    return path == real_folder or store.stat(path or "/") is None
