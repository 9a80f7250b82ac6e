"""What differs between vendors, whichever driver reaches them."""

from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import sqlalchemy as sa

from etl.databases import values
from etl.databases.address import Address
from etl.databases.catalogue import Catalogue
from etl.databases.model import Batches, Column, Relation, Select
from etl.databases.syntax import AlchemySyntax, Syntax
from etl.databases.transport import Reading, Transport


@dataclass(frozen=True)
class Flavour:
    """A vendor's SQL, catalogue, transactions and errors. The defaults suit any SQLAlchemy URL."""

    address: Address
    row_security: bool = False
    """Whether a table may be read although its row-level security hides rows from this user."""

    syntax: ClassVar[type[Syntax]] = AlchemySyntax
    catalogue: ClassVar[type[Catalogue]] = Catalogue
    snapshots: ClassVar[bool] = False
    """Whether `export_snapshot` can succeed."""
    locks: ClassVar[bool] = False
    """Whether, without a snapshot, `hold` keeps a table from being replaced and lets writes by."""
    statement_snapshots: ClassVar[bool] = False
    """Whether, without a snapshot that can be shared, a single statement sees one moment."""

    def begin(self, connection: sa.Connection, snapshot: str | None) -> None:
        """Set a new connection up: read-only, in `snapshot`, with fixed formats."""

    def mark(self, connection: sa.Connection, snapshot: str | None) -> None:
        """Note the state after `begin`, for `reset`."""

    def reset(self, connection: sa.Connection, snapshot: str | None) -> None:
        """Let go of a job's locks, and leave the connection as it was at `mark`."""
        connection.rollback()
        self.begin(connection, snapshot)

    def export_snapshot(self, connection: sa.Connection) -> str | None:
        """Return a name by which other connections can see what this one sees, if there is one."""
        return None

    def hold(self, connection: sa.Connection, source: str) -> None:
        """Take the lock that keeps TRUNCATE, RENAME and rewrites away until the connection ends."""

    def join(self, connection: sa.Connection, rows: Select) -> None:
        """Take a page's locks, or raise `TransientError` if they wait for DDL that waits for us."""

    def freeze(self, connection: sa.Connection, relation: Relation) -> bool:
        """Have all further statements see one moment, if that is possible."""
        return self.snapshots and not relation.outside_snapshot

    def advice(self, error: BaseException) -> str:
        """Say what to do about an error. It follows the message, so it starts with white space."""
        return ""

    def is_transient(self, error: BaseException) -> bool:
        """Tell whether the server's error is one that may pass."""
        words = ("deadlock", "lock timeout", "lock wait", "lock request time out")
        return any(each in str(error).lower() for each in words)

    def is_incomparable(self, error: BaseException) -> bool:
        """Tell whether the server refused to compare a key with one of its own values."""
        return False

    def read(self, reading: Reading, transport: Transport) -> Batches:
        """Have the transport read, with whatever the server needs around that."""
        return transport.read(reading)

    def check(self, texts: pa.Array, column: Column, table: str, null_invalid: bool) -> pa.Array:
        """Refuse the values of a column that `read` had the server mark, or make them NULL."""
        return texts

    def parse(self, texts: pa.Array, type_: pa.DataType) -> pa.Array:
        """Parse the server's text, with NULL for what the type cannot hold."""
        return values.parse_text(texts, type_)
