"""What a sync asks of a target, of whatever kind. `etl.sync.targets` lists the kinds."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from etl.dataset import Dataset
from etl.errors import UsageError
from etl.sink import Sink
from etl.sources.sql.source import SqlSource
from etl.storage.manifest import FileEntry
from etl.sync.origin import Origin
from etl.sync.table_settings import TableSettings, Values

TABLE = "{table}"
# What would lead to another folder, hide this one, or be refused by HDFS.
_UNFIT_FOR_A_NAME = re.compile(r"^[.~]|[/\\:\x00-\x1f]")


def folder_for(table: str, template: str) -> str:
    """Fill a table's name into the path of a folder."""
    name = _UNFIT_FOR_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", table)
    return template.replace(TABLE, name)


def shared_place(first: str, second: str, place: object, key: str) -> UsageError:
    """Refuse two tables to which a `key` of the file gives one output."""
    return UsageError(
        f'The tables "{first}" and "{second}" would both go into {place}. Put {TABLE} in {key}, '
        f"or give one of them a {key} of its own."
    )


def check_placeholders(template: str) -> None:
    """Raise `ValueError` for a name in braces that nothing fills in."""
    for name in re.findall(r"\{\w*\}", template):
        if name != TABLE:
            raise ValueError(f"Only {TABLE} is filled in, and not {name}.")


@dataclass(frozen=True)
class Existing:
    """What an output holds.

    Attributes
    ----------
    rows
        None if that is unknown.
    names
        The columns that hold values of the table's.
    schema
        Their types, if an overwrite would replace those unasked.
    can_merge
        Whether the key that was asked about tells its rows apart.
    """

    rows: int | None
    names: Sequence[str] = ()
    schema: pa.Schema | None = None
    can_merge: bool = False


def rows_in(files: Sequence[FileEntry]) -> int | None:
    """Count the rows of an output's files, unless another tool wrote one."""
    counts = [each.rows for each in files if each.rows is not None]
    return sum(counts) if len(counts) == len(files) else None


@dataclass(frozen=True)
class Write:
    """One write of a table's rows.

    Attributes
    ----------
    key
        That of a merge. In another mode, the table's own, unless the output may repeat it.
    options
        Any of `deletes`, `max_deletes` and `schema_change`.
    is_small, repeatable
        As for a `Load`.
    """

    source: SqlSource
    mode: str
    key: tuple[str, ...]
    partition_by: tuple[str, ...]
    options: Values
    is_small: bool
    repeatable: bool

    def arguments(self, run: str | None = None) -> dict[str, Any]:
        """Return what a target of files takes. One that can note a `run` does so if it must."""
        arguments = {**self.options, "mode": self.mode, "partition_by": self.partition_by}
        if self.mode == "merge":
            arguments["key"] = self.key
        if run and not self.repeatable:
            arguments["run"] = run
        return arguments


class Output(ABC):
    """The place of one table's rows."""

    anew: ClassVar[str] = (
        'To copy the table anew, give it mode = "overwrite" for one run. That loses the flagged '
        "rows and dropped columns which only the output has."
    )
    """Advice on how to start a mirror afresh, without the columns that only the output has."""

    @property
    @abstractmethod
    def url(self) -> str:
        """Its name in messages, without secrets."""

    @abstractmethod
    def existing(self, key: tuple[str, ...]) -> Existing | None:
        """Describe the output, if there is one."""

    @abstractmethod
    def sink(self, write: Write, resume: bool) -> Sink[Any]:
        """Make the sink for a write. Its `before_commit` tells what its commit would do."""

    def writable(self, rows: Dataset) -> Dataset:
        """Leave out the columns that the output cannot be given."""
        return rows

    def as_stored(self, schema: pa.Schema, existing: Existing) -> pa.Schema:
        """Return the types that the output would give to some columns."""
        return schema

    def partition_term(self, term: str, spelt: Callable[[str], str], names: list[str]) -> str:
        """Return an entry of `partition_by` with its column `spelt`, as one of the `names`."""
        return spelt(term)


class Note(Protocol):
    """The tables that an unfinished run has published, and that a second write would double."""

    def load(self) -> set[str]: ...

    def save(self, tables: Collection[str]) -> None: ...

    def remove(self) -> None: ...


@dataclass(frozen=True)
class Share:
    """The `tables` of a run that go to one kind of target.

    Attributes
    ----------
    chosen
        All tables of the run.
    defaults
        Those of the file or, if its target is of another kind, the settings of the first table.
    run
        Tells the run from those of other files.
    dry_run
        Whether every write is a trial.
    """

    origin: Origin
    tables: Mapping[str, TableSettings]
    chosen: Collection[str]
    defaults: TableSettings
    run: str
    dry_run: bool


Opened = tuple[Mapping[str, Output], Note]


@dataclass(frozen=True)
class Kind:
    """A kind of target.

    Attributes
    ----------
    noun
        What messages call it.
    takes
        Tells whether a `target` is of this kind.
    check
        Raises `ValueError`, without repeating the `target`, if no table could go there.
    own_keys
        The keys of a file that not every kind has a use for, and that this one has.
    lacks_modes
        The modes that it refuses.
    open
        Finds each table's output, and refuses two in one place. It lasts as long as the run.
    """

    noun: str
    takes: Callable[[str], bool]
    check: Callable[[str], None]
    own_keys: Collection[str]
    lacks_modes: Collection[str]
    open: Callable[[Share], AbstractContextManager[Opened]]
