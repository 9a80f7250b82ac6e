"""The two ways to keep a mirror: a sync file, and a merge that is written out in Python."""

import json
from dataclasses import dataclass
from pathlib import Path

import etl


@dataclass(frozen=True)
class Mirror:
    """One table's settings. `login` has the URL as `source`, and what else a driver needs."""

    login: dict
    table: str
    folder: Path
    key: tuple[str, ...]
    by_sync: bool
    names_key: bool
    cursor: str | None
    deletes: str
    partition_by: str | None
    where: str | None
    rows_per_split: int | None

    @property
    def path(self):
        return self.folder / "lake" / self.table

    def run(self, *, resume=False, max_deletes=None):
        reading = {"key": self.key if self.names_key else None, "incremental": self.cursor}
        reading = _given(**self.login, **reading, where=self.where)
        reading |= _given(rows_per_split=self.rows_per_split)
        writing = _given(partition_by=self.partition_by, max_deletes=max_deletes)
        if self.by_sync:
            settings = {"target": f"{self.path.parent}/{{table}}", "include": self.table}
            settings |= reading | writing | ({"deletes": "flag"} if self.deletes == "flag" else {})
            file = self.folder / "mirror.toml"
            file.write_text("".join(f"{n} = {json.dumps(v)}\n" for n, v in settings.items()))
            return etl.sync(file, resume=resume).tables[self.table].result
        rows = etl.read_sql(reading.pop("source"), self.table, **{"incremental": True} | reading)
        writing |= {"key": self.key, "deletes": self.deletes, "schema_change": "evolve"}
        return rows.write_parquet(self.path, mode="merge", resume=resume, **writing)


def _given(**settings):
    return {name: value for name, value in settings.items() if value is not None}
