"""From the JDBC URL of a database that has no folder of its own to its flavour and transport."""

from dataclasses import replace

from etl.databases.database import Database
from etl.databases.jdbc.address import JdbcAddress
from etl.databases.jdbc.standard import Standard
from etl.databases.jdbc.transport import Jdbc

_MAVEN = {
    "db2": "com.ibm.db2:jcc",
    "derby": "org.apache.derby:derby, derbyclient, derbyshared and derbytools",
    "h2": "com.h2database:h2",
    "hive2": "org.apache.hive:hive-jdbc",
    "hsqldb": "org.hsqldb:hsqldb",
    "oracle": "com.oracle.database.jdbc:ojdbc11",
    "sqlserver": "com.microsoft.sqlserver:mssql-jdbc",
}


def database(address: JdbcAddress) -> Database:
    address = replace(address, maven=_MAVEN.get(address.scheme, ""))
    return Database(Standard(address), Jdbc(address))
