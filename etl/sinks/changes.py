"""The options and rules of a write that changes earlier rows, in a folder or in a database."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

from etl.errors import TooManyDeletesError, UsageError, plural, require_known
from etl.incremental import Deletes, Merge, Watermark
from etl.ops.merge import Newest, untraced

SchemaChange = Literal["error", "evolve"]

USUAL_MAX_DELETES = 0.5


def check_options(mode: str, deletes: str, max_deletes: object, schema_change: str) -> None:
    require_known("deletes", [deletes], get_args(Deletes))
    require_known("schema_change", [schema_change], get_args(SchemaChange))
    if deletes != "keep" and mode != "merge":
        raise UsageError(
            f'deletes="{deletes}" needs mode="merge" and key=, by which it finds the rows that are '
            "gone."
        )
    if (share := max_deletes) is not None:
        if deletes == "keep":
            raise UsageError('max_deletes= goes with deletes="remove" or deletes="flag".')
        if not (isinstance(share, int | float) and 0 <= share <= 1):
            raise UsageError(
                f"max_deletes= is a share of the output's rows, from 0 to 1, not {share!r}."
            )


def is_complete(watermarks: Sequence[Watermark]) -> bool:
    """Whether the job read every row of its sources."""
    return all(each.changes and each.changes.complete for each in watermarks)


def rule_of(
    url: str, merge: Merge, watermarks: Sequence[Watermark], has_rows: bool, traced: bool
) -> Newest:
    """Decide which rows a merge keeps. It is `traced` if its sources have noted any keys."""
    changes = [each.changes for each in watermarks if each.changes]
    cursors, complete = {each.cursor for each in changes}, is_complete(watermarks)
    lists = any(each.listed is not None for each in changes)
    sweeps = merge.deletes != "keep" and (complete or lists)
    renews_all = any(each.old_versions == "untraced" and each.updated for each in changes)
    if renews_all and not complete and has_rows:
        raise untraced(url, merge.key)
    return Newest(
        url,
        merge,
        cursor=cursors.pop() if len(cursors) == 1 else None,
        current=all(each.current for each in changes),
        traced_by=changes[0].lineage.known_key if traced else (),
        sweeps=sweeps,
        renews_all=renews_all and not sweeps,
    )


def as_rekeyed(watermark: Watermark) -> Watermark:
    """Note that a function changes keys, by which rows can therefore not be traced."""
    if (before := watermark.changes) is None:
        return watermark
    lineage = replace(before.lineage, rekeys=True)
    after = replace(before, lineage=lineage, old_versions="untraced", key_files=(), listed=None)
    return replace(watermark, changes=after)


def check_deletes(rule: Newest, most: float | None, gone: int, before: int, rejected: int) -> None:
    """Raise unless it is safe that so many rows are `gone`, of those that there were `before`."""
    deletes, url = rule.merge.deletes, rule.url
    share = USUAL_MAX_DELETES if most is None else most
    if deletes != "keep" and gone and rejected:
        raise TooManyDeletesError(
            f'Will not {deletes} {plural(gone, "row")} of {url}: on_error="skip" '
            f"rejected {plural(rejected, 'record')}, which may be among them. Nothing was changed. "
            "Mend the input, or leave out deletes= for this run."
        )
    if deletes != "keep" and gone > share * before:
        raise TooManyDeletesError(
            f"Will not {deletes} {gone:,} of the {before:,} rows in {url}, which is "
            f"over {share * 100:g}%. Nothing was changed. If they are really gone from the source, "
            "run the job once with max_deletes=1."
        )
