"""An import into a Hive table: what Sqoop's flags mean for a table that is there, or is new."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import click
import pyarrow as pa

from etl.cli import import_options
from etl.cli.common import given, note
from etl.cli.hive import columns
from etl.cli.hive.flags import Stanza, merges, metastore, partition, table_name
from etl.cli.import_options import DELIMITERS, Flags, qualify
from etl.cli.table_import import TableImport, folder_of, merge_key
from etl.dataset import Dataset
from etl.errors import EtlError, UsageError
from etl.hive.layout import TextLayout
from etl.hive.metastore import TableName
from etl.hive.places import Place, home_of
from etl.hive.table import Table, describe
from etl.result import Result
from etl.sink import Sink
from etl.sinks.hive.sink import HiveSink
from etl.sinks.hive.target import HiveTarget

_TITLES = {"text": "text", "parquet": "Parquet", "orc": "ORC"}
_NEW_TEXT = TextLayout()


@dataclass(frozen=True, repr=False)
class HiveImport(TableImport):
    """A dataset on its way to a Hive table. `action` says in a sentence what becomes of that."""

    target: HiveTarget
    action: str

    @classmethod
    def of(
        cls, dataset: Dataset, flags: Flags, source: list[str], stage: str, run: str | None = None
    ) -> "HiveImport":
        """`source` is the name of the source's table in parts, and `stage` names Sqoop's folder.

        `run` names a run of many tables, which the commit notes in the table.
        """
        name, settings = name_of(flags, source), metastore(flags)
        found, constants = describe(name, settings), partition(flags)
        _check_presence(flags, name, found, constants)
        kept = None if flags["drop_and_create_hcatalog_table"] else found
        stanza = _stanza(flags)
        format = kept.layout.format if kept else stanza.format
        options: dict[str, Any] = given(
            metastore=settings,
            mode=_mode(flags),
            schema_change=flags["schema_change"],
            storage_options=flags["storage_options"] or None,
            allow_emptied=flags["allow_emptied"],
        )
        options |= _compression(flags, format, None if kept else stanza.codec)
        mapped = columns.mapped_types(flags, dataset.schema.names)
        rows = columns.fitted(dataset, flags, kept, format, constants)
        is_new = set(rows.schema.names) - {*kept.columns, *kept.keys} if kept else rows.schema.names
        options["column_types"] = {n: kind for n, kind in mapped.items() if n in is_new}
        options["key"] = merge_key(flags, rows) if options["mode"] == "merge" else None
        if not kept:
            options |= _definition(flags, stanza)
        redefine = bool(found and not kept)
        keys = list(found.keys) if found else list(constants)
        # A new definition replaces every partition, and not only the one that is named.
        leading = [] if redefine else list(takewhile(constants.__contains__, keys))
        if others := {key: pa.scalar(constants[key]) for key in constants if key not in leading}:
            rows = rows.with_columns(others)
        options |= {"partition": {key: constants[key] for key in leading}, "redefine": redefine}
        # Scripts read an external table's folder by its path, or make the table on it again.
        is_external = not found.owns_files if found else bool(flags["external_table_dir"])
        options["keep_location"] = (is_external and not keys) or None
        target = HiveTarget.of(name, options)  # type: ignore[arg-type]
        _answer_for_folders(flags, kept, target, stage)
        _answer_for_layout(flags, kept, format, stanza)
        return cls(rows, flags, replace(target, run=run), _action(target, found, format))

    @property
    def mode(self) -> str:
        return self.target.mode

    def sink(self, resume: bool = False) -> Sink[Any]:
        return HiveSink(self.target)

    def write(self) -> Result:
        if (
            self.flags["incremental"]
            and self.flags["hive_overwrite"]
            and not len(self.dataset.head(1))
        ):
            note(f"there are no new rows, so {self.target.name} stays as it is, as in Sqoop.")
            return Result(self.target.url, 0, 0, [], Counter())
        return super().write()

    def show_plan(self) -> dict[str, Any]:
        record = super().show_plan()
        if not self.flags["as_json"]:
            click.echo(self.action)
        return record | {"hive_table": self.target.url, "hive_action": self.action}

    def _last_value_advice(self) -> str:
        if self.flags["hive_overwrite"]:
            return "Each run replaces the rows with those above --last-value. A saved job moves it."
        return super()._last_value_advice()


def name_of(flags: Flags, source: list[str]) -> str:
    """Return the table's name with its database, as the metastore spells it."""
    return str(TableName.parse(".".join(table_name(flags, source))))


def _mode(flags: Flags) -> str:
    if flags.among("create_hive_table", "create_hcatalog_table"):
        return "error"
    replaces = flags.among("hive_overwrite", "drop_and_create_hcatalog_table")
    return "overwrite" if replaces else "merge" if merges(flags) else "append"


