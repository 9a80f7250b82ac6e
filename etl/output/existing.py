"""Look at what is already at a target, and decide whether a job may replace or extend it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.errors import EtlError
from etl.output.commit import SUCCESS
from etl.output.formats import Format
from etl.output.target import Target
from etl.schema import conform, empty_table, widen_type
from etl.source import Bookmark
from etl.storage import manifest
from etl.storage.base import Status, Store
from etl.storage.manifest import FileEntry, Manifest

# As Hadoop (MultipleOutputs too), Spark, Dask, Hive and Sqoop's Parquet writer name their files.
_PART = re.compile(
    r"(part[-.]([mr]-)?\d+|\w+-[mr]-\d{5}|\d{6}_\d+"
    r"|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.)[\w.-]*"
)
_NUMBER = re.compile(r"(?:part-(?:[mr]-)?|_rejected-)(\d+)")


def is_hidden(name: str) -> bool:
    """Whether Hadoop, Spark and Arrow pass over a name. A Hive folder such as `_id=1` counts."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def walk(store: Store, folder: str, prefix: str = "") -> Iterator[tuple[str, Status]]:
    """Yield all that is not hidden in a folder, by relative path, each folder before its files."""
    for status in store.listdir(folder):
        if not is_hidden(status.name):
            yield prefix + status.name, status
            if status.is_dir:
                yield from walk(store, status.path, f"{prefix}{status.name}/")


def check_mode(store: Store, path: str, target: Target) -> Status | None:
    """Raise if the mode does not allow for what is at the path. Return what is there."""
    status = store.stat(path)
    url = store.url(path)
    if status and target.mode == "error":
        raise EtlError(
            f'{url} exists already. Choose another path, or pass mode="overwrite" to replace it '
            'or mode="append" to add to it.'
        )
    if status and not status.is_dir and target.mode != "overwrite":
        raise EtlError(f'{url} is a file, and mode="{target.mode}" needs an output folder.')
    return status


def check_not_input(store: Store, path: str, inputs: Iterable[tuple[str, str]]) -> None:
    """Raise if overwriting the path would delete an input."""
    system, real = store.identify(path)
    for input_system, input_path in inputs:
        if input_system == system and f"{input_path}/".startswith(f"{real}/"):
            how = "is" if input_path == real else f"holds {store.url(input_path)}, which is"
            raise EtlError(
                f"Will not overwrite {store.url(path)}: it {how} an input of this job. "
                "Write to another path."
            )


def job_files(store: Store, folder: str) -> dict[str, Status]:
    """List an output's parts by relative path. Raise if the folder is not a job's output."""

    def refuse(name: str) -> EtlError:
        return EtlError(
            f'Will not change {store.url(folder)}: it holds "{name}", so it is not the output of '
            "a job. Choose another path, or move that out of the way."
        )

    files = {}
    for name, status in walk(store, folder):
        if not ("=" in status.name if status.is_dir else _PART.fullmatch(status.name)):
            raise refuse(name)
        if not status.is_dir:
            files[name] = status
    names = [status.name for status in store.listdir(folder)]
    if not files and SUCCESS not in names:
        for name in names:
            if is_hidden(name) and name not in ("_temporary", manifest.NAME):
                raise refuse(name)
    return files


@dataclass(frozen=True)
class Base:
    """The output that an append or a merge builds on. `schema` is None where it is unknown."""

    url: str
    schema: pa.Schema | None
    files: tuple[FileEntry, ...]
    next_number: int
    record: Manifest | None
    guessing: bool = False

    @property
    def has_rows(self) -> bool:
        return any(entry.bytes if entry.rows is None else entry.rows for entry in self.files)

    @property
    def bookmarks(self) -> tuple[Bookmark, ...]:
        return self.record.bookmarks if self.record else ()

    def for_functions(self) -> "Base":
        """Trust no schema that no row bears out: what a function makes of no rows is a guess."""
        foreign_parquet = self.has_rows and self.files[0].path.endswith(".parquet")
        proven = foreign_parquet or any(entry.rows for entry in self.files)
        return replace(self, schema=self.schema if proven else None, guessing=True)

    def fit(self, table: pa.Table) -> pa.Table:
        """Give new rows the output's schema, if that holds them unchanged."""
        if self.schema is None or table.schema.equals(self.schema):
            return table
        if not table.num_rows and self.guessing:
            return empty_table(self.schema)
        try:
            if odd := sorted(set(table.column_names) ^ set(self.schema.names)):
                side = "new rows lack" if odd[0] in self.schema.names else "output lacks"
                raise EtlError(f'The {side} column "{odd[0]}".')
            for field in self.schema:
                new = table.schema.field(field.name).type
                if not _holds(field.type, new):
                    raise EtlError(
                        f'Column "{field.name}" is {field.type} there, and {new} in the new rows.'
                    )
            return conform(table, self.schema)
        except EtlError as error:
            raise EtlError(
                f"Cannot add to {self.url}. {error} Give the new rows the output's schema, "
                "with schema=, select or with_columns."
            ) from None


def _holds(old: pa.DataType, new: pa.DataType) -> bool:
    try:
        return bool(widen_type("", old, new) == old)
    except EtlError:
        return False


def find_base(store: Store, folder: str, format: Format, partition_by: tuple[str, ...]) -> Base:
    """Describe an output to build on. Raise if these parts would not match its own."""
    url = store.url(folder)
    record = manifest.load(store, folder)
    found = job_files(store, folder)
    if record:
        schema, files = record.schema, record.files
        ours = format.record() | {"partition_by": list(partition_by)}
        theirs = record.format | {"partition_by": list(record.partition_by)}
        for option in ours | theirs:
            if ours.get(option) != theirs.get(option) and option != "compression":
                what = "format" if option == "name" else option
                raise EtlError(
                    f"Cannot add to {url}: its {what} is {theirs.get(option)!r}, and this write's "
                    f"is {ours.get(option)!r}. Write it as before, or to another path."
                )
    else:
        schema = _foreign_schema(store, url, found, format, partition_by)
        files = tuple(FileEntry(name, None, each.size, None) for name, each in found.items())
    names = [*found, *(entry.path for entry in files), *(s.name for s in store.listdir(folder))]
    numbers = (_NUMBER.match(name.rpartition("/")[2]) for name in names)
    last = max((int(number[1]) for number in numbers if number), default=-1)
    return Base(url, schema, files, last + 1, record)


def _foreign_schema(
    store: Store, url: str, found: dict[str, Status], format: Format, partition_by: tuple[str, ...]
) -> pa.Schema | None:
    """Learn what can be learnt of another tool's output: Parquet has a schema, text has none."""
    if not found:
        return None
    name, status = next(iter(found.items()))
    ours = format.record()["name"]
    theirs = next((kind for kind in ("parquet", "csv", "json") if f".{kind}" in name), "text")
    if ours != theirs or ours == "csv" or partition_by or "/" in name:
        raise EtlError(
            f'Cannot add to {url}: another tool wrote "{name}", and there is no telling whether '
            "new parts would match it. Only text can be added to such text, and Parquet to such "
            "Parquet, without partitions. Convert the output first, with `etl convert`."
        )
    if ours != "parquet":
        return None
    import pyarrow.parquet as pq

    with store.open(status.path) as stream:
        return pq.read_schema(stream).remove_metadata()
