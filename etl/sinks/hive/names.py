"""The names of the files that `write_hive` puts in a table's folders."""

import posixpath
import re

BARRIER = "being-replaced.gz"
"""It lists the files that are to go. By its name, a reader of text fails on it too."""

_OWN_FILE = re.compile(r"etl-\d+-[0-9a-f]{16}-\d+.*")


def is_own_file(path: str) -> bool:
    return bool(_OWN_FILE.fullmatch(posixpath.basename(path)))