def _check_presence(
    flags: Flags, name: str, found: Table | None, constants: Mapping[str, str]
) -> None:
    creating = flags.among("create_hive_table", "create_hcatalog_table")
    if found and creating:
        raise EtlError(f"The Hive table {name} exists. To load it, leave out {creating[0]}.")
    if flags["drop_and_create_hcatalog_table"]:
        if found and list(found.keys) != list(constants):
            raise EtlError(
                f"{name} is partitioned by {', '.join(found.keys) or 'nothing'}, and the new table "
                f"by {', '.join(constants) or 'nothing'}. The metastore cannot change that in one "
                "step. Import under another name, and then drop and rename in Hive."
            )
    elif found:
        _check_keys(flags, found, constants)
    elif not (creating or flags["hive_import"]):
        raise EtlError(f"There is no Hive table {name}. To make it, give --create-hcatalog-table.")


def _check_keys(flags: Flags, table: Table, constants: Mapping[str, str]) -> None:
    keys = list(table.keys)
    for key in constants.keys() - keys:
        raise UsageError(
            f'{table.name} is partitioned by {", ".join(keys) or "nothing"}, and not by "{key}".'
        )
    if flags["hive_overwrite"] and list(constants) != keys:
        raise UsageError(
            f"{table.name} is partitioned by {', '.join(keys)}, and --hive-overwrite replaces one "
            f"partition of a table with one key. Name it, as in --hive-partition-key {keys[0]} "
            "--hive-partition-value VALUE."
        )


def _stanza(flags: Flags) -> Stanza:
    """Describe the table that the flags would make."""
    if not flags["hive_import"]:
        stanza: Stanza = flags["hcatalog_storage_stanza"] or Stanza("orc")
        return stanza
    if flags["as_parquetfile"]:
        return Stanza("parquet")
    # With any flag for a delimiter Sqoop keeps its usual ones. Without, it uses Hive's.
    usual = "," if flags.among(*DELIMITERS, "mysql_delimiters") else None
    return Stanza("text", delimiter=flags["fields_terminated_by"] or usual)


def _compression(flags: Flags, format: str, in_stanza: str | None) -> dict[str, str | None]:
    if format not in _TITLES:  # The sink refuses the table.
        return {}
    if in_stanza:
        return {"compression": in_stanza.lower()}
    asked = flags.among("compress", "compression_codec")
    return {"compression": import_options.compression(flags, _TITLES[format])} if asked else {}


def _definition(flags: Flags, stanza: Stanza) -> dict[str, Any]:
    """Return the arguments that shape a new table."""
    folder = flags["external_table_dir"]
    options = given(format=stanza.format, location=None if folder is None else qualify(folder))
    if stanza.format != "text":
        return options
    delimiter = stanza.delimiter or _NEW_TEXT.delimiter
    return options | {"delimiter": delimiter, "null": _NEW_TEXT.null, "escape": _NEW_TEXT.escape}


def _answer_for_folders(flags: Flags, table: Table | None, target: HiveTarget, stage: str) -> None:
    """Sqoop writes to a folder, and then moves the files into the table."""
    options, location = target.storage_options, table.location if table else target.location
    home = home_of(location, options) if location else None
    keeps_rows = target.mode in ("append", "merge")
    if home and flags["delete_target_dir"] and flags["hive_import"] and keeps_rows:
        deleted = Place.of(folder_of(flags, stage), options)
        if home.below(deleted) is not None or deleted.below(home) is not None:
            raise UsageError(
                f"In Sqoop, --delete-target-dir would delete rows of {target.name}, which lies in "
                f"{home}. Give --hive-overwrite to replace its rows, or leave out "
                "--delete-target-dir to add to them."
            )
    if unused := flags.among("target_dir", "warehouse_dir", "delete_target_dir"):
        note(f"rows go straight into the Hive table, without {' or '.join(unused)}.")
    folder = flags["external_table_dir"]
    if home and folder and Place.of(qualify(folder), options).below(home) != "":
        note(f"{target.name} stays in {home}: --external-table-dir places only a new table.")


def _answer_for_layout(flags: Flags, table: Table | None, format: str, stanza: Stanza) -> None:
    """Name the flags that give way, since Hive would misread files that obeyed them."""
    if not table and not flags["hive_import"] and not flags["hcatalog_storage_stanza"]:
        note("the new table is ORC, where Sqoop's would be RCFile.")
    text = table.layout.text if table else _NEW_TEXT if format == "text" else None
    delimiter = text and (text.delimiter if table else stanza.delimiter or text.delimiter)
    followed = {
        "as_parquetfile": format == "parquet",
        "fields_terminated_by": delimiter,
        "escaped_by": text and text.escape,
        "null_string": text and text.null,
        "null_non_string": text and text.null,
        "hcatalog_storage_stanza": None if table else stanza,
        **dict.fromkeys(("enclosed_by", "optionally_enclosed_by", "mysql_delimiters")),
    }
    if unused := flags.among(*(name for name, kept in followed.items() if flags[name] != kept)):
        note(f"the table's own layout keeps each value exact, in place of {', '.join(unused)}.")


def _action(target: HiveTarget, found: Table | None, format: str) -> str:
    within = "/".join(f"{key}={value}" for key, value in target.partition.items())
    place = f"the partition {within} of {target.name}" if within else str(target.name)
    if not found:
        return f"The rows would go into {place}, a new {_TITLES[format]} table."
    if target.redefine:
        return f"A new {_TITLES[format]} table would replace {place}."
    verb = {"overwrite": "replace", "merge": "be merged with"}.get(target.mode, "be added to")
    return f"The rows would {verb} those of {place}."
