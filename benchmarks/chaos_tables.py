"""The jobs of `chaos` that write to a table of its PostgreSQL."""

from typing import ClassVar

import pyarrow as pa
import sqlalchemy as sa

import etl
from benchmarks import data
from benchmarks.chaos_jobs import MODES, OLD, Job
from etl.sinks.sql.presence import PREFIX
from tests.support import from_table

_ANY = MODES["error"]


class AnyTableJob(Job):
    """A table has no resume, so a job that failed is simply run again."""

    modes: ClassVar = {
        **{mode: MODES[mode] for mode in ("error", "overwrite", "append", "overlap", "evolve")},
        **{mode: MODES[mode] for mode in ("arrivals", "mirror")},
        "merge": _ANY,
    }

    @property
    def out(self) -> str:
        return f"out_{self.name.replace('-', '_')}"

    def put_old(self) -> None:
        self.put(from_table(pa.table({"n": OLD})), resume=False)

    def is_set_aside(self) -> bool:
        return False

    def is_unreported(self) -> bool:
        return False


class TableJob(AnyTableJob):
    def put(self, rows: etl.Dataset, resume: bool, single_file: bool = False, **options) -> None:
        rows.write_sql(self.url, self.out, **options)

    def visible(self) -> list[int] | None:
        with data.connect(self.url) as database:
            if not database.dialect.has_table(database, self.out):
                return None
            return list(database.exec_driver_sql(f"SELECT n FROM {self.out} ORDER BY n").scalars())

    def faults_at_the_end(self) -> dict[str, int]:
        """The next job has to clear whatever a dead one left."""
        from_table(pa.table({"n": OLD})).write_sql(self.url, "next_job", mode="overwrite")
        with data.connect(self.url) as database:
            names = sa.inspect(database).get_table_names()
        return {"WRONG: staging left": sum(name.startswith(PREFIX) for name in names)}
