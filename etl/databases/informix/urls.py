"""From an Informix URL to its transport."""

from dataclasses import replace
from functools import partial

from etl.databases.address import Address
from etl.databases.database import Database
from etl.databases.informix import settings
from etl.databases.informix.alchemy import InformixDialect, JdbcCursor
from etl.databases.informix.flavour import Informix
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.transport import Jdbc
from etl.databases.transport import Transport


def database(address: Address) -> Database:
    """Choose JDBC, unless the URL names another driver."""
    if not isinstance(address, JdbcAddress):
        if address.url.drivername not in ("informix", "informix+jdbc"):
            return Database(Informix(address), Transport(address))
        address = settings.jdbc_address(address.url, address.jars, address.driver)
    address = replace(address, maven="com.ibm.informix:jdbc")
    compiler = partial(InformixDialect, settings.is_delimited(address.url))
    return Database(Informix(address), Jdbc(address, JdbcCursor, compiler))
