"""From the tasks' pieces to all that a commit needs, with the slow work done."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from etl.hive.types import Columns
from etl.sinks.files.parts import Piece
from etl.sinks.files.staged import Staged
from etl.sinks.hive import guards
from etl.sinks.hive.copies import copy_kept, with_twins
from etl.sinks.hive.plan import File
from etl.sinks.hive.setup import Setup
from etl.sinks.hive.workspace import Workspace


@dataclass(frozen=True)
class Ready:
    """A job that lacks only its commit.

    Attributes
    ----------
    columns, keys
        What the table is to have.
    files
        The staged files, each with its folder: first copies of those that stay, then the new ones.
    switched
        The folders that get a new location, if they exist.
    """

    setup: Setup
    staged: Staged
    columns: Columns
    keys: Columns
    files: Sequence[tuple[str, File]]
    switched: frozenset[str]

    @classmethod
    def of(
        cls, setup: Setup, staged: Staged, own: Sequence[Piece], rows: pa.Schema, staging: Workspace
    ) -> "Ready":
        """`own` are the pieces of the job's own tasks, whose rows had the schema `rows`."""
        target, base = setup.target, setup.base
        pieces = [piece for piece in staged.pieces if piece.rows]
        written = pieces if any(piece.buckets for piece in own) else own
        staged = replace(
            staged,
            removed=staged.removed | setup.paths_in(setup.emptied),
            partitions=setup.emptied | {piece.folder for piece in written if piece.rows},
        )
        filled = frozenset(piece.folder for piece in pieces)
        losing = frozenset(map(posixpath.dirname, staged.removed))
        # A merge may just add one file. Not to a partition, though: Spark keeps the listing of
        # each, and would mix a stale one with those that a later merge switches.
        is_one_step = target.key and len(pieces) < 2 and not target.partition_by
        is_in_place = not losing and (target.mode == "append" or is_one_step)
        switched = frozenset() if is_in_place else losing | filled
        files = []
        if base and not target.replaces_all:
            kept = setup.paths_in(switched) - staged.removed
            guards.check_folders(base, filled - switched, setup.layout, in_place=True)
            guards.check_folders(base, set(map(posixpath.dirname, kept)), setup.layout)
            if not target.trial:
                files = copy_kept(staged.job, base, kept, staging)
        for piece in pieces:
            path = f"{staging.folder}/{piece.name}"
            files.append((piece.folder, File(path, target.format.suffix, piece.rows, piece.bytes)))
        if target.keep_location and (target.replaces_all or switched) and not target.trial:
            files = with_twins(staged.job, files, staging)
        return cls(setup, staged, *setup.columns(rows, staged.schema), files, switched)
