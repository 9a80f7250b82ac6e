"""A run's record beside its output, by which others know its objects and can put an end to it."""

import contextlib
import posixpath
import threading
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from etl.errors import EtlError
from etl.sinks.owner import Owner
from etl.sinks.s3.target import S3Target
from etl.storage.s3 import names
from etl.storage.s3.conditions import heeds_conditions
from etl.storage.s3.store import S3Store
from etl.storage.staging import staging_root

_HEARTBEAT_SECONDS = 60
_LONGEST_SILENCE = timedelta(minutes=10)


def id_of(owner: Owner) -> str:
    """Return a run's id as the names of its objects have it."""
    return owner.id.partition("-")[2]


@dataclass
class Runs:
    """One listing of an output's staging. By each run's id, it has the paths of its `scratch`.

    A run that has a record is either `live`, with its owner, or `ended`, with that record's path.
    """

    live: dict[str, Owner] = field(default_factory=dict)
    ended: dict[str, str] = field(default_factory=dict)
    scratch: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _heard: dict[str, datetime] = field(default_factory=dict)

    @classmethod
    def of(cls, store: S3Store, output: str) -> "Runs":
        """Records are listed after scratch, so scratch without a record is that of a past run."""
        runs = cls()
        for status, written in store.walk(staging_root(output)).items():
            folder = posixpath.dirname(status.path)
            if folder == names.scratch_folder(output, run := posixpath.basename(folder)):
                runs.scratch[run].append(status.path)
            elif folder == names.records_folder(output) and (owner := Owner.of(status.name)):
                run = id_of(owner)
                if owner.pid:
                    runs.live[run] = owner
                else:
                    runs.ended[run] = status.path
            else:
                continue
            runs._heard[run] = max(written, runs._heard.get(run, written))
        return runs

    def is_dead(self, run: str) -> bool:
        """Whether a run's process is gone, or it has long been silent by the store's own clock."""
        silence = max(self._heard.values()) - self._heard[run]
        return self.live[run].is_dead or silence > _LONGEST_SILENCE


class Run:
    """One run. It may commit only while its record is live, and any other run may end that.

    Attributes
    ----------
    earlier
        The runs that were live when it began.
    has_written, has_committed
        Whether it may have uploads or objects in the output, and whether it published any.
    bid_on
        The version of the manifest over which it last tried to put its own.
    """

    def __init__(self, target: S3Target, job: str) -> None:
        self._store, self._path = target.store, target.path
        self.earlier = Runs.of(self._store, self._path).live
        self.owner = Owner.begin(job, list(self.earlier.values()))
        self.id = id_of(self.owner)
        self.scratch = names.scratch_folder(self._path, self.id)
        self.record = self._record_of(self.owner)
        self.has_written = self.has_committed = False
        self.bid_on: str | None = None
        self._is_over = threading.Event()

    def start(self, *, single_file: bool) -> None:
        self._store.put(self.record, b"")
        threading.Thread(target=self._beat, name="etl-heartbeat", daemon=True).start()
        if not heeds_conditions(self._store, self.scratch, of_uploads=single_file):
            self.check_live()  # A job that clears this one's scratch spoils the test.
            raise EtlError(
                f"Will not write {self._store.url(self._path)}: this store ignores If-None-Match "
                "or If-Match, so two jobs could undo each other's commits. Upgrade it, or write "
                "to another."
            )

    def _beat(self) -> None:
        while not self._is_over.wait(_HEARTBEAT_SECONDS):
            with contextlib.suppress(EtlError):
                self._store.put(f"{self.scratch}/heartbeat", b"")

    def marked(self, start: str, ending: str = "") -> str:
        """Name an object of this run that lies beside the parts."""
        return names.marked(self._store, self._path, self.id, start, "", ending)

    def check_live(self) -> None:
        if self._store.stat(self.record) is None:
            raise lost(self._store.url(self._path), "or took this one for dead") from None

    def end(self, owner: Owner) -> None:
        """Take away a run's right to commit. Its record stays until its objects are gone."""
        self._store.put(self._record_of(replace(owner, pid=0)), b"")
        self._store.delete_objects([self._record_of(owner)])

    def stop(self) -> None:
        self._is_over.set()
        self.owner.end()

    def _record_of(self, owner: Owner) -> str:
        return f"{names.records_folder(self._path)}/{owner.name}"


def lost(url: str, or_else: str = "") -> EtlError:
    return EtlError(
        f"Another job committed to {url} first{or_else and ', '}{or_else}. This job published "
        "nothing. Only appends and overwrites of different partitions can overlap. Run it again "
        "if its rows are still wanted."
    )
