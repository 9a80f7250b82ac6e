"""What an output remembers of a table between runs."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any

from etl.errors import EtlError
from etl.source import Bookmark, Destination
from etl.sql.incremental.cursor import Floor, Mark
from etl.sql.source import SqlSource

VERSION = 1
_USUAL_PORTS = (None, 3306, 5432)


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
    method, recipe
        How tokens are computed. If `whole`, they cover the row, and otherwise its key and cursor.
    start
        The floor of the first run. It is `firm` if the output had rows from elsewhere by then.
    last_value
        What the latest run was given.
    """

    origin: dict[str, str]
    method: str
    recipe: dict[str, str]
    whole: bool
    start: Floor | None
    firm: bool
    last_value: str | None = None
    mark: Mark | None = None
    rows: int = 0
    checksums: str = field(default="", repr=False)
    ledger: dict[str, int] = field(default_factory=dict, repr=False)

    def bookmark(self) -> Bookmark:
        return Bookmark({"version": VERSION, **dataclasses.asdict(self)}, tuple(self.ledger))


def origin_of(source: SqlSource, cursor: str) -> dict[str, str]:
    """Say which rows a source follows. Its filter may change: the ledger tells what is new."""
    url, query = source.dialect.address.url, source.request.query
    port = "" if url.port in _USUAL_PORTS else f":{url.port}"
    # A query may hold anything, so only its digest is kept.
    digest = query and hashlib.sha256(" ".join(query.split()).encode()).hexdigest()[:12]
    return {
        "database": f"{url.host}{port}/{url.database}" if url.host else str(url.database),
        "table": f"query {digest}" if query else source.layout.relation.sql,
        "cursor": cursor,
    }


def load(destination: Destination, origin: dict[str, str], floor: Floor | None) -> State | None:
    """Return the state to go on from, or None to start. Raise if either could repeat rows."""
    url = destination.url
    if destination.bookmark is None:
        if destination.has_rows and not (floor or destination.merge_key):
            raise EtlError(
                f"{url} has rows, but no record of where an incremental import left off, so an "
                "append could repeat them. Pass last_value= with its highest "
                f'"{origin["cursor"]}", or import afresh with mode="overwrite".'
            )
        return None
    state = _decode(destination.bookmark.state, url)
    for aspect, now in origin.items():
        if state.origin[aspect] != now:
            # The same last_value as before is a standing argument, and not a new starting point.
            if floor and floor.text != state.last_value:
                return None
            raise EtlError(
                f"{url} was imported with the {aspect} {state.origin[aspect]}, and this job's is "
                f'{now}. Write to another path, import afresh with mode="overwrite", or pass a new '
                "last_value= to go on from there."
            )
    return state


def _decode(record: dict[str, Any], url: str) -> State:
    values = dict(record)
    if (version := values.pop("version", None)) != VERSION:
        raise EtlError(
            f"{url} has a version {version} record of its import, and this release reads version "
            f"{VERSION}. Upgrade dask-etl."
        )
    try:
        start, mark = values.pop("start"), values.pop("mark")
        return State(**values, start=start and Floor(**start), mark=mark and Mark(**mark))
    except (KeyError, TypeError) as error:
        raise EtlError(
            f"The record of the import in {url} is damaged ({error!r}). Restore the manifest, or "
            'import afresh with mode="overwrite".'
        ) from None
