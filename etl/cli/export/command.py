"""`etl export`: Sqoop's command line."""

from typing import Any

import click

import etl
from etl.cli import import_options
from etl.cli.common import comma_list, given, note, report
from etl.cli.export.flags import AFTER_DASHES, FOREIGN, check, export_flags
from etl.cli.hive import flags as hive
from etl.cli.import_options import Flags
from etl.cli.imports import in_schema
from etl.cli.table_import import MAPPERS
from etl.errors import EtlError, plural


@click.command(
    cls=hive.HiveCommand, foreign=FOREIGN, after_dashes=AFTER_DASHES, params=export_flags
)
def export(**values: Any) -> None:
    """Load files or a Hive table into a table, with Sqoop's flags. All rows arrive, or none.

    \b
    Examples:
      etl export --connect jdbc:postgresql://db/shop --username ann -P \\
          --table totals --export-dir /marts/totals
      etl export --connect sqlite:///shop.db --table orders --export-dir fixes \\
          --update-key id --update-mode allowinsert
    """
    from etl.cli.export.rows import column_named, rows_for
    from etl.sinks.sql.target import SqlTarget

    flags = Flags(values)
    hive.check(flags)
    check(flags)
    if flags["direct"]:
        note("--direct is not needed: each database is written by its bulk path.")
    url, name, mappers = flags["connect"], in_schema(flags, flags["table"]), flags["num_mappers"]
    # As in Sqoop: a connection for each mapper, and one for the client.
    arguments: Any = import_options.login(flags) | {"max_connections": (mappers or MAPPERS) + 1}
    table = SqlTarget.of(url, name, arguments).existing()
    if table is None:
        raise EtlError(
            f'There is no table "{name}", and an export makes none. Check the name and --schema, '
            "or create the table."
        )
    if table.refusal:
        raise EtlError(f'Cannot write to "{name}": {table.refusal}.')
    key = [column_named(each, table).name for each in comma_list(flags["update_key"]) or ()]
    mode = "append" if not key else "merge" if flags["update_mode"] == "allowinsert" else "update"
    arguments |= given(mode=mode, key=key or None)
    arguments |= given(**{name: flags[name] for name in ("staging_schema", "schema_change")})
    with etl.connect(flags["scheduler"]):
        result = rows_for(table, flags, mappers or MAPPERS).write_sql(url, name, **arguments)
    report(result, flags["as_json"])
    if unmatched := result.counters.get("ROWS_UNMATCHED"):
        note(
            f"the table lacks the key of {plural(unmatched, 'row')}, which changed nothing. To add "
            "such rows, give --update-mode allowinsert."
        )
