"""The lists of a table's replaced files, and the files in its `_etl` that are not on them."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from etl.hive.places import OWN, Place

RETIRED = f"{OWN}/retired"


class RetiredList(NamedTuple):
    """It `names` files, and folders that end in "/", by their paths in the home."""

    path: str
    since: float
    names: list[str]


def retired_lists(home: Place) -> Iterator[RetiredList]:
    for each in (home / RETIRED).children():
        if not (stamp := each.name.partition("-")[0]).isdecimal():
            continue  # Such as the checksum file that Hadoop adds to a copy.
        paths = json.loads(Place(home.store, each.path).read() or "[]")
        inside = [path for path in paths if ".." not in path.split("/")]
        yield RetiredList(each.path, int(stamp) / 1e9, inside)


def retired_files(home: Place) -> set[str]:
    return {name for each in retired_lists(home) for name in each.names}


def has_switched_rows(home: Place) -> bool:
    """Whether some table has rows in the home's `_etl`. Its name may have changed since."""
    runs = (each.name for each in (home / OWN).children() if each.is_dir)
    retired = retired_files(home)
    folders = (f"{OWN}/{run}/data" for run in runs)
    return any(
        f"{folder}/{name}" not in retired
        for folder in folders
        for name in (home / folder).data_files_by_name()
    )
