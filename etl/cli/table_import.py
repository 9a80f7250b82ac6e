"""One table of an import command: how it is read, where it goes, and what is said of it."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import click

import etl
from etl.cli import import_options
from etl.cli.common import comma_list, echo_plan, given, note, plan_record, result_record
from etl.cli.hive.flags import table_name
from etl.cli.import_options import Flags, qualify
from etl.errors import EtlError, UsageError

if TYPE_CHECKING:
    from etl import Dataset, Result, Sink, SqoopText

MAPPERS = 4


@dataclass(frozen=True, repr=False)
class TableImport(ABC):
    """A dataset on its way to a folder or a Hive table."""

    dataset: "Dataset"
    flags: Flags

    @property
    @abstractmethod
    def mode(self) -> str:
        """What becomes of the rows that are there."""

    @abstractmethod
    def sink(self, resume: bool = False) -> "Sink[Any]":
        """Make the destination."""

    def write(self) -> "Result":
        return self.dataset.write(self.sink())

    def show_plan(self) -> dict[str, Any]:
        """Print the plan, unless it is wanted as JSON, which is returned."""
        plan = self.dataset.plan()
        if not self.flags["as_json"]:
            echo_plan(plan, err=bool(self.flags["hive_ddl"]))
        if self.flags["incremental"]:
            note("this is the plan of a first run. A later one reads only what its output lacks.")
        return plan_record(plan)

    def report(self, result: "Result") -> dict[str, Any]:
        """Validate a write if asked to, and print or return it as `show_plan` does."""
        flags = self.flags
        if flags["validate"]:
            self._validate(result)
        if not flags["as_json"]:
            click.echo(
                result, err=bool(flags["hive_ddl"])
            )  # The statement can be piped on its own.
        if flags["incremental"] and result.last_value is not None:
            note(f"the last value is {result.last_value}. {self._last_value_advice()}")
        return result_record(result)

    def _last_value_advice(self) -> str:
        return (
            "It is saved with the output, so run the same command next time: a higher "
            "--last-value would give up rows that commit late."
        )

    def _validate(self, result: "Result") -> None:
        # An increment is less than the source, and a merge may be more.
        count = not self.flags["incremental"] and self.mode != "merge"
        if count and (rows := self.dataset.count()) != result.rows:
            raise EtlError(
                f"--validate: {result.rows:,} rows were written to {result.path}, but the source "
                f"now has {rows:,}. The output stays in place. Was the table changed during the "
                "import?"
            )
        note("--validate passed.")


@dataclass(frozen=True, repr=False)
class FolderImport(TableImport):
    """An import into a folder. `statement` makes that a Hive table, if it is wanted."""

    style: "SqoopText | None"
    folder: str
    statement: str | None = None

    @classmethod
    def of(
        cls, dataset: "Dataset", flags: Flags, style: "SqoopText | None", name: str, folder: str
    ) -> "FolderImport":
        from etl.cli import avro_import
        from etl.cli.hive import ddl

        import_options.compression(flags)
        if flags["as_avrodatafile"]:
            dataset = avro_import.with_sqoops_names(dataset)
        if not flags["hive_ddl"]:
            return cls(dataset, flags, style, folder)
        dataset = ddl.with_hive_types(dataset)
        statement = ddl.create_table(table_name(flags, [name]), dataset.schema, style, folder)
        return cls(dataset, flags, style, folder, statement)

    @property
    def mode(self) -> str:
        return import_options.mode(self.flags)

    def sink(self, resume: bool = False) -> "Sink[Any]":
        from etl.dataset.writes import FileFormat, folder_target
        from etl.formats.avro.writer import Avro
        from etl.formats.csv.writer import Csv
        from etl.formats.parquet.writer import Parquet
        from etl.formats.text.sqoop import Sqoop
        from etl.sinks.paths import sink_for

        flags = self.flags
        _check_lastmodified(flags, self.folder)
        format: FileFormat = Csv() if flags["as_csvfile"] else Parquet()
        format = Avro() if flags["as_avrodatafile"] else format
        format = Sqoop(**asdict(self.style)) if self.style else format
        options: Any = given(
            mode=self.mode,
            key=merge_key(flags, self.dataset) if self.mode == "merge" else None,
            schema_change=flags["schema_change"],
            storage_options=flags["storage_options"] or None,
            resume=resume,
        )
        codec = import_options.compression(flags)
        return sink_for(folder_target(self.folder, format, codec, options))

    def show_plan(self) -> dict[str, Any]:
        return self._with_statement(super().show_plan())

    def report(self, result: "Result") -> dict[str, Any]:
        return self._with_statement(super().report(result))

    def _validate(self, result: "Result") -> None:
        etl.verify(self.folder)
        super()._validate(result)

    def _with_statement(self, record: dict[str, Any]) -> dict[str, Any]:
        if self.statement and not self.flags["as_json"]:
            click.echo(self.statement)
        return record | given(hive_ddl=self.statement)


def merge_key(flags: Flags, dataset: "Dataset") -> list[str] | None:
    """Spell the key as the source does. As in --columns, a name may be quoted or in any case."""
    from etl.cli.avro_import import field_name
    from etl.databases.reflection import match, readings

    def spelled(name: str) -> str:
        stored = field_name if flags["as_avrodatafile"] else str
        found = (match(stored(bare), dataset.schema.names) for _, bare in readings(name))
        return next(filter(None, found), name)

    key = comma_list(flags["merge_key"])
    return key and [spelled(name) for name in key]


def reading(flags: Flags) -> dict[str, Any]:
    # As in Sqoop: a connection for each mapper, and one for the client.
    mappers, fetch_size = flags["num_mappers"] or MAPPERS, flags["fetch_size"] or 0
    options = {"max_connections": mappers + 1}
    if not flags["query"] or flags.among("num_mappers", "split_by"):
        options["splits"] = mappers
    passed_on = ("on_invalid", "row_security", "max_rows_per_second")
    options |= given(**{name: flags[name] for name in passed_on})
    # Some JDBC drivers are told to stream by a negative size.
    return options | {"fetch_size": fetch_size} if fetch_size > 0 else options


def folder_of(flags: Flags, table: str) -> str:
    """Return the URL of the output, by Sqoop's rules."""
    if flags["target_dir"] is not None:
        return qualify(flags["target_dir"])
    if "/" in table or table in (".", "..") or table.startswith("~") or not table:
        raise UsageError(f'"{table}" cannot name a folder. Import that table with --target-dir.')
    parent = flags["warehouse_dir"]
    return qualify(table) if parent is None else f"{qualify(parent).rstrip('/')}/{table}"


def _check_lastmodified(flags: Flags, folder: str) -> None:
    """The library would advise an append, which keeps the old version of each changed row."""
    from etl.storage import as_committed, resolve

    if flags["incremental"] == "lastmodified" and import_options.mode(flags) == "error":
        store, path = resolve(folder)
        if as_committed(store, path).stat(path):
            raise EtlError(
                f"{folder} exists already. Give --merge-key to replace the rows that have changed, "
                "or --append to keep every version of them."
            )
