"""After a commit, remove what dead jobs have left, and old states and metadata."""

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pyiceberg.manifest import read_manifest_list
from pyiceberg.table import Table

from etl.sinks.iceberg.memory import KEPT_STATES, parse_state_name
from etl.sinks.iceberg.places import Places
from etl.sinks.iceberg.staging import REJECTED, RUNNING, job_id
from etl.sinks.owner import Owner

DROPS_METADATA = "write.metadata.delete-after-commit.enabled"


def find_dead_jobs(places: Places) -> set[str]:
    jobs = _marks(places)
    return {job for job, marks in jobs.items() if _is_over(marks)}


def _marks(places: Places) -> dict[str, list[Owner]]:
    jobs: dict[str, list[Owner]] = defaultdict(list)
    for owner in filter(None, map(Owner.of, places.jobs.names())):
        jobs[job_id(owner)].append(owner)
    return jobs


def _is_over(marks: list[Owner]) -> bool:
    return bool(marks) and all(each.is_dead or each.has_expired for each in marks)


def clear_dead_jobs(places: Places, dead: Iterable[str], committed: Table | None) -> None:
    """Remove what some jobs have left, which were found `dead` before this one began its commit.

    One that tried to commit is judged only by a table to which this job has since `committed`. That
    shows all its commits, and one that was still on its way can no longer succeed.
    """
    for job in dead:
        # It may have committed, or ended well, between the first listing and its end.
        if not _is_over(marks := _marks(places)[job]):
            continue
        tried = {each.job for each in marks} - {RUNNING}
        if not tried:
            (places.data / job).keep_only(())
        elif committed and (tried == {places.uuid} or not _is_shared(places, committed)):
            used = set(_names_in_use(committed, job))
            (places.data / job).keep_only(used and {*used, REJECTED})
            manifests = (name for name in places.metadata.names() if job in name)
            places.metadata.delete(name for name in manifests if name not in used)
        else:
            continue
        places.jobs.delete(each.name for each in marks)


def _is_shared(places: Places, table: Table) -> bool:
    """Whether another table may have its files here too, as one that was renamed would."""
    own = [table.metadata_location, *(each.metadata_file for each in table.metadata.metadata_log)]
    found = {name for name in places.metadata.names() if name.endswith(".metadata.json")}
    return not found <= set(map(posixpath.basename, own))


def _names_in_use(table: Table, job: str) -> Iterator[str]:
    """Name those of a job's manifests and data files that any snapshot has."""
    lists = [snapshot.manifest_list for snapshot in table.snapshots()]
    manifests = {
        manifest.manifest_path: manifest
        for each in lists
        for manifest in read_manifest_list(table.io.new_input(each))
    }
    entries = (
        entry for each in manifests.values() for entry in each.fetch_manifest_entry(table.io)
    )
    locations = itertools.chain(lists, manifests, (entry.data_file.file_path for entry in entries))
    return (posixpath.basename(location) for location in locations if job in location)


def drop_old_states(places: Places, latest: str) -> None:
    """A state that a rival has yet to commit has a number no lower than the `latest`."""
    oldest = parse_state_name(latest)[0] - KEPT_STATES + 1
    places.states.delete(n for n in places.states.names() if 0 < parse_state_name(n)[0] < oldest)


def drop_old_metadata(before: Table, after: Table) -> None:
    """Remove the metadata files that have left the table's log, if its properties ask for that."""
    if after.properties.get(DROPS_METADATA, "").lower() == "true":
        logs = ({each.metadata_file for each in t.metadata.metadata_log} for t in (before, after))
        for location in set.difference(*logs):
            after.io.delete(location)
