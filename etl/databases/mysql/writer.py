"""Write to MySQL and MariaDB."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import pyarrow as pa

from etl.databases.mysql import foreign_keys, loading, targets
from etl.databases.mysql.catalogue import MySqlCatalogue
from etl.databases.own_tables import number_for
from etl.databases.syntax import enclose
from etl.databases.target_table import TargetColumn, TargetTable
from etl.databases.transport import error_code, is_refused
from etl.databases.writer import Place, Writer

_SETTINGS = (
    "SET NAMES utf8mb4",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    # Whatever the server's mode is, a value must not be changed, and 0 is a value.
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',"
    " autocommit = 0, time_zone = '+00:00', sql_safe_updates = 0,"
    " max_sort_length = 4096, sql_select_limit = 18446744073709551615, wait_timeout = 2147483,"
    " join_buffer_size = 67108864"
    # MariaDB joins by hashing only at this level, and a table may have no index on the key.
    " /*M!100300 , join_cache_level = 4, join_buffer_space_limit = 134217728 */",
)
_COLLATIONS = (
    "SELECT collation_name FROM information_schema.collations "
    "WHERE collation_name IN ('utf8mb4_nopad_bin', 'utf8mb4_0900_bin')"
)
_SENDS_FILES, _COLLATION = "sends files", "collation"  # in `Connection.info`
_A_YEAR = 365 * 86_400
# NULL, a duplicate, foreign keys, a trigger's SIGNAL, no partition, and CHECK in each server.
_VIOLATIONS = (1048, 1062, 1216, 1217, 1451, 1452, 1644, 1526, 3819, 4025)
_USUAL_LENGTHS = (50, 100, 255, 500, 750, 2000)
_INDEXED_CHARACTERS = 750  # All parts of an index have 3,072 bytes together.
_NEEDS_PRIVILEGE, _ROW_TOO_LARGE = 1227, 1118


class MySqlWriter(Writer):
    transactional_ddl = False
    has_named_locks = scans_without_index = True

    def set_up(self) -> None:
        for statement in _SETTINGS:
            self.run(statement)
        allowed, collation = (self.run(q).scalar() for q in ("SELECT @@local_infile", _COLLATIONS))
        is_ours = self.connection.dialect.driver == "pymysql"
        self.connection.info[_SENDS_FILES] = is_ours and bool(allowed)
        # These tell "a" from "A" and from "a ", as other databases do.
        self.connection.info[_COLLATION] = collation or "utf8mb4_bin"
        self.connection.rollback()

    def is_violation(self, error: BaseException) -> bool:
        return error_code(error) in _VIOLATIONS

    def hold(self, number: int) -> None:
        self.run(f"SELECT GET_LOCK('etl {number}', {_A_YEAR})").all()

    def is_held(self, number: int) -> bool:
        return self.run(f"SELECT IS_USED_LOCK('etl {number}')").scalar() is not None

    def take_turn(self, schema: str | None, name: str) -> None:
        self.hold(number_for(list(self.place(schema, name))))

    def place(self, schema: str | None, name: str) -> Place:
        return schema or self.run("SELECT DATABASE()").scalar(), name

    def describe(self, schema: str | None, name: str) -> TargetTable:
        return targets.describe(cast(MySqlCatalogue, self.catalogue), schema, name)

    def sql_type(self, type_: pa.DataType, key: Sequence[pa.DataType] = ()) -> str:
        name = targets.sql_type(type_, key)
        is_text = "CHAR" in name or "TEXT" in name
        return name + f" CHARACTER SET utf8mb4 COLLATE {self.connection.info[_COLLATION]}" * is_text

    def widened(self, column: TargetColumn, type_: pa.DataType) -> str:
        name = targets.sql_type(type_, ())
        return (name.replace("DATETIME", "TIMESTAMP") if column.base == "timestamp" else name) + (
            column.collation
        )

    def extends(self, column: TargetColumn, sql_type: str) -> bool:
        if not (column.base in targets.LISTS and sql_type.startswith(f"{column.base}(")):
            return False
        old, new = map(targets.members_of, (column.sql_type, sql_type))
        return len(new) > len(old) and tuple(each for each in new if each in old) == old

    def sufficient(self, column: TargetColumn, widened: str, staging: str) -> str:
        # A long type can have neither an index nor, in MySQL, a default.
        if not (found := re.fullmatch(r"(?:var)?(char|binary)\((\d+)\)", column.sql_type)):
            return widened
        asked = f"SELECT MAX(CHAR_LENGTH({self.quote(column.name)})) FROM {staging}"
        length = max(self.run(asked).scalar() or 0, int(found[2]))
        roomy = next((each for each in _USUAL_LENGTHS if each >= length), None)
        return f"VAR{found[1].upper()}({roomy}){column.collation}" if roomy else widened

    def like(self, column: TargetColumn) -> str:
        return f"{super().like(column)} NULL"  # A TIMESTAMP may be NOT NULL unless it says so.

    def adopt(self, column: TargetColumn) -> str | None:
        # MySQL and MariaDB lack some of each other's types and collations.
        exact = f" CHARACTER SET utf8mb4 COLLATE {self.connection.info[_COLLATION]}"
        for each in (column, replace(column, collation=exact * bool(column.collation))):
            creating = f"CREATE TABLE etl_type (c {self.like(each)})"
            literal = enclose(creating.replace("\\", "\\\\"))
            if self.accepts(f"PREPARE etl_type FROM {literal}"):
                return self.like(each)
        return None

    @contextmanager
    def deferring_keys(self, tables: Sequence[Place]) -> Iterator[None]:
        # The server checks row by row, and cannot put that off.
        self.run("SET foreign_key_checks = 0")
        yield
        self.run("SET foreign_key_checks = 1")
        for table in tables:
            foreign_keys.check(self, table)

    def exactly(self, expression: str) -> str:
        return f"CAST({expression} AS BINARY)"

    def drop_staged(self, schema: str | None, name: str) -> None:
        self.run("SET lock_wait_timeout = 5")
        try:
            super().drop_staged(schema, name)
        finally:
            self.run("SET lock_wait_timeout = DEFAULT")

    def create(self, table: str, types: Mapping[str, str], key: Sequence[str] = ()) -> None:
        definitions = self.definitions(types, key)
        creating = f"CREATE TABLE {table} ({definitions}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
        if is_refused(self.connection, creating, _ROW_TOO_LARGE):
            # A row of hundreds of texts might not fit a page. One that does not is still an error.
            is_refused(self.connection, "SET innodb_strict_mode = 0", _NEEDS_PRIVILEGE)
            self.run(creating)

    def create_staging(self, table: str, types: Mapping[str, str], key: str, lasting: bool) -> None:
        # Many servers insist on a primary key.
        self.create(table, types, [key] if key else [])

    def load(self, table: str, columns: Sequence[TargetColumn], arrays: Sequence[pa.Array]) -> None:
        send = loading.load_data if self.connection.info[_SENDS_FILES] else loading.insert
        send(self, table, columns, arrays)

    def index(self, schema: str | None, name: str, key: Sequence[TargetColumn]) -> None:
        room = _INDEXED_CHARACTERS // len(key)
        parts = (self.quote(each.name) + f"({room})" * (_length(each) > room) for each in key)
        self.run(f"ALTER TABLE {self.qualify(schema, name)} ADD INDEX etl_key ({', '.join(parts)})")
        self.run(f"ANALYZE TABLE {self.qualify(schema, name)}").all()

    def finish(self, table: str, dropped: str, key: Sequence[str], indexed: bool) -> None:
        is_refused(self.connection, "SET innodb_strict_mode = 0", _NEEDS_PRIVILEGE)  # See `create`.
        changes = [f"DROP COLUMN {self.quote(dropped)}", *["DROP INDEX etl_key"] * indexed]
        if key:
            changes += ["DROP PRIMARY KEY", f"ADD PRIMARY KEY ({self.listed(key)})"]
        self.run(f"ALTER TABLE {table} {', '.join(changes)}")

    def rename(self, schema: str | None, old: str, new: str) -> None:
        self.run(f"RENAME TABLE {self.qualify(schema, old)} TO {self.qualify(schema, new)}")

    def retype(self, table: str, name: str, sql_type: str) -> None:
        # MODIFY forgets whatever it is not told again, such as the default.
        definition = self.run(f"SHOW CREATE TABLE {table}").one()[1]
        old_type = r"\w+(?:\((?:[\d,]|'[^']*')+\))?"
        old_type += r"(?: unsigned| zerofill| CHARACTER SET \w+| COLLATE \w+)*"
        line = rf"(?m)^  {re.escape(self.quote(name))} {old_type}(.*?),?$"
        rest = re.findall(line, definition)[0]
        self.run(f"ALTER TABLE {table} MODIFY {self.quote(name)} {sql_type}{rest}")

    def update(self, table: str, names: Sequence[str], staging: str, condition: str) -> int:
        copies = ", ".join(
            f"{table}.{quoted} = etl_new.{quoted}" for quoted in map(self.quote, names)
        )
        return self.change(f"UPDATE {table} JOIN {staging} etl_new ON {condition} SET {copies}")


def _length(column: TargetColumn) -> int:
    if column.base.endswith(("text", "blob")):
        return 1 << 32
    length = re.search(r"(?:char|binary)\((\d+)\)", column.sql_type)
    return int(length[1]) if length else 0


WRITER = MySqlWriter
