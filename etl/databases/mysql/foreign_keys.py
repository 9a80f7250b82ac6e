"""Check the foreign keys that the server was told not to check."""

from itertools import groupby

from etl.databases.target_table import Reference
from etl.databases.writer import Place, Writer
from etl.errors import EtlError

_KEYS = """
SELECT constraint_name, table_schema, table_name, referenced_table_schema, referenced_table_name,
       column_name, referenced_column_name
FROM information_schema.key_column_usage
WHERE referenced_table_name IS NOT NULL AND (table_schema = %s AND table_name = %s
      OR referenced_table_schema = %s AND referenced_table_name = %s)
ORDER BY 2, 3, 1, ordinal_position
"""


def check(writer: Writer, table: Place) -> None:
    """Raise if a row of the table refers to none, or another row to one that the table lacks."""
    found = writer.catalogue.run(_KEYS, (*table, *table)).all()
    for (name, *names), parts in groupby(found, lambda row: row[:5]):
        child, parent = writer.qualify(*names[:2]), writer.qualify(*names[2:])
        columns, key = zip(*(row[5:] for row in parts), strict=True)
        link = writer.link(Reference(child, columns, key), "c", "p")
        tests = [f"c.{writer.quote(each)} IS NOT NULL" for each in columns]
        tests.append(f"p.{writer.quote(key[0])} IS NULL")
        orphans = f"{child} c LEFT JOIN {parent} p ON {link} WHERE {' AND '.join(tests)}"
        # Only a read that locks sees what others have committed since this transaction began.
        asked = f"SELECT {writer.listed(columns, 'c')} FROM {orphans} LIMIT 1 LOCK IN SHARE MODE"
        if row := writer.run(asked).first():
            values = ", ".join(f"{c} = {value}" for c, value in zip(columns, row, strict=True))
            raise EtlError(
                f"Cannot write to {writer.database.address}: the foreign key {name} would fail. A "
                f"row of {child} has {values}, which {parent} would lack. Nothing was changed."
            )
