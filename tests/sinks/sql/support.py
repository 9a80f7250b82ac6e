import os

import pyarrow as pa

from etl.sinks.sql.presence import PREFIX
from tests.databases.backends import rows_of
from tests.support import from_table


def rows(*tuples, names=("id", "v")):
    """Make a dataset of several splits."""
    return from_table(pa.table(dict(zip(names, zip(*tuples, strict=True), strict=True))), 2)


def stored(db, table, columns=None):
    return sorted(rows_of(db.read(table, columns=columns).to_arrow()), key=repr)


def staging_of(db, pid=None):
    """List the staging that a process has left. Other tests may be writing at the same time."""
    names = db.tables()
    if db.family == "sqlite":
        names = [name.partition("-")[2] for name in os.listdir(os.path.dirname(db.url[10:]))]
    mark, place = f"{pid or os.getpid():06x}", len(PREFIX) + 12
    return [name for name in names if name.startswith(PREFIX) and name[place:].startswith(mark)]
