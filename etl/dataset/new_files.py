"""Let incremental file readers see their sink before a write asks them for their columns.

Those columns come from the new files alone, and only the sink knows which files are new.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from etl.counters import MAP_INPUT_RECORDS, MAP_OUTPUT_RECORDS
from etl.engine.plan.query import Query
from etl.result import Result
from etl.sink import Sink
from etl.sources.files.incremental import IncrementalFiles
from etl.write_job import WriteJob


def asked_first(sink: Sink[Any], query: Query) -> Sink[Any]:
    """Return the sink to write a query into."""
    readers = [source for source in query.sources if isinstance(source, IncrementalFiles)]
    if not readers:
        return sink
    return cast(Sink[Any], _AskedFirst(sink, readers, alone=len(readers) == len(query.leaves)))


class _AskedFirst:
    """A sink, but for the start of its write. The readers are `alone` if no other gives rows."""

    def __init__(self, sink: Sink[Any], readers: Sequence[IncrementalFiles], alone: bool) -> None:
        self._sink, self._readers, self._alone = sink, readers, alone

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sink, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _AskedFirst, (self._sink, (), False)

    @contextmanager
    def around_write(self, job: WriteJob) -> Iterator[Result | None]:
        with self._sink.around_write(job) as earlier:
            yield earlier if isinstance(earlier, Result) else self._ask(job)

    def _ask(self, job: WriteJob) -> Result | None:
        """Narrow the readers. Return a result if there is nothing to give an output its types."""
        sink, readers = self._sink, self._readers
        destination = sink.as_destination(job, lambda seen: [r.follow(seen) for r in readers])
        for reader in readers:
            reader.narrow_to(destination)
        adds = destination.mode in ("append", "merge")
        if not (adds and self._alone and all(reader.awaits_first_row() for reader in readers)):
            return None
        logging.getLogger("etl").warning(
            "Nothing was written to %s: %s has no rows yet.", sink.describe(), readers[0].describe()
        )
        counters = Counter({MAP_INPUT_RECORDS: 0, MAP_OUTPUT_RECORDS: 0})
        return Result(sink.describe(), rows=0, bytes=0, files=[], counters=counters)
