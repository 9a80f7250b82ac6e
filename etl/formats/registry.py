"""The table of formats, for what goes by a file's name or by a flag. It imports none of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """A format that `etl.read_<name>` reads and, unless `read_only`, `Dataset.write_<name>` writes.

    Attributes
    ----------
    endings
        The endings of its files' names.
    in_parts
        What other tools put in the names of its parts.
    reads, writes
        The groups of options that its reader takes, and its writer's own arguments.
    compressed_inside
        Whether it has codecs of its own, and so none around the file.
    """

    endings: tuple[str, ...]
    in_parts: str | None
    reads: tuple[str, ...]
    writes: tuple[str, ...] = ()
    compressed_inside: bool = False
    read_only: bool = False


_TEXT = ("decoding", "records")
_FIELDS = ("typed", "fields")
_TABLE = (*_FIELDS, "headed")

FORMATS = {
    "text": Entry(("txt",), None, _TEXT, ("delimiter", "null", "escape")),
    "csv": Entry(("csv", "tsv"), ".csv", (*_TEXT, *_TABLE, "delimited"), ("delimiter", "null")),
    "jsonl": Entry(("jsonl", "ndjson", "json"), ".json", (*_TEXT, "typed")),
    "parquet": Entry(("parquet", "pq"), ".parquet", ("typed",), compressed_inside=True),
    "orc": Entry(("orc",), ".orc", ("typed",), compressed_inside=True),
    "avro": Entry(("avro",), ".avro", ("typed",), compressed_inside=True),
    "sequencefile": Entry(("seq",), None, ("typed",), compressed_inside=True, read_only=True),
    "excel": Entry(
        ("xlsx", "xlsm", "xls"),
        ".xlsx",
        ("records", *_TABLE, "sheets"),
        ("sheet",),
        compressed_inside=True,
    ),
    # An array has the ending of Spark's JSON Lines, so only its first character tells it.
    "json": Entry((), None, (*_TEXT, "typed"), read_only=True),
    "fixed_width": Entry((), None, (*_TEXT, *_FIELDS, "widths"), read_only=True),
}
WRITTEN = [name for name, each in FORMATS.items() if not each.read_only]
ONLY_READ = ("xls", "xlsm")
"""Endings of a format that is written, but not in the form that they promise."""
FORMATS_BY_ENDING = {ending: name for name, each in FORMATS.items() for ending in each.endings}


def format_of_part(name: str) -> str:
    """Name the format of another tool's part. Hadoop's text has no ending."""
    places = {name.rfind(each.in_parts): key for key, each in FORMATS.items() if each.in_parts}
    return places[max(places)] if max(places) >= 0 else "text"
