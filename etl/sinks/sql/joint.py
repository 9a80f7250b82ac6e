"""Writes of several tables in one database, which are all staged before any is committed."""

import threading
from collections import Counter

from etl.databases.writer import Writer
from etl.result import Result
from etl.sinks.sql.commit import publish
from etl.sinks.sql.links import Links, connected
from etl.sinks.sql.publish import Publication
from etl.sinks.sql.sink import SqlSink
from etl.sinks.sql.staging import Loaded
from etl.sinks.sql.target import SqlTarget


class Waiting:
    """The staged writes. The commit of one takes along those that foreign keys join to it."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        """Commits go one at a time, since they all change the table of states."""
        self._staged: dict[Links, Publication] = {}
        self._ended: dict[Publication, Counter[str] | Exception] = {}

    def add(self, publication: Publication) -> None:
        with self.turn:
            self._staged[publication.links] = publication

    def discard(self, publication: Publication) -> None:
        with self.turn:
            self._staged.pop(publication.links, None)

    def take_group(self, publication: Publication) -> list[Publication]:
        """Return the writes to publish with one, or none if it has gone with another."""
        if publication in self._ended:
            return []
        return list(map(self._staged.pop, connected(publication.links, list(self._staged))))

    def end(self, group: list[Publication], writer: Writer) -> None:
        writer.gather_staging([each.staging.job for each in group[1:]])
        self._ended |= publish(writer, group)

    def fail(self, group: list[Publication], error: Exception) -> None:
        names = ", ".join(sorted(each.found.name for each in group))
        if group[1:]:
            error.add_note(
                f"Foreign keys join {names}, which are published together or not at all."
            )
        self._ended = dict.fromkeys(group, error) | self._ended

    def counts(self, publication: Publication) -> Counter[str]:
        ended = self._ended.pop(publication)
        if isinstance(ended, Exception):
            raise ended
        return ended


class JointSink(SqlSink):
    """One of those writes. It refuses early what it can, and tells what its commit would do."""

    _is_waiting = False

    def __init__(self, target: SqlTarget, waiting: Waiting) -> None:
        super().__init__(target)
        self._waiting = waiting

    def before_commit(self, receipts: list[Loaded]) -> Result:
        super().before_commit(receipts)
        result = self._job.result()
        result.counters.update(self._call(self._publication.preview))
        self._waiting.add(self._publication)
        self._is_waiting = True
        return result

    def _publish(self) -> Counter[str]:
        waiting = self._waiting
        with waiting.turn:
            if group := waiting.take_group(self._publication):
                # An append's connection would not see the rows that a policy hides.
                strictest = min(group, key=lambda each: each.target.database.flavour.row_security)
                try:
                    self._call(lambda writer: waiting.end(group, writer), strictest.target.database)
                except Exception as error:
                    waiting.fail(group, error)
            return waiting.counts(self._publication)

    def abort(self) -> None:
        if self._is_waiting:
            self._waiting.discard(self._publication)
        super().abort()
