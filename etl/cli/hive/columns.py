"""Match the columns of an import with those of its Hive table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from etl.cli.common import note
from etl.cli.export.epochs import check_zone
from etl.cli.hive.values import Conversion, is_sqoops_choice, shows_zone, sqoops_zone
from etl.cli.import_options import Flags
from etl.dataset import Dataset
from etl.errors import EtlError, UsageError, unknown
from etl.formats.lines import excerpt
from etl.formats.text.sqoop import java_text, without_hive_delimiters
from etl.hive.journal import CREATED
from etl.hive.table import Table
from etl.hive.types import Columns, arrow_schema, arrow_type, hive_type, normalized
from etl.values.spelling import is_text, plain
from etl.values.strings import literal
from etl.values.wrappers import unwrap


@dataclass(frozen=True)
class Fitting:
    """Gives a batch the table's values, once its columns have the table's names.

    Attributes
    ----------
    conversions
        For the columns that take more than a cast, which is left to the sink.
    blank
        The table's columns that the source lacks.
    constants
        The one value that some columns of the source may have, as they are partition keys.
    replacement
        What takes the place of Hive's delimiters in text, if anything does.
    """

    conversions: Mapping[str, Conversion]
    blank: pa.Schema
    constants: Mapping[str, str]
    replacement: str | None

    def __call__(self, batch: pa.Table) -> pa.Table:
        for source, value in self.constants.items():
            _require_only(source, java_text(plain(batch[source].combine_chunks())), value)
        names = (name for name in batch.column_names if name not in self.constants)
        columns = {name: self._column(name, batch[name]) for name in names}
        return pa.table(columns | {f.name: pa.nulls(len(batch), f.type) for f in self.blank})

    def _column(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if self.replacement is not None and is_text(unwrap(values.type)):
            values = without_hive_delimiters(plain(values.combine_chunks()), self.replacement)
            values = pa.chunked_array([values])
        convert = self.conversions.get(name)
        return convert(values.combine_chunks()) if convert else values


def mapped_types(flags: Flags, names: Sequence[str]) -> dict[str, str]:
    """Return the types of --map-column-hive by the lower-case names of the source's columns."""
    folded = [name.lower() for name in names]
    types = {name.lower(): kind for name, kind in (flags["map_column_hive"] or {}).items()}
    for name in types.keys() - folded:
        raise UsageError(f"In --map-column-hive: {unknown('column', name, names)}")
    return {name: normalized(kind) for name, kind in types.items()}


def fitted(
    rows: Dataset, flags: Flags, table: Table | None, format: str, partition: Mapping[str, str]
) -> Dataset:
    """Return the rows for a table of some format. It is a new one if `table` is None."""
    schema, zone = rows.schema, check_zone(flags["time_zone"])
    mapped, sources = mapped_types(flags, schema.names), _by_folded_name(schema.names)
    constants = {sources.pop(key): value for key, value in partition.items() if key in sources}
    if constants and flags["hive_import"]:
        raise UsageError(
            f'The partition key "{min(constants)}" is a column of the import too. As in Sqoop, '
            "leave it out with --columns."
        )
    declared: Columns = {}
    if table:
        declared = {**table.columns, **{k: t for k, t in table.keys.items() if k not in partition}}
        sources = _matched(sources, flags, table, partition)
    # A TIMESTAMP has an instant in UTC, unless it is in text that Sqoop may have written.
    in_utc = not table or format != "text" or CREATED in table.properties
    conversions = {}
    for name, source in sources.items():
        own, asked = unwrap(schema.field(source).type), mapped.get(source.lower())
        kind = declared.get(name) or asked or _new_type(own, format)
        if asked not in (None, kind):
            note(f'"{name}" stays {kind.upper()}: --map-column-hive does not change a table.')
        field = pa.field(name, arrow_type(kind))
        conversion = Conversion(source, field, kind, rounds=asked == kind)
        if shows_zone(own, field.type) and not (in_utc and pa.types.is_timestamp(field.type)):
            conversions[name] = replace(conversion, zone=sqoops_zone(zone, name))
        elif is_sqoops_choice(own, field.type):
            conversions[name] = conversion
    blank = arrow_schema({name: kind for name, kind in declared.items() if name not in sources})
    replacement = "" if flags["hive_drop_import_delims"] else flags["hive_delims_replacement"]
    if flags["as_parquetfile"] and format != "text":  # As in Sqoop
        replacement = None
    if renamed := {source: name for name, source in sources.items() if source != name}:
        rows = rows.rename(renamed)
    if not (conversions or blank or constants) and replacement is None:
        return rows
    fit = Fitting(conversions, blank, constants, replacement)
    return rows.map_batches(fit, schema=fit(rows.schema.empty_table()).schema)


def _new_type(kind: pa.DataType, format: str) -> str:
    is_spelt = format == "text" and pa.types.is_nested(kind)
    return "string" if is_spelt else hive_type(kind) or "string"


def _by_folded_name(names: Sequence[str]) -> dict[str, str]:
    folded: dict[str, str] = {}
    for name in names:
        if (twin := folded.setdefault(name.lower(), name)) != name:
            raise UsageError(f'Hive takes "{twin}" and "{name}" for one. Rename one in a --query.')
    return folded


def _matched(
    sources: dict[str, str], flags: Flags, table: Table, partition: Mapping[str, str]
) -> dict[str, str]:
    """Key the source's columns by the names that they have in the table."""
    for key in table.keys.keys() - partition.keys() - sources.keys():
        raise UsageError(
            f'{table.name} is partitioned by "{key}", which is no column of the import. Name the '
            f"partition, as in --hive-partition-key {key} --hive-partition-value VALUE."
        )
    extra = [name for name in sources if name not in table.columns and name not in table.keys]
    if extra and flags["schema_change"] != "evolve":
        if not (flags["hive_import"] and _line_up(list(sources), table)):
            raise EtlError(
                f'{table.name} has no column "{sources[extra[0]]}". Add it with --schema-change '
                "evolve, leave it out with --columns, or rename it in a --query."
            )
        sources = dict(zip(table.columns, sources.values(), strict=True))
        pairs = (f'"{own}" into "{name}"' for name, own in sources.items() if own.lower() != name)
        note(f"as in Sqoop, columns go into {table.name} by position: {', '.join(pairs)}.")
    if blank := [name for name in table.columns if name not in sources]:
        note(f"the import lacks {', '.join(blank)} of {table.name}, so its rows have NULL there.")
    return sources


def _line_up(names: list[str], table: Table) -> bool:
    """Whether Sqoop's match of text by position holds, and no column's name speaks against it."""
    if table.layout.format != "text" or len(names) != len(table.columns):
        return False
    known = [*table.columns, *table.keys]
    return all(own == name or own not in known for own, name in zip(names, known, strict=False))


def _require_only(column: str, text: pa.Array, value: str) -> None:
    others = pc.fill_null(pc.not_equal(text, literal(value)), True)
    if others.true_count:
        found = "NULL" if text.null_count else excerpt(text, others)
        raise EtlError(
            f'Column "{column}" holds {found}, which the partition\'s value "{value}" would '
            "replace. Choose its rows with --where, or leave the column out with --columns."
        )
