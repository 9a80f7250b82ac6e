"""What a check can promise of an incremental load, of which it sees only the new rows."""

from etl.engine.plan.checked import Checked
from etl.engine.plan.grouped import Grouped
from etl.engine.plan.lineage import lineages
from etl.engine.plan.query import Query
from etl.errors import UsageError
from etl.incremental import Destination, Incremental


def require_unique_across_runs(query: Query, destination: Destination) -> None:
    """Refuse to vouch for a key that a run's new rows may share with those of earlier runs."""
    merged = destination.merge.key if destination.merge else None
    for node in _incremental_checks(query) if destination.mode in ("append", "merge") else ():
        key = node.rules.unique
        if key and not (merged and set(merged) <= set(key)) and _may_repeat(node.inputs[0], key):
            raise UsageError(
                f"Cannot check unique={list(key)} in this {destination.mode}: it would see only "
                "each run's new rows, and miss a key that an earlier run wrote. Write with "
                f'mode="merge" and key={list(key)}. Or leave out unique=, and check it on a read '
                "of the whole output."
            )


def _may_repeat(query: Query, key: tuple[str, ...]) -> bool:
    """Whether two runs of an incremental query may give the same key."""
    sources = [each for each in query.sources if isinstance(each, Incremental)]
    nodes = [each.node for each in query.walk()]
    if len(sources) != 1 or any(isinstance(n, Grouped) and n.is_incremental for n in nodes):
        return True
    (lineage,) = lineages(query, key, merged=True, rekeys=False, shared=False)
    return lineage.opaque or not sources[0].never_repeats(lineage.source_key)


def judge_no_rows(query: Query) -> None:
    """Apply `min_rows` to a load that does not run, since its files have never had a row."""
    for node in _incremental_checks(query):
        node.rules.judge_counts(0, 0, node.inputs[0].sources)


def _incremental_checks(query: Query) -> list[Checked]:
    nodes = (each.node for each in query.walk())
    return [node for node in nodes if isinstance(node, Checked) and node.is_incremental]
