"""A table, as the output that an append or a merge builds on."""

from dataclasses import dataclass

import pyarrow as pa

from etl.incremental import Bookmark, Merge
from etl.ops.merge import DELETED
from etl.sinks.files.base import Base
from etl.sinks.iceberg.memory import ENGINE_NAME, OUR_ENGINE, Memory, only_compactions
from etl.sinks.iceberg.table import Seen


@dataclass(frozen=True, kw_only=True)
class IcebergBase(Base):
    """It stays on the client."""

    seen: Seen
    memory: Memory

    @classmethod
    def of(cls, seen: Seen, allow_replaced: bool) -> "IcebergBase":
        schema, memory = seen.reader.schema, Memory(seen, allow_replaced)
        return cls(seen.name, schema, tuple(seen.files), typed=True, seen=seen, memory=memory)

    @property
    def bookmarks(self) -> tuple[Bookmark, ...]:
        return self.memory.state.bookmarks

    @property
    def last_merge(self) -> Merge | None:
        return self.memory.state.merge

    @property
    def is_another_tools(self) -> bool:
        """Whether the table shows no write of ours. Compactions may be all that is left of one."""
        snapshots = list(self.seen.ancestors())
        engines = {each.summary[ENGINE_NAME] for each in snapshots if each.summary}
        return not (OUR_ENGINE in engines or self.memory.location or only_compactions(snapshots))

    def differs_from(self, schema: pa.Schema) -> bool:
        """Iceberg adds columns and promotes types without a rewrite. But a new flag is not NULL."""
        gains_flag = DELETED in schema.names and DELETED not in self.seen.numbered.names
        return gains_flag or bool(self.seen.layout.lost(schema))
