"""Open a catalog that lives in a SQL database, which a mere reader must not create."""

import os
from contextlib import ExitStack
from typing import Any

import sqlalchemy
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy.exc import DBAPIError


def open_sql_catalog(
    name: str, properties: dict[str, Any], create: bool, stack: ExitStack
) -> SqlCatalog | None:
    """Return the catalog, which `stack` will close, or None if it does not exist."""
    url = sqlalchemy.make_url(properties["uri"])
    if url.get_backend_name() == "sqlite" and url.database and "uri" not in url.query:
        if create:
            os.makedirs(os.path.dirname(os.path.abspath(url.database)), exist_ok=True)
        elif not os.path.exists(url.database):
            return None
    catalog = SqlCatalog(name, **properties | {"init_catalog_tables": "false"})
    stack.callback(catalog.close)
    if create and str(properties.get("init_catalog_tables")).lower() != "false":
        # A job that starts at the same moment may be first to make either of the two tables.
        for retries_left in (2, 1, 0):
            try:
                catalog.create_tables()
                break
            except DBAPIError:
                if not retries_left:
                    raise
    is_made = create or sqlalchemy.inspect(catalog.engine).has_table("iceberg_tables")
    return catalog if is_made else None
