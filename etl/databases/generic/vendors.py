"""Where databases without a folder here depart from standard SQL, whichever driver reaches them.

The entries for Oracle, SQL Server and Db2 follow their manuals, and have not run on those servers.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Vendor:
    """The defaults suit a database of which nothing is known.

    Attributes
    ----------
    types
        Types for new columns, in place of the driver's. See `type_choice` for the kinds.
    most_digits
        Those of a decimal, unless the driver tells.
    key_length
        The characters that the text columns of a primary key share.
    exact
        SQL that tells apart the texts which `=` calls equal. The standard pads them with spaces.
    transactional_ddl
        Whether a rollback undoes CREATE TABLE, unless the driver tells.
    widens
        Whether SET DATA TYPE takes any wider type, and changes nothing else.
    finite
        Whether floats hold neither NaN nor infinity.
    required
        What ALTER TABLE needs before a column can join the primary key.
    collations
        A query for the name and collation of each column of a table, whose name is put in as text.
    """

    types: Mapping[str, str] = field(default_factory=dict)
    most_digits: int = 38
    key_length: int = 1000
    exact: str = "({} || '.')"
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    transactional_ddl: bool = False
    widens: bool = False
    finite: bool = False
    required: str = "ALTER COLUMN {} SET NOT NULL"
    collations: str = ""


_NUMBERS = ("0", "1")
_ORACLE = Vendor(
    {
        "bool": "NUMBER(1)",
        "int16": "NUMBER(5)",
        "int32": "NUMBER(10)",
        "int64": "NUMBER(19)",
        "float": "BINARY_FLOAT",
        "double": "BINARY_DOUBLE",
        "decimal": "NUMBER({}, {})",
        "text": "CLOB",
        "binary": "BLOB",
        "short text": "VARCHAR2({} CHAR)",
        "short binary": "RAW({})",
        "date": "DATE",
        "time": "VARCHAR2(18 CHAR)",
        "timestamp": "TIMESTAMP(6)",
        "instant": "TIMESTAMP(6) WITH TIME ZONE",
    },
    booleans=_NUMBERS,
    required="",
)
_SQL_SERVER = Vendor(
    {
        "bool": "BIT",
        "text": "NVARCHAR(MAX)",
        "binary": "VARBINARY(MAX)",
        "short text": "NVARCHAR({})",
        "time": "TIME(6)",
        "timestamp": "DATETIME2(6)",
        "instant": "DATETIMEOFFSET(6)",
    },
    key_length=400,
    exact="CAST({} AS VARBINARY(MAX))",
    booleans=_NUMBERS,
    transactional_ddl=True,
    finite=True,
    # The collation of a VARCHAR decides which characters it turns into question marks.
    collations="SELECT name, collation_name FROM sys.columns WHERE object_id = OBJECT_ID(N{})",
)
_DB2 = Vendor(
    {"bool": "SMALLINT", "text": "CLOB(1G)", "binary": "BLOB(1G)"},
    most_digits=31,
    key_length=900,
    exact="LENGTH({})",
    booleans=_NUMBERS,
    transactional_ddl=True,
    finite=True,
)

VENDORS = {
    "derby": Vendor(exact="LENGTH({})", finite=True),
    "h2": Vendor(exact="CAST({} AS VARBINARY)", widens=True),
    "oracle": _ORACLE,
    **dict.fromkeys(("sqlserver", "jtds", "mssql"), _SQL_SERVER),
    **dict.fromkeys(("db2", "ibm_db_sa"), _DB2),
}
"""By the scheme of a URL."""
