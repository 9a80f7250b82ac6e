"""Writes of several tables in one database, which are all staged before any is committed."""

import threading
from dataclasses import dataclass, field

from etl.databases.writer import Writer
from etl.result import Result
from etl.sinks.sql.commit import publish
from etl.sinks.sql.links import Links, connected
from etl.sinks.sql.publish import Publication
from etl.sinks.sql.sink import SqlSink
from etl.sinks.sql.staging import Loaded
from etl.sinks.sql.target import SqlTarget


@dataclass(frozen=True)
class Waiting:
    """The writes that are `staged`, and the errors of those whose commit has `failed`.

    Commits take the `turn` one at a time, since they all change the table of states.
    """

    staged: dict[Links, Publication] = field(default_factory=dict)
    failed: dict[Publication, Exception] = field(default_factory=dict)
    turn: threading.Lock = field(default_factory=threading.Lock)


class JointSink(SqlSink):
    """One of those writes. Its commit takes along the others that foreign keys join to it."""

    def __init__(self, target: SqlTarget, waiting: Waiting) -> None:
        super().__init__(target)
        self._waiting, self._publication = waiting, None

    def before_commit(self, receipts: list[Loaded]) -> Result:
        """Refuse now what can be refused, and tell what the commit would do."""
        super().before_commit(receipts)
        result = self._job.result()
        if publication := self._publication:
            result.counters.update(self._call(publication.preview))
            with self._waiting.turn:
                self._waiting.staged[publication.links] = publication
        return result

    def _publish(self, publication: Publication) -> None:
        waiting = self._waiting
        with waiting.turn:
            if publication.links in waiting.staged:
                group = connected(publication.links, list(waiting.staged))
                self._publish_all(list(map(waiting.staged.pop, group)))
        if publication.counts is None:
            raise waiting.failed[publication]

    def _publish_all(self, group: list[Publication]) -> None:
        """Publish this write, which is the first of a group, and the rest."""

        def together(writer: Writer) -> None:
            writer.gather_staging([each.staging.job for each in group[1:]])
            publish(writer, group)

        # An append's connection would pass over the rows that a policy hides.
        databases = (each.target.database for each in group)
        try:
            self._call(together, min(databases, key=lambda each: each.flavour.row_security))
        except Exception as error:
            if group[1:]:
                names = ", ".join(sorted(each.found.name for each in group))
                error.add_note(f"Foreign keys join {names}: all are published, or none.")
            self._waiting.failed.update(dict.fromkeys(group, error))

    def abort(self) -> None:
        staged = self._waiting.staged
        with self._waiting.turn:
            for links in [links for links, each in staged.items() if each is self._publication]:
                del staged[links]
        super().abort()
