"""Commit a change as one snapshot, and find out what became of a commit that gave no answer."""

import random
import time
from contextlib import suppress
from dataclasses import dataclass

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from pyiceberg.table import CommitTableRequest, Table
from pyiceberg.table.refs import MAIN_BRANCH

from etl.errors import EtlError, OvertakenError, TransientError
from etl.sinks.iceberg import clearing, conflicts
from etl.sinks.iceberg.change import Change
from etl.sinks.iceberg.evolution import Evolution, creation, evolution
from etl.sinks.iceberg.hive_lock import LockedError, lock_as, release
from etl.sinks.iceberg.memory import (
    ENGINE_NAME,
    MODE,
    OUR_ENGINE,
    STATE,
    parse_state_name,
    state_name,
)
from etl.sinks.iceberg.names import as_stored
from etl.sinks.iceberg.snapshot import SnapshotWriter
from etl.sinks.iceberg.staging import Staging
from etl.sinks.iceberg.table import Seen

_MOST_ATTEMPTS = 50
_MOST_FAULTS = 3
_PAUSE = 0.05  # seconds, and more with each attempt
_PAUSES_TO_LOOK = (0.2, 1.0, 4.0)
_OVERTAKEN = (exceptions.CommitFailedException, exceptions.TableAlreadyExistsError)
_REFUSED = (
    *(exceptions.BadRequestError, exceptions.ForbiddenError, exceptions.UnauthorizedError),
    *(exceptions.AuthorizationExpiredError, exceptions.ValidationError, LockedError),
)
# By name, since these classes need Thrift.
_REFUSED_BY_HIVE = ("InvalidObjectException", "InvalidOperationException")


@dataclass
class _Attempt:
    """It is `open` from when it is sent until a look shows that it has not landed, and cannot.

    That it was `refused` is not enough: a client that repeats a request loses to its own first one.
    """

    snapshot: SnapshotWriter
    parent: tuple[bool, int | None]
    state: str | None = None
    open: bool = False
    refused: bool = False


def _head(seen: Seen | None) -> tuple[bool, int | None]:
    return bool(seen), seen.snapshot_id if seen else None


