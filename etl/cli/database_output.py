"""The output of `convert`, where that is a table of a database."""

from collections.abc import Callable
from typing import Any

from etl.cli.common import comma_list, count, flag_of, given, option, switch
from etl.cli.inputs import read
from etl.cli.passwords import take_password
from etl.databases.registry import names_database
from etl.errors import EtlError, UsageError
from etl.result import Result


def _column_type(text: str) -> tuple[str, str]:
    column, _, sql_type = text.partition("=")
    if not (column and sql_type):
        raise ValueError("Write COLUMN=TYPE, as in code=CHAR(3).")
    return column, sql_type


database_options = [
    option("--out-table", of="NAME", help="Database output: the table, or SCHEMA.TABLE."),
    option("--out-username", of="NAME", help="Database output: the user."),
    option("--out-password-file", of="PATH", help="Database output: a file with the password."),
    option("--out-password-env", of="NAME", help="Database output: a variable with the password."),
    option("--out-jars", of="A,B", type=comma_list, help="Database output: the driver's jars."),
    option("--out-driver", of="CLASS", help="Database output: the JDBC driver."),
    count("--out-max-connections", help="Database output: the most that are open at once (5)."),
    option(
        "--column-type",
        of="COLUMN=SQL",
        multiple=True,
        type=_column_type,
        help="Database output: the type of a column that is made.",
    ),
    option("--staging-schema", of="NAME", help="Database output: where to keep staging and state."),
    switch(
        "--allow-emptied", help="Database or Hive output: go on although the table was emptied."
    ),
]
_OWN = [str(each.name) for each in database_options]
_SHARED_WITH_FILES = ("mode", "key", "deletes", "max_deletes", "schema_change")


def refuse_database_options(settings: dict[str, Any]) -> None:
    """Take them out of the `settings` of a command that writes files."""
    for name in given(**{name: settings.pop(name) for name in _OWN}):
        raise UsageError(f"{flag_of(name)} applies only where OUT is the URL of a database.")


def prepare_write(
    url: str, writing: dict[str, Any], settings: dict[str, Any]
) -> Callable[[], Result]:
    """Check the flags, and return the job. `writing` has those that a folder would be given."""
    own = given(**{name: settings.pop(name) for name in _OWN})
    writing = writing | given(**{n: settings.pop(n) for n in [*settings] if n.startswith("out_")})
    for name in (name for name in writing if name not in _SHARED_WITH_FILES):
        flag = "--folder" if writing[name] is False else flag_of(name)
        raise UsageError(f"{flag} does not apply to a database output.")
    if writing.get("mode") == "overwrite_partitions":
        raise UsageError("--mode overwrite_partitions does not apply to a database output.")
    source = settings["connect"] or next(filter(names_database, settings["inputs"][:1]), None)
    if not source:
        _take_unprefixed(own, settings)
    arguments = given(max_connections=settings["max_connections"]) | writing
    arguments |= {name.removeprefix("out_"): value for name, value in own.items()}
    take_password(arguments)
    arguments["user"] = arguments.pop("username", None)
    arguments["column_types"] = dict(arguments.pop("column_type", ()))
    table = arguments.pop("table", None) or _table_like_input(source, settings["table"], url)

    def write() -> Result:
        try:
            return read(**settings).write_sql(url, table, **arguments)
        except EtlError as error:
            if ".drop(" in str(error) or "or drop" in str(error):
                error.add_note("To leave a column out, name the others in --columns.")
            raise

    return write


def _take_unprefixed(own: dict[str, Any], settings: dict[str, Any]) -> None:
    """Files need no table and no login, so with them --table means --out-table, and so on."""
    for name in (each for each in _OWN if each.startswith("out_")):
        plain = name.removeprefix("out_")
        if settings[plain] is not None:
            if name in own:
                raise UsageError(
                    f"Give {flag_of(plain)} or {flag_of(name)}: the input is no database."
                )
            own[name], settings[plain] = settings[plain], None


def _table_like_input(source: str | None, table: str | None, url: str) -> str:
    """Return the name of the input's table, without its schema."""
    from etl.databases import reflection
    from etl.databases.database import database_for
    from etl.databases.syntax import enclose

    if not (source and table):
        raise UsageError("Name the table to write, as in --out-table orders.")
    if database_for(source).address.identity == database_for(url).address.identity:
        raise UsageError("The input is in the same database. Name the table to write: --out-table.")
    name = reflection.readings(table)[-1][1]
    return enclose(name, '"') if table.endswith(('"', "`")) else name
