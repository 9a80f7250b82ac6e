"""The transaction that publishes a table, or several that foreign keys join.

Rows go from the children first, and come to the parents first. A row that is to go while another
still refers to it waits until the end, when that other row has been changed.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext

from etl.databases.writer import Writer
from etl.errors import EtlError, TransientError
from etl.sinks.sql.links import parents_first
from etl.sinks.sql.publish import Publication

Counts = dict[Publication, Counter[str]]


def publish(writer: Writer, publications: Sequence[Publication]) -> None:
    """Publish all of the tables or none, and give each its `counts`."""
    by_links = {each.links: each for each in publications}
    ordered = [by_links[each] for each in parents_first(list(by_links))]
    counts: Counts = {}
    try:
        with writer.database.errors(), writer.transaction():
            # All jobs take their turns in one order, so that no two wait for each other.
            for each in sorted(ordered, key=lambda each: str(each.links.place)):
                writer.take_turn(each.found.schema, each.found.name)
            states = [each.look_again(writer) for each in ordered]
            counts = _change_rows(writer, ordered)
            for each, before in zip(ordered, states, strict=True):
                each.conclude(writer, before)
    except EtlError as error:
        if may_be_done := bool(counts) and isinstance(error, TransientError):
            writer.database.transport.close(writer.connection)
        if not (may_be_done and ordered[0].was_published(error)):
            for each in ordered:
                each.undo(writer)
            raise
    for each in ordered:
        each.counts = counts[each]


def _change_rows(writer: Writer, ordered: Sequence[Publication]) -> Counts:
    links = [each.links for each in ordered]
    if not ordered[0].found.table:
        (new,) = ordered
        return {new: new.make_table(writer)}
    # Where ALTER TABLE commits, it has to come before the first row changes.
    changes = {each: each.make_room(writer, each.links.to(links)) for each in ordered}
    is_circular = any(each.to(links[: n + 1]) for n, each in enumerate(links))
    with writer.deferring_keys([each.place for each in links]) if is_circular else nullcontext():
        counts = {each: each.take_out(changes[each]) for each in reversed(ordered)}
        for each in ordered:
            counts[each].update(each.put_in(changes[each]))
        for n, each in reversed(list(enumerate(ordered))):
            changes[each].delete_postponed(settled=each.links.to(links[n + 1 :]))
    return counts
