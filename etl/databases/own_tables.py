"""The names of the tables that writes keep in a database for themselves."""

STAGING_PREFIX = "etl_stage_"
STATE = "etl_state"
TURNS = "etl_turns"


def is_own(table: str) -> bool:
    """Tell whether a table holds staged rows, state or locks, and no data of the user's."""
    return table.lower() in (STATE, TURNS) or table.lower().startswith(STAGING_PREFIX)
