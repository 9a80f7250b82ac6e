"""Describe a job and its finished tasks as JSON values, and go on from such a description."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from etl.engine.job import Job
from etl.engine.plan import identity
from etl.engine.plan.query import Query
from etl.engine.plan.scan import Scan
from etl.engine.run.partition import Receipt
from etl.engine.run.runner import OnReceipt
from etl.errors import WrongGuessError, cannot_resume
from etl.ops.steps.chain import function_steps
from etl.ops.steps.inference import Inference
from etl.source import digest, to_record, without_hosts
from etl.values.schema import decode_schema, encode_schema
from etl.write_job import SecondRun

_ANY_TIME = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
_ASPECTS = {
    "sources": "the inputs or their options have",
    "fields": "the source's fields have",
    "schema": "the schema has",
    "steps": "the steps, or values that their functions use, have",
}


class JobCheckpoints:
    """The `Checkpoints` of a query. `done` holds the receipts of an earlier run, by task."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._job: Job | None = None
        self.on_receipt: OnReceipt | None = None
        self.done: dict[int, Receipt] = {}

    def start(self, job: Job) -> None:
        """Follow a run of the query, whose sources are now open."""
        self._job, self.on_receipt, self.done = job, None, {}

    @property
    def job(self) -> Job:
        assert self._job, "a job is planned only from `begin` on"
        return self._job

    @property
    def resumable(self) -> bool:
        return self._query.map_only and not self._query.reads_clock

    @property
    def second_run(self) -> SecondRun:
        leaves = self._query.leaves
        if not all(leaf.scans for leaf in leaves):  # Nothing says what a Dask DataFrame will give.
            return "newer rows"
        if all(leaf.is_incremental for leaf in self._query.driving_leaves):
            return "only new rows"
        may_differ = self._query.reads_clock or any(
            each.consistency for each in self._query.sources
        )
        return "newer rows" if may_differ else "the same rows"

    @cached_property
    def digest(self) -> str:
        """It leaves out the time, so that a later run knows the job that has committed."""
        nodes = [each.node.fingerprint() for each in self._query.at(_ANY_TIME).walk()]
        return digest([identity.of_sources(self._query), nodes, self._steps])

    @cached_property
    def _steps(self) -> str:
        """It is taken once, as running a function may change the values that it uses."""
        return identity.of_steps(self._query.at(_ANY_TIME))

    def fixed_plans(self) -> list[Any]:
        query = self._job.query if self._job else self._query.pushed_down()
        fixed = (
            scan.splits if self._job else scan.source.plan()
            for scan in query.node.scans
            if not scan.source.consistency
        )
        return [[without_hosts(to_record(split)) for split in splits] for splits in fixed]

    def header(self) -> dict[str, Any]:
        query = self.job.query
        return {
            "fingerprint": self._fingerprint() if self.resumable else {},
            "plans": [to_record(list(scan.splits)) for scan in query.node.scans],
            "guessing": bool(query.guess),
            "tasks": [list(map(len, scan.source.pack(scan.splits))) for scan in query.node.scans],
        }

    def _fingerprint(self) -> dict[str, str]:
        """Digest all that must be the same for one run to finish another."""
        return identity.of_sources(self.job.query) | {"steps": self._steps}

    def on_task(self, save: Callable[[dict[str, Any]], None]) -> None:
        job = self.job  # A task of a first try may end late, when the second has begun.
        if self.resumable:
            self.on_receipt = lambda index, receipt: save(_describe(job, index, receipt))

    def restore(self, header: Mapping[str, Any], tasks: Sequence[Mapping[str, Any]]) -> None:
        job, now = self.job, self._fingerprint()
        if job.query.guess and not header["guessing"]:
            raise WrongGuessError("The earlier run had looked at the whole input.")
        for aspect, what in _ASPECTS.items():
            if now[aspect] != header["fingerprint"].get(aspect, now[aspect]):
                raise cannot_resume(what)
        finished, first = {task["index"]: task for task in tasks}, 0
        saved = zip(header["plans"], header["tasks"], strict=True)

        def resumed(scan: Scan) -> Scan:
            nonlocal first
            plan, sizes = next(saved)
            done: list[bool] = []
            for index, size in enumerate(sizes, first):
                task, splits = finished.get(index), plan[len(done) : len(done) + size]
                if task and scan.source.is_outdated(splits, task["findings"]):
                    del finished[index]
                done += [index in finished] * size
            first += len(sizes) or 1
            return Scan(*scan.source.resume(plan, done))

        job.query = job.query.with_scans(resumed)
        self.done = {index: _receipt(job, task) for index, task in finished.items()}
        job.runner.log.resumed(len(self.done))


def _describe(job: Job, index: int, receipt: Receipt) -> dict[str, Any]:
    tokens = _tokens(job, index)
    seen, guessed = (
        {i: encode_schema(schemas[token]) for i, token in enumerate(tokens) if token in schemas}
        for schemas in (receipt.inference.seen, receipt.inference.guessed)
    )
    return {
        "index": index,
        "receipt": receipt.value,
        "rows": receipt.rows,
        "schema": encode_schema(receipt.schema),
        "counters": receipt.counters,
        "findings": receipt.findings,
        "tallies": receipt.tallies,
        "seen": seen,
        "guessed": guessed,
        "rejects": receipt.rejects,
    }


def _receipt(job: Job, task: Mapping[str, Any]) -> Receipt:
    tokens = _tokens(job, task["index"])
    seen, guessed = (
        {tokens[int(i)]: decode_schema(text) for i, text in task[kind].items()}
        for kind in ("seen", "guessed")
    )
    return Receipt(
        value=task["receipt"],
        rows=task["rows"],
        schema=decode_schema(task["schema"]),
        counters=Counter(task["counters"]),
        findings=task["findings"],
        tallies=task.get("tallies", {}),
        inference=Inference(seen, guessed),
        rejects=task["rejects"],
    )


def _tokens(job: Job, index: int) -> list[str]:
    """List a task's function steps. Tokens differ between runs, so positions are saved."""
    return [step.token for step in function_steps(job.partitions()[index].steps)]
