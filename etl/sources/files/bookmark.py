"""What an output remembers of its input files: where their ledger is, and how they were read.

An output has one ledger for all its file readers, so no spelling, glob or order of readers can
bring a file twice. A job of several leaves a bookmark for each, and the next reads them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from etl.errors import EtlError
from etl.formats.reader import Earlier
from etl.incremental import Bookmark, Destination
from etl.sources.files.ledger import AFRESH
from etl.values.schema import decode_schema, encode_schema

VERSION = 1
_KIND = "files"
_MOST_LAYOUTS = 16


@dataclass(frozen=True)
class Layout:
    """The columns and types that a reader of a `format` found, in load number `run`.

    `inputs` is a digest of its paths, and `folders` one of the folders that those lie in.
    """

    format: str
    inputs: str
    folders: str
    run: int
    earlier: Earlier
    partitions: pa.Schema

    def encode(self) -> dict[str, Any]:
        earlier = [encode_schema(self.earlier.schema), self.earlier.memo]
        return {**vars(self), "earlier": earlier, "partitions": encode_schema(self.partitions)}

    @classmethod
    def decode(cls, saved: dict[str, Any]) -> "Layout":
        schema, memo = saved["earlier"]
        earlier = Earlier(decode_schema(schema), memo)
        return cls(
            **{**saved, "earlier": earlier, "partitions": decode_schema(saved["partitions"])}
        )


@dataclass(frozen=True)
class State:
    """The file readers' `bookmarks` in an output, after so many `runs` that changed them."""

    bookmarks: tuple[Bookmark, ...]
    runs: int
    layouts: tuple[Layout, ...]

    @classmethod
    def load(cls, destination: Destination) -> "State":
        own = tuple(filter(is_of_files, destination.bookmarks))
        try:
            if (version := max((each.state["version"] for each in own), default=0)) > VERSION:
                raise EtlError(
                    f"{destination.url} has a version {version} record of the files that it "
                    f"loaded, and this release reads up to version {VERSION}. Upgrade dask-etl."
                )
            layouts = [Layout.decode(saved) for each in own for saved in each.state["layouts"]]
            return cls(own, max((each.state["runs"] for each in own), default=0), _latest(layouts))
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise EtlError(
                f"The record of the files that {destination.url} has loaded is damaged "
                f"({error!r}). Restore the manifest, or {AFRESH}."
            ) from None

    def layout_for(self, format: str, inputs: str, folders: str) -> Layout | None:
        """Choose by the paths, or else by their folders, as paths may hold today's date."""
        return max(
            (each for each in self.layouts if each.format == format),
            key=lambda each: (each.inputs == inputs, each.folders == folders, each.run),
            default=None,
        )

    def next_bookmark(self, layout: Layout | None, segments: tuple[str, ...]) -> Bookmark:
        layouts = [each.encode() for each in _latest([*self.layouts, *filter(None, [layout])])]
        state = {"kind": _KIND, "version": VERSION, "runs": self.runs + 1, "layouts": layouts}
        return Bookmark(state, segments)


def is_of_files(bookmark: Bookmark) -> bool:
    return bookmark.state.get("kind") == _KIND


def _latest(layouts: Sequence[Layout]) -> tuple[Layout, ...]:
    by_inputs = {each.inputs: each for each in sorted(layouts, key=lambda each: each.run)}
    return tuple(sorted(by_inputs.values(), key=lambda each: each.run)[-_MOST_LAYOUTS:])
