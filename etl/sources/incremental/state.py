"""What an output remembers of a table between runs."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from etl.databases.registry import USUAL_PORTS
from etl.errors import EtlError
from etl.incremental import Bookmark, Destination, Likeness
from etl.sources.incremental.cursor import Floor, Mark
from etl.sources.incremental.options import AFRESH
from etl.sources.incremental.sample import Sample
from etl.sources.sql.source import SqlSource

VERSION = 2
_STORED_AS = {"column_kinds": "recipe", "start_binds": "firm", "combined": "pooled"}


@dataclass(frozen=True)
class State:
    """The rows that have been imported.

    Two things always hold, whatever the table has done since. No imported row has a cursor above
    `mark`. And each of `checksums` is the sum of some tokens that are in `ledger`, so a range whose
    sum in the database is the same has no row that the output lacks.

    Attributes
    ----------
    origin
        The database, the table or query, and the cursor.
    method, column_kinds
        How tokens are computed. If `whole`, they cover the row, and otherwise its key and cursor.
    start, start_binds
        The floor of the first run. With `start_binds` it holds even under a lower last_value,
        since the output had rows from elsewhere by then.
    last_value
        What the latest run was given.
    selection
        A digest of the filter and the columns that the latest run was given.
    combined
        Whether the ledger also has rows that other filters took. Those may be above `mark`.
    sample
        A few rows, which show whether the table was emptied and filled again.
    steps_digest
        The `Lineage.steps_digest` of the latest run.
    unsettled
        Whether rows changed while the latest run listed the keys. The output may then hold a row
        whose token is not in the ledger, and whose deletion no checksum would show.
    """

    origin: dict[str, str]
    method: str
    column_kinds: dict[str, str]
    whole: bool
    start: Floor | None
    start_binds: bool
    last_value: str | None = None
    mark: Mark | None = None
    rows: int = 0
    checksums: str = field(default="", repr=False)
    ledger: dict[str, int] = field(default_factory=dict, repr=False)
    selection: str | None = None
    combined: bool = False
    sample: Sample = field(default_factory=dict, repr=False)
    steps_digest: str | None = None
    unsettled: bool = False

    def bookmark(self) -> Bookmark:
        record = {_STORED_AS.get(name, name): v for name, v in dataclasses.asdict(self).items()}
        return Bookmark({"version": VERSION, **record}, tuple(self.ledger))


@dataclass(frozen=True)
class Identity:
    """What a source is known by. A filter or a query may hold anything, so only digests are kept.

    `origin` and `selection` are as in `State`. `database_in_version_1` is how that version, which
    looked only at a URL's host, port and path, named the database: over JDBC, as "None".
    `names_cursor` is False if the cursor was chosen for the user.
    """

    origin: dict[str, str]
    selection: str
    floor: Floor | None
    database_in_version_1: str
    label: str
    address: str
    names_cursor: bool = True

    @classmethod
    def of(cls, source: SqlSource, cursor: str, floor: Floor | None) -> "Identity":
        address, request = source.database.address, source.request
        query = request.query and f"query {_digest(' '.join(request.query.split()))}"
        table = query or source.layout.relation.sql
        origin = {"database": address.identity, "table": table, "cursor": cursor}
        selection = _digest(repr((request.where, request.bounds, request.columns)))
        url = address.url
        port = "" if url.port in (None, *USUAL_PORTS) else f":{url.port}"
        database = f"{url.host}{port}/{url.database}" if url.host else str(url.database)
        return cls(origin, selection, floor, database, request.label, repr(address))

    @property
    def last_value(self) -> str | None:
        return self.floor.text if self.floor else None

    def restarts(self, state: State) -> bool:
        """Whether last_value is new. A job that passes the same one each time is not restarting."""
        return self.last_value not in (None, state.last_value)

    def lacks_database_name(self, state: State) -> bool:
        """Whether a state of version 1 names the database too vaguely to tell it from others."""
        named = state.origin["database"]
        return (
            not state.selection and self.database_in_version_1 == named != self.origin["database"]
        )

    def with_database_name(self, state: State, last_sources: Sequence[str]) -> State:
        """Name a state's database, if the last job read a table of this name elsewhere."""
        pattern = f"{re.escape(self.label)} in (.*), incremental by .*"
        places = [found[1] for each in last_sources if (found := re.fullmatch(pattern, each))]
        if not self.lacks_database_name(state) or not places or self.address in places:
            return state
        return replace(state, origin={**state.origin, "database": places[0]})

    def differences(self, state: State) -> list[str]:
        """Name the aspects of a state's origin that are not this source's."""
        origin = dict(self.origin)
        if self.lacks_database_name(state):
            del origin["database"]
        return [aspect for aspect, now in origin.items() if state.origin[aspect] != now]

    def likeness(self, bookmark: Bookmark) -> Likeness:
        try:
            state = _decode(bookmark.state, "")
        except EtlError:  # `load` names the fault, for the source that has no state of its own
            return Likeness.NONE
        if self.differences(state):
            return Likeness.NONE
        if self.lacks_database_name(state):  # Such states must not be combined, so go by order.
            return Likeness.SAME_ROWS
        if state.selection != self.selection:
            return Likeness.SAME_INPUT
        return Likeness.IDENTICAL if state.last_value == self.last_value else Likeness.SAME_ROWS


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def load(destination: Destination, identity: Identity) -> list[State]:
    """Return the states to go on from, or none to start. Raise if either could repeat rows."""
    url, origin = destination.url, identity.origin
    states = [_decode(each.state, url) for each in destination.bookmarks]
    states = [identity.with_database_name(each, destination.last_sources) for each in states]
    if not states:
        if destination.has_rows and not (identity.floor or destination.lineage):
            cursor = origin["cursor"]
            highest = f'its highest "{cursor}"' if cursor else "the highest value of a cursor"
            raise EtlError(
                f"{url} has rows, but no record of where an incremental import of "
                f"{origin['table']} left off, so an append could repeat them. Pass last_value= "
                f"with {highest} there, or {AFRESH}."
            )
        return []
    nearest = min(states, key=lambda state: len(identity.differences(state)))
    for aspect in identity.differences(nearest):
        may_change = destination.deletes or (destination.merge and not identity.names_cursor)
        if identity.restarts(nearest) or (may_change and aspect == "cursor"):
            return []
        raise EtlError(
            f"{url} was imported with the {aspect} {nearest.origin[aspect] or '(none)'}, and this "
            f"job's is {origin[aspect] or '(none)'}. Write to another path, pass a new last_value= "
            f"to go on from there, or {AFRESH}."
        )
    return states


def _decode(record: dict[str, Any], url: str) -> State:
    """Read any version. Version 1 lacks the fields from `selection` on, whose defaults suit it."""
    if (version := record.get("version")) not in range(1, VERSION + 1):
        raise EtlError(
            f"{url} has a version {version} record of its import, and this release reads up to "
            f"version {VERSION}. Upgrade dask-etl."
        )
    try:
        names = {_STORED_AS.get(f.name, f.name): f.name for f in dataclasses.fields(State)}
        values = {name: record[stored] for stored, name in names.items() if stored in record}
        start, mark = values.pop("start"), values.pop("mark")
        return State(**values, start=start and Floor(**start), mark=mark and Mark(**mark))
    except (KeyError, TypeError) as error:
        raise EtlError(
            f"The record of the import in {url} is damaged ({error!r}). Restore the manifest, or "
            f"{AFRESH}."
        ) from None
