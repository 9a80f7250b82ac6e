"""The names of the tables that writes keep in a database for themselves."""

STAGING_PREFIX = "etl_stage_"
STATE = "etl_state"


def is_own(table: str) -> bool:
    """Tell whether a table holds staged rows or incremental state, and no data of the user's."""
    return table.lower() == STATE or table.lower().startswith(STAGING_PREFIX)
