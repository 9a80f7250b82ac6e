"""Describe the folder that an append or a merge builds on."""

import re

from etl.errors import EtlError
from etl.formats.base import Foreign
from etl.formats.registry import format_of_part
from etl.sinks.files.base import Base
from etl.sinks.folder.contents import Contents
from etl.sinks.folder.target import PathTarget
from etl.storage import manifest
from etl.storage.base import Status
from etl.storage.manifest import FileEntry

_NUMBER = re.compile(r"(?:part-(?:[mr]-)?|_rejected-)(\d+)")


def find_base(target: PathTarget, contents: Contents) -> Base:
    """Describe an output to build on. Raise if these parts would not match its own."""
    url, found, format = target.url, contents.parts, target.format
    record = manifest.load(target.view, target.path)
    widths: frozenset[int] = frozenset()
    if record:
        schema, files = record.schema, record.files
        ours = format.record() | {"partition_by": list(target.partition_by)}
        theirs = record.format | {"partition_by": list(record.partition_by)}
        for option in ours | theirs:
            if ours.get(option) != theirs.get(option) and option != "compression":
                what = "format" if option == "name" else option
                raise EtlError(
                    f"Cannot add to {url}: its {what} is {theirs.get(option)!r}, and this write's "
                    f"is {ours.get(option)!r}. Write it as before, or to another path."
                )
    else:
        foreign = _foreign(target, found)
        schema, widths = foreign.schema, foreign.widths
        files = tuple(FileEntry(name, None, each.size, None) for name, each in found.items())
    names = [*found, *(entry.path for entry in files), *contents.history]
    numbers = (_NUMBER.match(name.rpartition("/")[2]) for name in names)
    last = max((int(number[1]) for number in numbers if number), default=-1)
    return Base(url, schema, files, last + 1, record, widths=widths, typed=format.stores_schema)


def check_whole(base: Base, contents: Contents) -> None:
    """Raise unless the folder holds just the parts that the job began with."""
    found = {name: status.size for name, status in contents.parts.items()}
    known = {entry.path: entry.bytes for entry in base.files}
    for name, _ in sorted(found.items() ^ known.items()):
        fault = "is missing" if name not in found else "has changed" if name in known else "is new"
        raise EtlError(
            f"Will not rewrite {base.url}: {name} {fault} since its last job. Nothing was "
            f"changed. Undo that, or remove {manifest.NAME} to take the parts as they are."
        )


def _foreign(target: PathTarget, found: dict[str, Status]) -> Foreign:
    """Learn what can be learnt of another tool's output."""
    if not found:
        return Foreign()
    name, format = next(iter(found)), target.format
    flat = not target.partition_by and "/" not in name
    alike = flat and format_of_part(name) == format.record()["name"]
    if alike and (foreign := format.inspect_foreign(target.view, list(found.values()))):
        return foreign
    raise EtlError(
        f'Cannot add to {target.url}: another tool wrote "{name}", and there is no telling whether '
        "new parts would match it. Only text, Parquet, ORC and Avro can be added to such files, "
        "in their own format and without partitions. Convert the output first, with `etl convert`."
    )
