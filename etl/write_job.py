"""What a sink may ask of the job that writes to it. The engine provides both protocols."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, Literal, Protocol, TypeVar

import pyarrow as pa

from etl.incremental import Watermark
from etl.result import Result
from etl.source import Source

T = TypeVar("T")

CreateFile = Callable[[str], BinaryIO]
"""Makes a new file of the given name in a sink's staging, on any worker."""

SecondRun = Literal["only new rows", "newer rows", "the same rows"]


class WriteJob(Protocol):
    """A write, as its sink sees it. It stays on the client: a task's copy of it is None."""

    schema: pa.Schema | None
    """The schema of the batches. If a user's function decides it, it is None until the commit."""

    watermarks: Sequence[Watermark]
    """By the commit, how far the job got in each incremental source."""

    attachments: Mapping[str, bytes]
    """By the commit, the files that were attached to the attempts that count."""

    @property
    def sources(self) -> Sequence[Source[Any]]:
        """What the job reads, in source order."""

    @property
    def checkpoints(self) -> "Checkpoints":
        """The means to finish a run that was cut off."""

    @property
    def local_folder(self) -> str | None:
        """A folder for temporary files, if all tasks run in the client's own process."""

    def result(self) -> Result:
        """At the commit: the rows, counters and tasks so far."""

    def is_busy(self) -> bool:
        """Whether a source gave any row, other than a join's lookup table. Ask after the tasks."""

    def last_stage(self) -> tuple[int, bool]:
        """Run any earlier stages. Return how many tasks will write, and whether all reduce."""

    def save_rejects(self, create: CreateFile) -> None:
        """Have the tasks save the records that `on_error="skip"` leaves out, a JSON line each."""

    def rejects(self, *, of_whole_source: bool = False) -> list[str]:
        """At the commit: name those files in source order, or only where a source gave no row."""

    def check_workers(self, probe: Callable[[], object]) -> None:
        """Raise one error now if `probe` raises `EtlError` on any worker."""

    def map(self, name: str, function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
        """Call a function on each item, on the workers and with retries."""

    def reduce(
        self,
        source: Source[Any],
        key: Sequence[str],
        function: Callable[[Iterator[pa.Table]], T],
    ) -> tuple[list[T], Counter[str]]:
        """Shuffle a source of keys, and return what `function` makes of each reducer's batches.

        A batch holds whole groups, each in source order. The counters of this work come apart.
        """


class Checkpoints(Protocol):
    """A job and its finished tasks as JSON values, for a sink whose staging outlives a run."""

    @property
    def resumable(self) -> bool:
        """Whether each task stands alone, so that a later run can keep those that finished."""

    @property
    def second_run(self) -> SecondRun:
        """What the job would bring if it ran again."""

    @property
    def digest(self) -> str:
        """Sums up the job as its caller wrote it. Ask before the sources are opened."""

    def fixed_plans(self) -> list[Any]:
        """The plans of the sources that do not change all the time, as tables do."""

    def header(self) -> dict[str, Any]:
        """In `begin`: plan the job, and describe it. The splits of each source are its "plans"."""

    def on_task(self, save: Callable[[dict[str, Any]], None]) -> None:
        """Have each finished task described to `save`, with its "index" and its "receipt"."""

    def restore(self, header: Mapping[str, Any], tasks: Sequence[Mapping[str, Any]]) -> None:
        """In `begin`: go on from an earlier run, or raise if that was another job."""
