"""From a table's settings, its keys and what its output holds, to the load that it needs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from etl.cached import cached_property
from etl.databases.cancel import in_threads
from etl.databases.model import Index, Page
from etl.databases.reflection import match
from etl.dataset.dataset import query_of
from etl.errors import EtlError, SchemaMismatchError, UsageError
from etl.result import Result
from etl.sinks.changes import USUAL_MAX_DELETES
from etl.sources.sql.layout import find
from etl.sources.sql.source import SqlSource
from etl.sync.load import Load
from etl.sync.origin import ONE_STATEMENT, Origin, is_small
from etl.sync.output import Existing, Output, Write
from etl.sync.table_settings import TableSettings, Values

_ROWS_TO_TRY = 10_000  # of a whole copy, in a dry run

_NAMING_COLUMNS = (
    "columns",
    "types",
    "column_types",
    "key",
    "incremental",
    "split_by",
)
_SIZES = ("rows_per_split", "splits")
_READING = ("columns", "where", "split_by", "on_invalid", "row_security", "fetch_size")


@dataclass(frozen=True, repr=False)
class Table:
    """A table of a sync file. In a `dry_run`, its load is a trial."""

    origin: Origin
    name: str
    settings: TableSettings
    output: Output
    dry_run: bool

    def load(self) -> Load:
        """Check what can be checked without reading the table, and decide how to write it."""
        mode = self.settings.get("mode", "mirror")
        self._check_names(self._source)
        if self._source.request.where:
            self._source.ask(lambda scan: scan.count("1 = 0"))
        if mode == "mirror":
            return self._mirror()
        if mode == "merge":
            if not self._key:
                raise self._needs_key('mode = "merge"', 'mode = "mirror"')
            return self._merge("merge", "keep", "error")
        options = self._given("schema_change") if mode != "error" else {}
        cursor = self._cursor(self.settings.get("incremental"), self._named("key"))
        return self._load(mode, cursor, mode, options)

    def _mirror(self) -> Load:
        existing, key = self._existing, self._key
        deletes = self.settings.get("deletes", "remove")
        if deletes != "remove" and not key:
            raise self._needs_key(f'deletes = "{deletes}"', 'deletes = "remove"')
        if key and (existing is None or existing.can_merge or deletes != "remove"):
            self._require_no_column_withheld()
            return replace(self._merge("mirror", "remove", "evolve"), advice=self.output.anew)
        if existing and self.settings.get("schema_change") == "error":
            self._require_same_columns(existing)
        copy = self._load("copy", {}, "overwrite", self._given("schema_change"))
        return replace(
            copy,
            resumable=False,  # Nothing tells which of the staged rows the table still has.
            review=lambda preview: self._not_shrunk(
                copy.review(preview) if copy.review else preview
            ),
            then=partial(self._merge, "mirror", "remove", "evolve") if key else None,
        )

    def _merge(self, action: str, deletes: str, schema_change: str) -> Load:
        options = {"deletes": deletes, "schema_change": schema_change}
        options |= self._given("deletes", "max_deletes", "schema_change")
        if options["deletes"] == "keep":
            options.pop("max_deletes", None)
        if "key" in self.settings:
            self._check_given_key(unique=action == "mirror")
        cursor = self._cursor(self.settings.get("incremental") or True, self._key)
        return self._load(action, cursor, "merge", options)

    def _load(self, action: str, cursor: Values, mode: str, writing: Values) -> Load:
        repeatable = mode != "error" and (mode != "append" or bool(cursor))
        key, partition_by = self._key_of_output(mode, cursor), self._partition_by
        write = Write(self._source, mode, key, partition_by, writing, self._is_small, repeatable)
        paging = ONE_STATEMENT
        if not self._is_small:
            paging = {"max_connections": self.origin.connections, **self._given(*_SIZES)}
        # A dry run copies no whole table. A write of no rows still meets the output's guards.
        only_planned = self.dry_run and not (cursor and self._existing and action != "overwrite")
        if only_planned:
            self.origin.snapshot.remember(self._source.narrowed("1 = 0"))
        options = self._reading | paging | self._given("max_rows_per_second") | dict(cursor)
        return Load(
            action,
            self.output.writable(self.origin.read(self.name, **options)),
            partial(self.output.sink, write),
            self._is_small,
            repeatable,
            incremental=bool(cursor),
            review=partial(self._planned, options) if only_planned else None,
        )

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: self.settings[name] for name in names if name in self.settings}

    def _cursor(self, incremental: str | bool | None, key: Sequence[str]) -> dict[str, Any]:
        if not incremental:
            return {}
        bounds = self._given("last_value", "lookback")
        return {"incremental": incremental, "key": key or None, **bounds}

    @cached_property
    def _reading(self) -> dict[str, Any]:
        """An empty value takes a default back."""
        given = self._given(*_READING) | {"schema": self.settings.get("types")}
        return {name: value for name, value in given.items() if value}

    @cached_property
    def _source(self) -> SqlSource:
        options = self._reading | self._given("max_rows_per_second")
        try:
            return self.origin.look_up(self.name, **options)
        except UsageError:
            self._check_names(self.origin.look_up(self.name))
            raise

    def _check_names(self, source: SqlSource) -> None:
        for setting, value in self._given(*_NAMING_COLUMNS).items():
            with self.settings.blaming(setting):
                for name in [value] if isinstance(value, str | bool) else value:
                    if name and name is not True:
                        find(source.layout.relation, name)

    @cached_property
    def _is_small(self) -> bool:
        return not self._given(*_SIZES) and is_small(self._source)

    @cached_property
    def _existing(self) -> Existing | None:
        return self.output.existing(self._key)

    def _named(self, setting: str) -> tuple[str, ...]:
        return tuple(self._spelt(setting, name) for name in self.settings.get(setting, ()))

    def _spelt(self, setting: str, name: str) -> str:
        """Spell a column that a setting names as the table does."""
        layout = self._source.layout
        with self.settings.blaming(setting):
            if (name := find(layout.relation, name).name) not in layout.schema.names:
                raise UsageError(
                    f'{setting} names "{name}", which columns leaves out. Add it there.'
                )
        return name

    @cached_property
    def _partition_by(self) -> tuple[str, ...]:
        spelt, names = partial(self._spelt, "partition_by"), self._source.schema.names
        terms = self.settings.get("partition_by", ())
        return tuple(self.output.partition_term(term, spelt, names) for term in terms)

    @cached_property
    def _key(self) -> tuple[str, ...]:
        return self._named("key") if "key" in self.settings else self._own_key

    @cached_property
    def _own_key(self) -> tuple[str, ...]:
        """The first unique key that is read whole and has no NULL."""
        unique = (index for index in self._source.layout.relation.indexes if index.unique)
        return next((index.columns for index in unique if self._can_be_key(index)), ())

    def _key_of_output(self, mode: str, cursor: Values) -> tuple[str, ...]:
        """An append brings a key again, unless it takes only the rows whose key is new."""
        if mode == "merge":
            return self._key
        if mode != "append":
            return self._own_key
        if not cursor or self._key != self._own_key:
            return ()
        column = cursor["incremental"]
        is_by_key = column is True or find(self._source.layout.relation, column).name in self._key
        return self._key if is_by_key else ()

    def _can_be_key(self, index: Index) -> bool:
        layout = self._source.layout
        if not set(index.columns) <= set(layout.schema.names):
            return False
        columns = [layout.relation.column(name) for name in index.columns]
        if not any(column.nullable for column in columns):
            return True
        # SQLite lets a primary key be NULL, though few are.
        return index.primary and not self._source.ask(lambda scan: scan.count_nulls(columns))

    def _needs_key(self, setting: str, otherwise: str) -> UsageError:
        return UsageError(
            f"{setting} needs a key, and the table has no primary key or unique NOT NULL one among "
            f'the columns that are read. In its section, add key = ["..."], or set {otherwise}.'
        )

    def _check_given_key(self, unique: bool) -> None:
        key, relation = self._key, self._source.layout.relation
        nullable = [column for column in map(relation.column, key) if column.nullable]
        if nullable and self._source.ask(lambda scan: scan.count_nulls(nullable)) > 0:
            raise EtlError(
                f"The key ({', '.join(key)}) is NULL in some rows. Name another key, or leave "
                "those rows out with where."
            )
        indexed = any(index.unique and set(index.columns) <= set(key) for index in relation.indexes)
        if unique and not indexed and self._source.ask(lambda scan: scan.repeats(key)):
            raise EtlError(
                f"Several rows have the same key ({', '.join(key)}), and a mirror would keep only "
                "one of them. Name a key that tells rows apart, or set key = [] to copy the table "
                "whole."
            )

    def _require_no_column_withheld(self) -> None:
        """Whoever takes a column out of `columns` may mean that its values are to go."""
        existing, layout = self._existing, self._source.layout
        if not existing or "schema_change" in self.settings:
            return
        names = {column.name for column in layout.relation.columns}
        left_out = names.difference(layout.schema.names)
        if kept := [name for name in existing.names if match(name, names) in left_out]:
            raise SchemaMismatchError(
                f'columns leaves out "{kept[0]}", but {self.output.url} has its values. To keep '
                f'those, set schema_change = "evolve". {self.output.anew}'
            )

    def _require_same_columns(self, existing: Existing) -> None:
        if existing.schema is not None:
            schemas = existing.schema, self.output.as_stored(self._source.schema, existing)
            old, new = ({field.name: field.type for field in each} for each in schemas)
            for name in (name for name in old | new if old.get(name) != new.get(name)):
                raise SchemaMismatchError(
                    f'The column "{name}" is {old.get(name, "missing")} in {self.output.url}, and '
                    f'{new.get(name, "missing")} in the table. Set schema_change = "evolve".'
                )

    def _not_shrunk(self, preview: Result) -> Result:
        """Refuse a copy that would take away more of the output than a merge may."""
        share, existing = self.settings.get("max_deletes", USUAL_MAX_DELETES), self._existing
        if existing is None or share == 1:
            return preview
        way_out = "Nothing was changed. If that is meant, set max_deletes = 1 for one run."
        if existing.rows is None:
            raise EtlError(
                f"A copy would replace what another tool wrote to {self.output.url}. {way_out}"
            )
        if existing.rows - preview.rows > share * existing.rows:
            raise EtlError(
                f"A copy would shrink {self.output.url} from {existing.rows:,} rows to "
                f"{preview.rows:,}, by more than {share:.0%}. {way_out}"
            )
        return preview

    def _planned(self, options: Values, preview: Result) -> Result:
        """Plan the real read, count its rows, and see that the first ones can be converted."""
        self.origin.snapshot.remember(self._source)
        dataset = self.origin.read(self.name, **options)
        with query_of(dataset).sources[0].session() as source:
            assert isinstance(source, SqlSource)
            source.plan()
            rows = source.ask(lambda scan: scan.total)
            first = Page("", 0, limit=_ROWS_TO_TRY)
            in_threads(lambda page: sum(map(len, source.read(page))), [first])
        return replace(preview, rows=rows, bytes=0, files=[], counters=Counter(), tasks=[])
