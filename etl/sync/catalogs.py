"""What the targets share that are tables in a catalog: Hive's and Iceberg's."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from etl.errors import UsageError
from etl.sync.output import TABLE, Share, check_placeholders, folder_for, shared_place
from etl.sync.table_settings import TableSettings


@dataclass(frozen=True)
class Spelling:
    """How a `target` names a table, as in "hive:raw.{table}". The key `found_by` says where."""

    prefix: str
    found_by: str

    def takes(self, target: str) -> bool:
        return target.lower().startswith(self.prefix)

    def check(self, target: str) -> None:
        check_placeholders(target)
        if target[len(self.prefix) :][:1] in ("", "/"):
            raise ValueError(
                f'Write it as "{self.prefix}raw.{TABLE}", and say where that is in {self.found_by}.'
            )

    @contextmanager
    def name_for(self, table: str, settings: TableSettings) -> Iterator[str]:
        """Yield the name of a table's output, to a block that raises if that will not do."""
        template = settings["target"][len(self.prefix) :]
        with settings.blaming("target"):
            try:
                if TABLE in template and not set(table).isdisjoint("./`"):
                    raise UsageError(f'The name "{table}" has a dot, a slash or a backquote.')
                yield template.replace(TABLE, table)
            except UsageError as error:
                advice = f' Give "{table}" a target of its own.' * (TABLE in template)
                raise UsageError(f"{error}{advice}") from None


def location_for(table: str, settings: TableSettings) -> str | None:
    return folder_for(table, settings.get("location", "")) or None


def require_apart(names: Mapping[str, tuple[object, str]], key: str) -> None:
    """Raise if a `key` gives two tables the same name in the same catalog, or the same folder."""
    taken: dict[object, str] = {}
    for table, (catalog, name) in names.items():
        if (other := taken.setdefault((catalog, name), table)) != table:
            raise shared_place(other, table, name, key)


class CatalogTarget(Protocol):
    """A table whose commit can mark it with the name of a run."""

    @property
    def url(self) -> str: ...

    def find_run(self) -> str | None: ...

    def forget_run(self) -> None: ...


@dataclass(frozen=True)
class RunMarks:
    """Each write marks its table in its own commit, so that no kill can come between."""

    run: str
    tables: Mapping[str, CatalogTarget]

    def load(self) -> set[str]:
        return {name for name, table in self.tables.items() if table.find_run() == self.run}

    def save(self, tables: Collection[str]) -> None:
        return

    def remove(self) -> None:
        for name in self.load():
            self.tables[name].forget_run()


def marks_of(share: Share, targets: Mapping[str, tuple[object, CatalogTarget]]) -> RunMarks:
    """Check that the tables, each given with its catalog, stay apart, and return the run's note."""
    # A metastore ignores letter case, also where it serves as Iceberg's catalog.
    names = {table: (catalog, each.url.lower()) for table, (catalog, each) in targets.items()}
    require_apart(names, "target")
    located = ((table, location_for(table, each)) for table, each in share.tables.items())
    require_apart({table: (None, folder) for table, folder in located if folder}, "location")
    # No other mode leaves a mark, so those tables are spared the look.
    once = [t for t, each in share.tables.items() if each.get("mode") in ("append", "error")]
    return RunMarks(share.run, {table: targets[table][1] for table in once})
