"""`etl.sync`: run a sync file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from etl.databases.database import database_for
from etl.engine.run.connect import connect, current_executor
from etl.engine.run.termination import clean_up_on_sigterm
from etl.sources.sql.source import DEFAULT_CONNECTIONS
from etl.sync.document import Document
from etl.sync.origin import open_origin
from etl.sync.output import Share
from etl.sync.report import SyncError, SyncResult
from etl.sync.run import Run
from etl.sync.settings import Settings
from etl.sync.table import Table
from etl.sync.table_settings import TableSettings
from etl.sync.targets import open_targets


@clean_up_on_sigterm()
def sync(
    path: str | os.PathLike[str],
    *,
    keep_going: bool = False,
    resume: bool = False,
    dry_run: bool = False,
    scheduler: str | None = None,
) -> SyncResult:
    r"""Bring the outputs of many tables up to date, as a TOML file says.

    Nothing is published until every table is staged. If any table fails, this raises `SyncError`.

    Parameters
    ----------
    path
        The file, which has at least a ``source`` and a ``target``: folders, a database, or
        Hive or Iceberg tables.
    keep_going
        Publish the other tables although some fail.
    resume
        Finish a run that failed or was killed.
    dry_run
        Tell what each table would do, or why it would fail, and change nothing.
    scheduler
        The address of a Dask scheduler. By default, work runs where any other job's would.

    Examples
    --------
    >>> _ = open("shop.toml", "w").write('source = "sqlite:///shop.db"\ntarget = "lake/{table}"')
    >>> list(etl.sync("shop.toml").tables)
    ['orders']
    >>> etl.read_parquet("lake/orders").count()
    100
    """
    document = Document.load(path)
    settings = Settings.of(document)
    given, defaults = settings.run, TableSettings(document, settings.defaults)
    with defaults.blaming("source"):
        login = (given.get(name) for name in ("user", "password", "jars", "driver"))
        database = database_for(given["source"], *login)
    name = f"{os.path.basename(path)} {database.address.identity} {given.get('schema')}"
    caps = given.get("max_connections", DEFAULT_CONNECTIONS), given.get("max_rows_per_second")
    with connect(scheduler):
        executor = current_executor()
        on_cluster = executor.client is not None
        with open_origin(database, given.get("schema"), *caps, on_cluster=on_cluster) as origin:
            tables = settings.of_tables(settings.choose(origin.tables, origin.views()))
            whole = Share(origin, tables, list(tables), defaults, name, dry_run)
            with open_targets(whole) as (outputs, note), _advice_as_keys():
                loads = {t: Table(origin, t, tables[t], outputs[t], dry_run).load for t in tables}
                run = Run(origin, executor, note, keep_going, resume, dry_run, document.secrets)
                return run.of(loads)


@contextmanager
def _advice_as_keys() -> Iterator[None]:
    """Errors advise Python's arguments. All but one are keys of the same name."""
    try:
        yield
    except SyncError as error:
        if "schema=" in str(error):
            error.add_note('In the table\'s section, schema= is types = { name = "string" }.')
        raise
