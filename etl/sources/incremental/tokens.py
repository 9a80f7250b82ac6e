"""A row's token: 64 bits that stand for the values which tell it from every other row.

Outputs keep tokens for good, so a change to how one is computed needs a new `method`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from etl.databases.model import Column, ServerHash
from etl.databases.syntax import Syntax
from etl.errors import EtlError
from etl.sources.incremental.client_hash import Tokens, hash_rows
from etl.sources.sql.layout import Layout
from etl.values.arrays import to_numpy

_COLUMN = "etl row token"
CLIENT = "client 2"
UNREVISED = "client"


@dataclass(frozen=True)
class RowHasher:
    """How to get the tokens of some columns: from the `server`, or else from the rows."""

    fields: pa.Schema
    columns: tuple[Column, ...]
    server: ServerHash | None = None
    revised: bool = True

    @classmethod
    def of(cls, sql: Syntax, layout: Layout, method: str | None = None) -> "RowHasher":
        """Hash all the columns of a layout. A ledger that the client began keeps that `method`."""
        # The server hashes its own values, whatever type they are to be read as.
        columns = tuple(layout.relation.column(column.name) for column in layout.columns)
        if method not in (CLIENT, UNREVISED) and (server := sql.row_hash(columns)):
            return cls(pa.schema((each.name, each.type) for each in columns), columns, server)
        return cls(layout.schema, layout.columns, revised=method != UNREVISED)

    @property
    def method(self) -> str:
        return self.server.method if self.server else CLIENT if self.revised else UNREVISED

    @property
    def sql(self) -> str | None:
        return self.server.sql if self.server else None

    @property
    def column_kinds(self) -> dict[str, str]:
        """Each column with its kind. While these stay the same, so does a row's token."""
        integer = pa.types.is_integer
        return {f.name: "integer" if integer(f.type) else str(f.type) for f in self.fields}

    def added_to(self, layout: Layout) -> Layout:
        """Return a layout with the further columns that `take` needs."""
        more = list(zip(self.columns, self.fields, strict=True))
        if self.server:
            field = pa.field(_COLUMN, self.server.type)
            fetch = self.server.sql.replace("{", "{{").replace("}", "}}")
            more = [(Column(_COLUMN, field.type, fetch=fetch), field)]
        more = [pair for pair in more if pair[0].name not in layout.schema.names]
        columns = (*layout.columns, *(column for column, _ in more))
        schema = pa.schema([*layout.schema, *(field for _, field in more)])
        return replace(layout, columns=columns, schema=schema)

    def take(self, batch: pa.RecordBatch) -> Tokens:
        """Return the token of each row."""
        if not self.server:
            return hash_rows([batch[name] for name in self.fields.names], revised=self.revised)
        column = batch[_COLUMN]
        if column.null_count:
            raise EtlError(f"A row is too large for the server to hash. {self.server.too_large}")
        return to_numpy(column, np.uint64)

    def is_in(self, tokens: Tokens) -> str:
        """Write the test for some tokens."""
        signed = self.server and pa.types.is_signed_integer(self.server.type)
        numbers = tokens.view(np.int64) if signed else tokens
        return f"{self.sql} IN ({', '.join(map(str, numbers.tolist()))})"
