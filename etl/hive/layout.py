"""How the files of a table or a partition are laid out: their format, and the SerDe's settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from etl.hive.metastore import Struct

_IO = "org.apache.hadoop.hive.ql.io."
_SIMPLE = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"


class Classes(NamedTuple):
    """The Java classes by which the metastore names a format."""

    serde: str
    input: str
    output: str


CLASSES = {
    "parquet": Classes(
        f"{_IO}parquet.serde.ParquetHiveSerDe",
        f"{_IO}parquet.MapredParquetInputFormat",
        f"{_IO}parquet.MapredParquetOutputFormat",
    ),
    "orc": Classes(f"{_IO}orc.OrcSerde", f"{_IO}orc.OrcInputFormat", f"{_IO}orc.OrcOutputFormat"),
    "text": Classes(
        _SIMPLE, "org.apache.hadoop.mapred.TextInputFormat", f"{_IO}HiveIgnoreKeyTextOutputFormat"
    ),
    "avro": Classes(
        "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
        f"{_IO}avro.AvroContainerInputFormat",
        f"{_IO}avro.AvroContainerOutputFormat",
    ),
    "sequencefile": Classes(
        _SIMPLE,
        "org.apache.hadoop.mapred.SequenceFileInputFormat",
        f"{_IO}HiveSequenceFileOutputFormat",
    ),
}
# Each of these changes what the files mean, unless it is off.
_UNSUPPORTED = (
    *("parquet.column.index.access", "orc.force.positional.evolution", "timestamp.formats"),
    *("skip.footer.line.count", "textinputformat.record.delimiter"),
    "serialization.last.column.takes.rest",
)
SETTINGS = (
    *("field.delim", "line.delim", "escape.delim", "serialization.format"),
    *("serialization.null.format", "serialization.escape.crlf", "serialization.encoding"),
    *("skip.header.line.count", "avro.schema.url", "avro.schema.literal", *_UNSUPPORTED),
)
"""The properties of a table that belong to its format."""
_DEEPER = "\x04\x05\x06\x07\x08"


@dataclass(frozen=True)
class TextLayout:
    """The settings of Hive's LazySimpleSerDe.

    Attributes
    ----------
    nested
        What separates the items of lists, maps and structs, at each depth.
    escapes_breaks
        Whether a line break in a value is written as the escape and "n" or "r".
    more_booleans
        Whether "t", "f", "1" and "0" are booleans too.
    """

    delimiter: str = "\x01"
    null: str = "\\N"
    escape: str | None = "\\"
    escapes_breaks: bool = True
    nested: str = "\x02\x03" + _DEEPER
    header_lines: int = 0
    encoding: str = "utf-8"
    more_booleans: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "TextLayout":
        get = settings.get
        escape = get("escape.delim")
        # Hive 2 has the first name with a slip in it.
        items = get("colelction.delim", get("collection.delim"))
        return cls(
            delimiter=_byte(get("field.delim", get("serialization.format")), "\x01"),
            null=get("serialization.null.format", "\\N"),
            escape=None if escape is None else _byte(escape, "\\"),
            escapes_breaks=_is_on(get("serialization.escape.crlf")),
            nested=_byte(items, "\x02") + _byte(get("mapkey.delim"), "\x03") + _DEEPER,
            header_lines=int(get("skip.header.line.count", 0)),
            encoding=get("serialization.encoding", "utf-8").lower().replace("utf8", "utf-8"),
            more_booleans=_is_on(get("hive.lazysimple.extended_boolean_literal")),
        )

    def settings(self) -> dict[str, str]:
        """Return the SerDe's settings for a new table."""
        settings = dict.fromkeys(("field.delim", "serialization.format"), self.delimiter)
        if self.escape:
            settings |= {"escape.delim": self.escape, "serialization.escape.crlf": "true"}
        return settings | {"serialization.null.format": self.null}


@dataclass(frozen=True)
class Layout:
    """A format, which is a key of `CLASSES`. Text and SequenceFiles hold lines of `text`.

    Files with a `fault` can be replaced, but neither read nor added to.
    """

    format: str
    text: TextLayout | None = None
    fault: str | None = None

    @classmethod
    def of(cls, storage: Struct, properties: Mapping[str, str]) -> "Layout":
        """Read a storage descriptor, over which the table's `properties` win."""
        serde, input = storage.serdeInfo.serializationLib, storage.inputFormat
        format = next((name for name, each in CLASSES.items() if each[:2] == (serde, input)), None)
        if format is None:
            return cls("unknown", fault=f"the SerDe {serde} and the input format {input}")
        settings = {**(storage.serdeInfo.parameters or {}), **properties}
        for name in _UNSUPPORTED:
            if settings.get(name, "").lower() not in ("", "0", "false"):
                return cls(format, fault=f"the setting {name}")
        text = TextLayout.of(settings) if serde == _SIMPLE else None
        if text and not (text.delimiter + text.nested + (text.escape or "")).isascii():
            return cls(format, fault="a delimiter outside ASCII")
        return cls(format, text)


def _byte(setting: str | None, default: str) -> str:
    """Hive takes a small number for a byte's code, and of anything else the first character."""
    if setting and re.fullmatch(r"[+-]?[0-9]+", setting) and -128 <= int(setting) < 128:
        return chr(int(setting) % 256)
    return setting[0] if setting else default


def _is_on(setting: str | None) -> bool:
    return (setting or "").lower() == "true"