class Commit:
    """The end of one job, which leaves either its files in the table or none."""

    def __init__(self, catalog: Catalog, staging: Staging, change: Change) -> None:
        self._catalog, self._staging, self._change = catalog, staging, change
        self._target = change.target
        self._attempts: list[_Attempt] = []
        self._dead: set[str] = set()
        lock_as(staging.owner, catalog)

    def run(self) -> int | None:
        """Return the id of the new snapshot, unless there was nothing to commit."""
        try:
            self._dead = clearing.find_dead_jobs(self._staging.places)
            table = self._until_settled()
        except BaseException as error:
            if any(each.open for each in self._attempts):
                self._staging.leave()
                error.add_note(
                    f"The commit may have taken effect, so its files stay. Look at the snapshots "
                    f"of {self._target.name} before you run a plain append again. Any other write "
                    "is safe to repeat."
                )
            else:
                self._tidy(None, failed=True)
            raise
        self._tidy(table, failed=False)
        return landed.snapshot.id if table and (landed := self._landed(table)) else None

    def _until_settled(self) -> Table | None:
        """Return the table with the new snapshot, or None if there was nothing to commit.

        Each attempt requires the snapshot on which it builds, and the next one first looks whether
        any has landed. So at most one does.
        """
        faults: list[EtlError] = []
        while True:
            now = self._look()
            if now and self._landed(now.table):
                return now.table
            for each in self._attempts:
                each.open &= each.parent == _head(now) and not each.refused
            if len(faults) == _MOST_FAULTS:
                raise faults[-1]
            try:
                conflicts.check(self._change, now)
            except OvertakenError as error:
                if any(each.open for each in self._attempts):  # The job must not run again.
                    raise EtlError(str(error)) from None
                raise
            if len(self._attempts) == _MOST_ATTEMPTS:
                raise EtlError(
                    f"Cannot commit to {self._target.name}: other jobs came first "
                    f"{_MOST_ATTEMPTS} times. This job committed nothing. Run it again."
                )
            with self._target.address.faults(f"commit to {self._target.name}"):
                request = self._prepare(now)
            try:
                return request and self._send(*request)
            except OvertakenError:
                pass
            except EtlError as error:
                faults.append(error)
                with suppress(EtlError), self._target.address.faults("unlock"):
                    release(self._staging.owner, self._catalog, self._staging.table.name())
            time.sleep(random.uniform(0, _PAUSE * min(len(self._attempts), 20)))

    def _look(self) -> Seen | None:
        for pause in _PAUSES_TO_LOOK:
            with suppress(TransientError):
                return self._target.look(self._catalog)
            time.sleep(pause)
        return self._target.look(self._catalog)

    def _landed(self, table: Table) -> _Attempt | None:
        return next((a for a in self._attempts if table.snapshot_by_id(a.snapshot.id)), None)

    def _prepare(self, now: Seen | None) -> tuple[Table, Evolution] | None:
        """Write an attempt's files, and return all that the catalog is to be asked for."""
        change, target, places = self._change, self._target, self._staging.places
        table = now.table if now else self._staging.table
        numbered = as_stored(change.layout.numbered(change.staged.schema), change.layout.flag)
        if now:
            request = evolution(table, numbered, change.spec if change.layout.terms else ())
            request.require("ref-snapshot-id", ref=MAIN_BRANCH, snapshot_id=now.snapshot_id)
        else:
            request = creation(table, numbered, change.spec)
        properties = target.new_properties(table.properties)
        removed = change.removed(now)
        if not (change.added or removed or change.state or properties or request.updates):
            return None

        self._staging.announce_commit()
        writer = SnapshotWriter(table, request, places.metadata, self._staging.id)
        self._attempts.append(attempt := _Attempt(writer, _head(now)))
        summary = {ENGINE_NAME: OUR_ENGINE, MODE: target.mode}
        if change.state:
            number, _ = parse_state_name(table.properties.get(STATE))
            attempt.state = state_name(number + 1, writer.id)
            places.states.put(attempt.state, change.state)
            summary[STATE] = properties[STATE] = (places.states / attempt.state).location
        removes_all = bool(now and removed and len(removed) == len(now.files))
        snapshot = writer.write(change.added, removed, summary, removes_all=removes_all)
        request.update("add-snapshot", snapshot=snapshot)
        main = table.refs().get(MAIN_BRANCH)  # It keeps its rules for expiry.
        ref = {**(main.model_dump() if main else {"type": "branch"}), "snapshot-id": writer.id}
        request.update("set-snapshot-ref", ref_name=MAIN_BRANCH, **ref)
        if properties:
            request.update("set-properties", updates=properties)
        return table, request

    def _send(self, table: Table, request: Evolution) -> Table:
        attempt, name = self._attempts[-1], table.name()
        identifier = {"namespace": name[:-1], "name": name[-1]}
        asked = CommitTableRequest.model_validate({"identifier": identifier, **vars(request)})
        with self._target.address.faults(f"commit to {self._target.name}"):
            try:
                attempt.open = True
                answer = self._catalog.commit_table(table, asked.requirements, asked.updates)
            except _OVERTAKEN:
                attempt.refused = True
                raise OvertakenError from None
            except Exception as error:
                is_invalid = type(error).__name__ in _REFUSED_BY_HIVE
                attempt.refused = is_invalid or isinstance(error, _REFUSED)
                raise
        return Table(name, answer.metadata, answer.metadata_location, table.io, self._catalog)

    def _tidy(self, table: Table | None, *, failed: bool) -> None:
        """Remove what the table does not use. No fault here may undo or hide the outcome."""
        places, landed = self._staging.places, table and self._landed(table)
        with suppress(EtlError):
            for each in self._attempts:
                if each is not landed:
                    places.metadata.delete(each.snapshot.written)
                    places.states.delete(filter(None, [each.state]))
        self._staging.close(() if failed else self._change.kept)
        with suppress(EtlError), self._target.address.faults("clear up"):
            clearing.clear_dead_jobs(places, self._dead, table)
            if landed and landed.state:
                clearing.drop_old_states(places, landed.state)
            if table:
                clearing.drop_old_metadata(self._staging.table, table)
