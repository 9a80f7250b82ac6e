"""Files of any format, less those that an output has loaded."""

import copy
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import pyarrow as pa

from etl.attempt import Attempt, report
from etl.counters import REJECTED_RECORDS, counter
from etl.errors import EtlError, UsageError, WrongGuessError, cannot_resume, plural, require_known
from etl.formats.options import FileArguments, OnChange, Paths
from etl.formats.reader import Earlier, MakeReader
from etl.formats.splits import FileSplit
from etl.incremental import Bookmark, Destination, Increment, Incremental, Likeness, Watermark
from etl.source import digest, to_record, without_hosts
from etl.sources.files.archives.store import is_archive_name
from etl.sources.files.arrivals import Arrivals, Comparison, Files, by_real_path, real_path
from etl.sources.files.bookmark import Layout, State, is_of_files
from etl.sources.files.globs import is_glob
from etl.sources.files.ledger import AFRESH, Entry, Ledger, digest_of, whole_digest
from etl.sources.files.listing import InputFile, resolve_all, root_of
from etl.sources.files.source import FileSource
from etl.storage.base import Store
from etl.values.schema import SchemaLike

FILES_LOADED = "FILES_LOADED"


@dataclass(frozen=True)
class _Load:
    """What one write has found. `layout` is that of the earlier files, if any had rows."""

    destination: Destination
    state: State
    ledger: Ledger
    arrivals: Arrivals
    layout: Layout | None


