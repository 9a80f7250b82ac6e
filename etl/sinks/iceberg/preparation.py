"""The work that every sink of files shares, with Iceberg's types and partitions."""

import functools
from dataclasses import dataclass, replace

from etl.sinks.files.base import Base
from etl.sinks.files.fitting import Fitting
from etl.sinks.files.prepare import Preparation, WritePieces, _fitted
from etl.sinks.files.staged import Staged
from etl.sinks.iceberg.data_files import DataWriter
from etl.sinks.iceberg.older_specs import with_older_files


@dataclass(frozen=True)
class IcebergPreparation(Preparation):
    writer: DataWriter
    fitting: Fitting

    @functools.cached_property
    def _fitting(self) -> Fitting:
        return self.fitting

    def task_writer(self) -> WritePieces:
        """Even the first rows of a table have to be given its types."""
        write = super().task_writer()
        return (
            write
            if self.base or self.target.key
            else functools.partial(_fitted, self.fitting, write)
        )

    def _beside(self, base: Base, staged: Staged) -> Staged:
        if self.target.mode != "overwrite_partitions":
            return super()._beside(base, staged)
        staged = replace(staged, partitions=frozenset(p.folder for p in staged.pieces if p.rows))
        return with_older_files(super()._beside(base, staged), self.target, base, self.writer)
