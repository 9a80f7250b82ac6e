"""The settings of a MySQL URL, made for its JDBC drivers, that bear on rows and values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa

from etl.databases.address import Address
from etl.databases.model import Column, Select
from etl.databases.mysql.dialect import MySql
from etl.errors import UsageError

_ZERO_DATES = {"exception": None, "converttonull": "null", "round": "round"}
_AS_TEXT = 'Remove it, and pass schema={"name": pa.string()} for each column that holds text.'
_REFUSED = {
    "blobsAreStrings": _AS_TEXT,
    "functionsNeverReturnBlobs": _AS_TEXT,
    "useBlobToStoreUTF8OutsideBMP": _AS_TEXT,
    "padCharsWithSpace": "Remove it, and pad the columns that need it with RPAD in a query.",
}
_NOTED = {
    "tinyInt1isBit": "TINYINT(1) is read as an integer, since it may hold more than 0 and 1",
    "yearIsDateType": "YEAR is read as an integer",
}


def take_settings(address: Address) -> Address:
    """Take out what `ZeroDates` follows, and name what nothing follows."""
    for name, advice in _REFUSED.items():
        if _is_on(address, name):
            raise UsageError(f"{address}: the setting {name} would change values. {advice}")
    behaviour = address.setting("zeroDateTimeBehavior") or "exception"
    if (word := behaviour.lower().replace("_", "")) not in _ZERO_DATES:
        raise UsageError(
            f'{address}: zeroDateTimeBehavior is "{behaviour}". Set it to convertToNull, round '
            "or exception."
        )
    notes = [f"In spite of {name}, {how}." for name, how in _NOTED.items() if _is_on(address, name)]
    address = address.noting_zone(_session_zone(address)).without("zerodatetimebehavior")
    return replace(address, zero_dates=_ZERO_DATES[word], notes=(*address.notes, *notes))


def _is_on(address: Address, name: str) -> bool:
    return (address.setting(name) or "").lower() in ("true", "yes", "1")


def _session_zone(address: Address) -> str | None:
    """Find a zone that is meant for the session. The others only guide the driver's own parsing."""
    variables = address.setting("sessionVariables") or ""
    if found := re.search(r"(?i)\btime_zone\s*=\s*['\"]?([^'\",;]+)", variables):
        return found[1]
    if _is_on(address, "forceConnectionTimeZoneToSession"):
        return address.setting("connectionTimeZone") or address.setting("serverTimezone")
    zone = address.setting("timezone")
    return None if zone in ("disable", "disabled") else zone


class ZeroDates(MySql):
    """MySQL or MariaDB, with the URL's zeroDateTimeBehavior."""

    def refine(
        self, connection: sa.Connection, rows: Select, columns: Sequence[Column]
    ) -> Sequence[Column]:
        return list(map(self._follow, super().refine(connection, rows, columns)))

    def _follow(self, column: Column) -> Column:
        timed = pa.types.is_timestamp(column.type)
        if not self.address.zero_dates or not (timed or pa.types.is_date(column.type)):
            return column
        earliest = "'0001-01-01 00:00:00'" if timed else "'0001-01-01'"
        instead = earliest if self.address.zero_dates == "round" else "NULL"
        text = f"CAST({column.fetch} AS CHAR)"
        # The server would compare the stored value, so no filter is pushed down.
        fetch = f"IF(LEFT({text}, 10) = '0000-00-00', {instead}, {text})"
        return replace(column, fetch=fetch, comparable=False)
