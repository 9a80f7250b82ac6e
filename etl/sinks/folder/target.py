"""Where a job writes, and how: the options that every format shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from etl.errors import UsageError, unknown

Mode = Literal["error", "overwrite", "append", "merge"]


@dataclass(frozen=True)
class Target:
    """The checked arguments of a write."""

    path: str = field(repr=False)
    mode: Mode = "error"
    single_file: bool = False
    parts: int | None = None
    partition_by: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    resume: bool = False
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.path:
            raise UsageError("The output path is empty. Name a folder to write.")
        if self.mode not in get_args(Mode):
            raise UsageError(unknown("mode", str(self.mode), get_args(Mode)))
        if self.parts is not None and (not isinstance(self.parts, int) or self.parts < 1):
            raise UsageError(f"parts= must be a whole number from 1, not {self.parts!r}.")
        if self.single_file and (self.partition_by or self.parts not in (None, 1)):
            raise UsageError("single_file=True writes one file: leave out parts and partition_by.")
        if self.single_file and self.mode in ("append", "merge"):
            raise UsageError(f'mode="{self.mode}" needs a folder: leave out single_file.')
        if (self.mode == "merge") != bool(self.key):
            raise UsageError('mode="merge" and key= go together: the key says which rows match.')

    @property
    def joined(self) -> bool:
        """Whether the tasks' files are concatenated before they are published."""
        return self.single_file or self.parts is not None
