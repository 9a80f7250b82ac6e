"""The names of the tables that writes keep in a database for themselves."""

from collections.abc import Sequence

from etl.source import digest

STAGING_PREFIX = "etl_stage_"
STATE = "etl_state"
TURNS = "etl_turns"


def is_own(table: str) -> bool:
    """Tell whether a table holds staged rows, state or locks, and no data of the user's."""
    return table.lower() in (STATE, TURNS) or table.lower().startswith(STAGING_PREFIX)


def number_for(names: Sequence[str | None]) -> int:
    """Hash some names to a BIGINT, which finds their rows in those tables, or their lock."""
    return int(digest(names)[:15], 16)
