"""The record of a commit that is under way, by which it can be undone or finished."""

import dataclasses
import json
from dataclasses import dataclass, field

from etl.errors import EtlError
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import OWN, Place
from etl.hive.table import Table

COMMIT = "etl.commit"
"""The property of a table or a partition that names the last commit to it."""
CREATED = "etl.created"
"""The property of a table that `write_hive` made, with the id of that run."""
JOURNAL = f"{OWN}/commit.json"


@dataclass(frozen=True)
class Definition:
    """What a commit leaves in the metastore's table. What is None stays as it is."""

    properties: dict[str, str]
    columns: dict[str, str] | None = None
    location: str | None = None
    format: str | None = None
    settings: dict[str, str] | None = None


@dataclass(frozen=True)
class Journal:
    """One commit.

    Attributes
    ----------
    id
        Its number and its run's id, as the table's `COMMIT` property has them afterwards.
    creates
        Whether the table is new.
    placed
        The location of each folder that gets files, and their names.
    added, dropped
        The names of the partitions that come, and of those that go.
    witness
        If the commit is a switch of partitions, one of these. Else it is a change of the table.
    replaced
        The files that are to be deleted some time after the commit, by their paths in the home.
    made
        The folders that are of no use if the commit is undone, likewise.
    earlier_state
        The file of what the commit before remembers.
    """

    id: str
    table: str
    definition: Definition
    creates: bool = False
    placed: dict[str, list[str]] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    witness: str | None = None
    replaced: list[str] = field(default_factory=list)
    made: list[str] = field(default_factory=list)
    earlier_state: str | None = None

    @classmethod
    def load(cls, home: Place) -> "Journal | None":
        if (content := (home / JOURNAL).read()) is None:
            return None
        try:
            record = json.loads(content)
            return cls(**record | {"definition": Definition(**record["definition"])})
        except (ValueError, KeyError, TypeError) as error:
            raise EtlError(
                f"{home / JOURNAL} is damaged, or a later release wrote it ({error!r}). Restore "
                "it, or upgrade dask-etl."
            ) from None

    def encode(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @property
    def run(self) -> str:
        return self.id.partition("-")[2]

    def has_made(self, table: Table) -> bool:
        return self.creates and table.properties.get(CREATED) == self.run

    def is_committed(self, metastore: Metastore, table: Table) -> bool:
        if table.properties.get(COMMIT) == self.id:
            return True
        found = metastore.partitions(table.name, [self.witness]) if self.witness else []
        return any((each.parameters or {}).get(COMMIT) == self.id for each in found)

    def own_table(self, metastore: Metastore, here: Table | None) -> Table | None:
        """Find the commit's table. Another may share the home, or it may have a new name."""
        if here and str(here.name) == self.table:
            return here
        return Table.load(metastore, TableName.parse(self.table)) or here