class IncrementalFiles(FileSource, Incremental[FileSplit], Increment[FileSplit]):
    """Until it follows a destination, this is every file."""

    follows_first = True
    _load: _Load | None = None
    _follows = False

    def __init__(
        self,
        make_reader: MakeReader,
        paths: Paths,
        arguments: FileArguments,
        columns: Sequence[str] | None = None,
        schema: SchemaLike | None = None,
    ) -> None:
        super().__init__(make_reader, paths, arguments, columns, schema)
        self._on_change = arguments.get("on_change", "error")
        require_known("on_change choice", [self._on_change], get_args(OnChange))
        loaded, options = arguments.get("loaded"), arguments.get("storage_options")
        self._loaded = None if loaded is None else resolve_all(loaded, options)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_load": None}

    def describe(self) -> str:
        return f"{super().describe()}, incremental"

    def identity(self) -> Any:
        return [super().identity(), self._load and sorted(self._load.ledger.segments)]

    def refreshed(self) -> Self:
        fresh = copy.copy(self)
        fresh._inspection = None
        return fresh

    @property
    def _skips_files(self) -> bool:
        """A file that a filter rules out is not loaded, so a wider filter takes it later."""
        return self._follows or super()._skips_files

    def likeness(self, bookmark: Bookmark) -> Likeness:
        return Likeness.SAME_INPUT if is_of_files(bookmark) else Likeness.NONE

    def follow(self, destination: Destination) -> Self:
        follower = copy.copy(self)
        follower._narrow_to(destination)
        return follower

    def _narrow_to(self, destination: Destination) -> None:
        """Become the files that a destination lacks, unless that is so already."""
        if destination.merge and destination.deletes:
            raise UsageError(
                f'deletes="{destination.merge.deletes}" cannot go with an incremental read of '
                "files: a new file does not say which rows are gone. Leave out deletes=, or leave "
                "out incremental= and read files that hold all the rows."
            )
        state = State.load(destination)
        if self._load and self._load.state.bookmarks == state.bookmarks:
            self._load = replace(self._load, destination=destination)
            return
        ledger = Ledger.load(destination, (name for each in state.bookmarks for name in each.files))
        adopted = {} if state.bookmarks else self._adopted(destination)
        entries = {
            path: Entry(0, bool(file.status.size), file.status.size, file.status.version, None)
            for path, file in adopted.items()
        }

        def may_be_missing(store: Store, path: str) -> bool:
            """Whether an input is an empty inbox, or a file that was loaded and archived."""
            if is_glob(path) and destination.mode in ("append", "merge"):
                return store.stat(root_of(store, path)) is not None
            real = real_path(store, path)
            if is_archive_name(path):
                return any(each.startswith(f"{real}/") for each in ledger.entries)
            return real in ledger.entries

        listing = self._list_files(self._inputs, may_be_missing)
        files = by_real_path(listing, ledger.entries)
        loaded = entries or ledger.entries
        comparison = Comparison(files, loaded, state.runs + 1, self._digest, destination)
        arrivals = comparison.arrivals(self._on_change)
        arrivals = replace(arrivals, noted=entries | arrivals.noted)

        layout = state.layout_for(self.name, *self._origin())
        if sample := [file for path, file in files.items() if path in adopted]:
            self._keep_to(sample, None)
            layout = self._layout(0) if self._inspected().reader.schema else None
        self._keep_to(list(arrivals.new.values()), layout)
        self._load, self._follows = _Load(destination, state, ledger, arrivals, layout), True
        logging.getLogger("etl").info(
            "%s lacks %s of the %s in %s.",
            *(destination.url, f"{len(arrivals.new):,}", plural(len(files), "file"), self._label),
        )

    def awaits_first_row(self) -> bool:
        assert self._load
        if self._load.layout or self._given_all or not self._inspected().reader.is_vague:
            return False
        with Attempt().active() as attempt:
            try:
                read = super().read
                has_rows = any(len(table) for file in self._files() for table in read(file))
            except WrongGuessError:
                return False
        return not (has_rows or attempt.counters[REJECTED_RECORDS])

    def read(self, split: FileSplit) -> Iterator[pa.Table]:
        rows = 0
        for table in super().read(split):
            rows += table.num_rows
            yield table
        if self._follows:
            report({"rows": rows, "digest": digest_of(self._request.stores[split.store], split)})
            counter(FILES_LOADED, int(not split.start))

    def check(self, splits: Sequence[FileSplit], findings: Sequence[Any]) -> None:
        super().check(splits, [each for each in findings if not _is_own(each)])

    def resume(
        self, saved: Sequence[Any], done: Sequence[bool]
    ) -> tuple[Self, Sequence[FileSplit]]:
        """Leave the files that have arrived since the first run to the next load."""
        planned = {record["path"] for record in saved}
        splits = [split for split in self.plan() if split.path in planned]
        if [without_hosts(to_record(split)) for split in splits] != list(map(without_hosts, saved)):
            raise cannot_resume(f"the files of {self._label} have")
        return self, splits

    def watermark(
        self, splits: Sequence[FileSplit], findings: Sequence[Any], busy: bool
    ) -> Watermark:
        load, stores = self._load, self._request.stores
        assert load
        found, run = defaultdict(list), load.state.runs + 1
        for split, finding in zip(splits, filter(_is_own, findings), strict=True):
            found[stores[split.store], split.key].append(finding)
        entries, any_rows = dict(load.arrivals.noted), False
        for path, file in load.arrivals.new.items():
            if parts := found.get((file.store, file.status.path)):
                rows, earlier = any(each["rows"] for each in parts), load.ledger.entries.get(path)
                gave_rows = rows or bool(earlier and earlier.gave_rows)
                whole = whole_digest(each["digest"] for each in parts)
                entries[path] = Entry(run, gave_rows, file.status.size, file.status.version, whole)
                any_rows |= rows
        bookmark = None
        # A first run leaves a bookmark in any case, since other sources may give the output rows.
        if entries or not load.state.bookmarks:
            is_sure = any_rows or not (load.layout or self._inspected().reader.is_vague)
            layout = self._layout(run) if is_sure else load.layout
            bookmark = load.state.next_bookmark(layout, load.ledger.save(load.destination, entries))
        return Watermark(bookmark, load.state.bookmarks, None, None)

    def _adopted(self, destination: Destination) -> Files:
        """Return the files that an output without a record of any is said to have."""
        if self._loaded is not None and destination.mode != "overwrite":
            return by_real_path(self._list_files(self._loaded))
        if destination.has_rows and not destination.merge:
            raise EtlError(
                f"{destination.url} has rows, but no record of the files that they came from, so "
                "an append could repeat them. Pass loaded= with the paths or globs of the files "
                f"that it has, or loaded=[] if it has none of these. Or {AFRESH}."
            )
        return {}

    def _digest(self, file: InputFile) -> int:
        return digest_of(file.store, self._whole(file, ()))

    def _keep_to(self, files: list[InputFile], layout: Layout | None) -> None:
        if layout:
            self._earlier, self._earlier_partitions = layout.earlier, layout.partitions
        self._listing = files
        self._first_file = next(((file.store, file.status.path) for file in files), None)
        self._inspection = self._inspect("")

    def _origin(self) -> tuple[str, str]:
        """Digest the inputs, and the folders in which they are or which they are."""
        inputs = [real_path(store, path) for store, path in self._inputs]
        folders = sorted({path.rpartition("/")[0] for path in inputs})
        return digest([self.name, inputs])[:12], digest(folders)[:12]

    def _layout(self, run: int) -> Layout:
        found = self._inspected()
        earlier = Earlier(found.reader.schema, found.reader.memo())
        return Layout(self.name, *self._origin(), run, earlier, found.partitions)


def _is_own(finding: Any) -> bool:
    return isinstance(finding, dict) and "digest" in finding
