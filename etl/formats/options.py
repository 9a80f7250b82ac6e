"""The options that every file reader shares."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, TypedDict, get_args

from etl.errors import UsageError, require_known

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Size = int | str
OnError = Literal["raise", "skip"]
OnChange = Literal["error", "skip", "reload"]
Compression = Literal["infer", "gzip", "bzip2", "bz2", "zstd", "xz", "snappy", "lz4"]

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b)?|b)?\s*", re.IGNORECASE)


class SplitArguments(TypedDict, total=False):
    """The keyword arguments of every file reader."""

    split_size: Size | None
    min_split_size: Size | None
    max_split_size: Size | None
    recursive: bool
    storage_options: Mapping[str, Any] | None
    with_path: bool | str
    incremental: bool
    on_change: OnChange
    loaded: Paths | None


class FileArguments(SplitArguments, total=False):
    """The keyword arguments of the readers of text formats."""

    compression: Compression | None
    max_record_size: Size
    on_error: OnError


@dataclass(frozen=True)
class FileOptions:
    """The checked form of those `FileArguments` that a format's reader needs."""

    min_split_size: int
    max_split_size: int | None
    recursive: bool
    compression: Compression | None
    max_record_size: int
    on_error: OnError

    @classmethod
    def of(cls, arguments: FileArguments) -> "FileOptions":
        """Check a reader's keyword arguments and fill in the defaults."""
        require_known("option", arguments, FileArguments.__annotations__)
        given: Mapping[str, Any] = {"max_record_size": "64MiB", **arguments}
        exact, smallest, largest = (
            None if given.get(name) is None else parse_size(given[name], name)
            for name in ("split_size", "min_split_size", "max_split_size")
        )
        if exact and (smallest or largest):
            raise UsageError("split_size sets min_split_size and max_split_size: leave them out.")
        compression, on_error = given.get("compression", "infer"), given.get("on_error", "raise")
        if compression == "bz2":  # The writers take both names.
            compression = "bzip2"
        if compression is not None:
            require_known("compression", [compression], get_args(Compression))
        require_known("on_error choice", [on_error], get_args(OnError))
        return cls(
            min_split_size=exact or smallest or 1,
            max_split_size=exact or largest,
            recursive=bool(given.get("recursive")),
            compression=compression,
            max_record_size=parse_size(given["max_record_size"], "max_record_size"),
            on_error=on_error,
        )

    def split_size(self, block_size: int) -> int:
        """Apply Hadoop's rule, by which the minimum wins over the maximum."""
        return max(self.min_split_size, min(self.max_split_size or block_size, block_size))


def parse_size(size: Size, name: str) -> int:
    """Count the bytes in a size. "1kB" is 1000; "1KiB" and Hadoop's "1k" are 1024."""
    if match := _SIZE.fullmatch(str(size)):
        number, prefix, suffix = match.groups("")
        base = 1000 if suffix.lower() == "b" else 1024
        power = " kmgt".index(prefix.lower())
        if (count := int(Fraction(number) * base**power)) > 0:
            return count
    raise UsageError(f'{name}= takes a number of bytes from 1, or "128MiB", not {size!r}.')
