"""Some tables in a database that other tests share, and a sync file for them."""

import uuid
from pathlib import Path

import pytest

import etl
from tests.databases.backends import rows_of


def on(*backends):
    return pytest.mark.parametrize("shop", backends, indirect=True, ids=lambda each: each.name)


class Shop:
    """In SQL and in settings, "@" stands for the prefix of this shop's tables."""

    def __init__(self, db, folder):
        self.db, self.folder, self.lake = db, folder, f"{folder}/lake"
        self.url, self.file = db.url, folder / "shop.toml"
        self.target = None
        self.prefix = "" if db.family == "sqlite" else f"s{uuid.uuid4().hex[:8]}_"

    def table(self, name, columns="id INTEGER PRIMARY KEY, v VARCHAR(20)", rows=4):
        rows = [(n, f"v{n}") for n in range(rows)] if isinstance(rows, int) else rows
        self.db.table(columns, rows, self.prefix + name)

    def run(self, *statements):
        return [self.db.run(each.replace("@", self.prefix)) for each in statements][-1]

    def write(self, settings=""):
        target = self.target or f"{self.lake}/{{table}}"
        top = f"source = '{self.url}'\ntarget = '{target}'\n"
        include = "" if "include" in settings else 'include = "@*"\n'
        self.file.write_text(top + (include + settings).replace("@", self.prefix))
        return self.file

    def sync(self, settings="", **options):
        return self._by_name(etl.sync(self.write(settings), **options))

    def fail(self, settings="", match=None, **options):
        with pytest.raises(etl.SyncError, match=match) as caught:
            self.sync(settings, **options)
        return self._by_name(caught.value.result)

    def _by_name(self, result):
        return {name.removeprefix(self.prefix): each for name, each in result.tables.items()}

    def path(self, name):
        return f"{self.lake}/{self.prefix}{name}"

    def output(self, name, *columns):
        table = etl.read_parquet(self.path(name)).to_arrow()
        return sorted(rows_of(table.select(columns) if columns else table), key=repr)

    def assert_mirrored(self, *names):
        for name in names:
            source = self.db.read(self.prefix + name).to_arrow()
            assert self.output(name, *source.column_names) == sorted(rows_of(source), key=repr)
            etl.verify(self.path(name))

    def files(self):
        """Return all that lies in a local lake, hidden or not, or None if there is no lake."""
        lake = Path(self.lake)
        found = {str(p.relative_to(lake)): p.is_file() and p.read_bytes() for p in lake.rglob("*")}
        return found if lake.exists() else None


def statuses(tables):
    return {name: each.status for name, each in tables.items()}
