"""The checked arguments of `write_hive`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from etl.errors import UsageError, require_known
from etl.formats.base import Format
from etl.hive.formats import CODECS, USUAL, HiveParquet
from etl.hive.layout import Layout, TextLayout
from etl.hive.metastore import Metastore, TableName
from etl.hive.places import StorageOptions
from etl.hive.settings import Settings, find_metastore
from etl.hive.snapshot import committed_table
from etl.hive.types import Columns, HiveType, normalized
from etl.sinks.changes import check_options
from etl.sinks.files.base import Base, Part
from etl.sinks.files.target import Target
from etl.sinks.hive import recovery
from etl.sinks.hive.base import RUN, HiveBase, find_base
from etl.sinks.hive.options import HiveArguments
from etl.source import ParallelMap
from etl.values.schema import as_names

_TEXT_OPTIONS = ("delimiter", "null", "escape")


@dataclass(frozen=True, kw_only=True)
class HiveTarget(Target):
    """A write to a table. The sink settles `format` and `partition_by` once it has seen that.

    Attributes
    ----------
    stored_as, text
        What the caller gave as `format=`, and of the options for text.
    run
        A mark that the commit stores, by which a sync knows that it has published the rows.
    """

    name: TableName
    metastore: Settings
    format: Format = field(default_factory=HiveParquet)
    stored_as: str | None = None
    text: Mapping[str, str] = field(default_factory=dict)
    compression: str | None = USUAL
    location: str | None = field(default=None, repr=False)
    external: bool | None = None
    column_types: Columns = field(default_factory=dict)
    partition: Mapping[str, object] = field(default_factory=dict)
    redefine: bool | None = None
    keep_location: bool | None = None
    keep_replaced: float = 3600
    allow_emptied: bool = False
    storage_options: StorageOptions = field(default=None, repr=False)
    run: str | None = None

    @classmethod
    def of(cls, table: str, arguments: HiveArguments) -> "HiveTarget":
        require_known("option", arguments, HiveArguments.__annotations__)
        given: dict[str, Any] = dict(arguments)
        given |= {option: as_names(given.get(option)) for option in ("partition_by", "key")}
        text = {option: given.pop(option, None) for option in _TEXT_OPTIONS}
        types, constants = (_by_column(given, name) for name in ("column_types", "partition"))
        location = given.pop("location", None)
        return cls(
            name=TableName.parse(table),
            metastore=find_metastore(given.pop("metastore", None)),
            stored_as=given.pop("format", None),
            text={option: value for option, value in text.items() if value is not None},
            location=os.fspath(location) if isinstance(location, os.PathLike) else location,
            column_types={name: normalized(str(kind)) for name, kind in types.items()},
            partition=constants,
            **given,
        )

    def __post_init__(self) -> None:
        if self.mode == "overwrite_partitions" and not self.partition_by:
            self._check_changes()  # The table may have partition columns.
        else:
            super().__post_init__()
        if self.stored_as is not None:
            require_known("format", [self.stored_as], CODECS)
        for name, kind in self.column_types.items():
            if not HiveType.parse(kind).is_writable:
                raise UsageError(f'Column "{name}" cannot be written as {kind}. Use another type.')
        if self.partition and self.key:
            raise UsageError("A merge goes through the whole table: leave out partition=.")
        if None in self.partition.values():
            raise UsageError("partition= takes a value for each of its columns, and not None.")
        if self.redefine and not self.replaces_all:
            raise UsageError('redefine=True needs mode="overwrite", without partition=.')
        if not (isinstance(self.keep_replaced, int | float) and self.keep_replaced >= 0):
            raise UsageError(f"keep_replaced= is a number of seconds, not {self.keep_replaced!r}.")
        if self.text:
            _check_text(self.layout_over(Layout("text", TextLayout())).text)

    def _check_changes(self) -> None:
        """An overwrite may keep the table's columns, so it too may have to evolve them."""
        check_options(self.mode, self.deletes, self.max_deletes, self.schema_change)

    @property
    def url(self) -> str:
        return str(self.name)

    @property
    def replaces_all(self) -> bool:
        return self.mode == "overwrite" and not self.partition

    def layout_over(self, layout: Layout | None) -> Layout:
        """Return a table's layout, or a new table's, with what the arguments say of it."""
        format = self.stored_as or (layout.format if layout else "text" if self.text else "parquet")
        if format != "text":
            if self.text:
                raise UsageError(f'{min(self.text)}= goes with format="text", not with {format}.')
            return Layout(format)
        text = layout.text if layout and layout.text else TextLayout()
        given: dict[str, Any] = dict(self.text)
        if "escape" in given and (given["escape"] or None) != text.escape:
            given["escapes_breaks"] = bool(given["escape"])
        text = replace(text, **given)
        return Layout(format, replace(text, escape=text.escape or None))

    def read_back(self, parallel_map: ParallelMap, base: Base, schema: pa.Schema) -> Sequence[Part]:
        assert isinstance(base, HiveBase)
        return base.parts()

    def find_base(self) -> HiveBase | None:
        """Describe the table as it is, and change nothing."""
        with Metastore(self.metastore) as metastore:
            return find_base(metastore, self.name, self.storage_options)

    def find_run(self) -> str | None:
        """Return the mark that a write with `run` has left, unless it has been forgotten."""
        with Metastore(self.metastore) as metastore:
            table = committed_table(metastore, self.name, self.storage_options)
        return table.properties.get(RUN) if table else None

    def forget_run(self) -> None:
        """Remove the mark that a write with `run` has left."""
        with Metastore(self.metastore) as metastore:
            recovery.forget_run(metastore, self.name, self.storage_options)


def _by_column(given: dict[str, Any], option: str) -> dict[str, Any]:
    if not isinstance(values := given.pop(option, None) or {}, Mapping):
        raise UsageError(f"{option}= takes a dict whose keys are columns, not {values!r}.")
    return {str(name).lower(): value for name, value in values.items()}


def _check_text(text: TextLayout | None) -> None:
    assert text
    marks = {"delimiter": text.delimiter} | ({"escape": text.escape} if text.escape else {})
    for option, mark in marks.items():
        is_character = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
        if not is_character or mark.isalnum() or mark in "\r\n":
            raise UsageError(
                f"{option}= must be one ASCII character, and no letter, digit or line break, not "
                f"{mark!r}."
            )
    if text.delimiter == text.escape:
        raise UsageError("delimiter= and escape= must differ.")
    is_text = isinstance(text.null, str) and not set(text.null) & {"\r", "\n", text.delimiter}
    if not is_text or (text.escape and text.null.endswith(text.escape)):
        raise UsageError("null= must be text without the delimiter, a line break or a last escape.")
