"""How a PostgreSQL transaction is set up for reading, and what a URL has to say in that."""

import re
from dataclasses import replace

from etl.databases.address import Address
from etl.databases.postgres.syntax import text

_FIXED = {
    "DateStyle": "ISO",
    "IntervalStyle": "iso_8601",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    # With a limit, a GIN index returns a random part of the rows that match.
    "gin_fuzzy_search_limit": "0",
    # The connection that holds the snapshot is idle while the pages run.
    "idle_in_transaction_session_timeout": "0",
    # A page that queues behind DDL, which queues behind the snapshot's holder, would wait for ever.
    "lock_timeout": "30s",
    # The pages are the parallelism. These also keep rows in the same order from run to run.
    "max_parallel_workers_per_gather": "0",
    "synchronize_seqscans": "off",
}
# A role's limits are meant for short statements. One in the URL is meant for this job, and stays.
_TIME_LIMITS = ("statement_timeout", "transaction_timeout")

_OPTION = re.compile(r"(?<!\S)(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)")


def _options(options: str) -> dict[str, str]:
    """Parse the server's command-line switches, as the URL's `options` gives them."""
    return {
        name.lower().replace("-", "_"): re.sub(r"\\(.)", r"\1", value)
        for name, value in _OPTION.findall(options)
    }


def take_settings(address: Address) -> Address:
    """Move the search path out of the URL, since a pooler refuses it at login."""
    given = address.setting("options") or ""
    options = _options(given)
    path = address.setting("currentSchema") or options.get("search_path")
    rest = _OPTION.sub(lambda found: "" if "search_path" in _options(found[0]) else found[0], given)
    address = address.without("currentschema")
    if rest != given:
        address = address.without("options")
        address = address.with_setting("options", rest.strip()) if rest.strip() else address
    return replace(address.noting_zone(options.get("timezone")), search_path=path)


def statement(address: Address, row_security: bool) -> str:
    """Write the statement that makes the settings.

    Each is local to the transaction, so that nothing lingers on a pooler's connection.
    """
    # When it is off, a statement fails where a policy would otherwise hide rows.
    settings = {**_FIXED, "row_security": "on" if row_security else "off"}
    if address.search_path:
        settings["search_path"] = address.search_path
    calls = [f"set_config('{name}', {text(value)}, true)" for name, value in settings.items()]
    asked = _options(address.setting("options") or "")
    # Only version 17 and later have transaction_timeout.
    calls += [
        f"CASE WHEN current_setting('{name}', true) <> '0' THEN set_config('{name}', '0', true) END"
        for name in _TIME_LIMITS
        if name not in asked
    ]
    return f"SELECT {', '.join(calls)}"
