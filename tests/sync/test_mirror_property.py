"""Whatever happens to a table, and wherever a run is killed, the next run makes its mirror equal.

Each database has a seed of its own. For a longer search, set ETL_MIRROR_EXAMPLES to the number of
tables for each database, and pass `--timeout 0`. With `-s`, the test prints what it has met.
"""

import json
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import etl
from etl.errors import CannotResumeError
from tests.databases import backends
from tests.databases.informix.backends import INFORMIX
from tests.databases.jdbc import backends as jdbc
from tests.sync.changing_table import KINDS, OPTIONAL, ChangingTable, plain
from tests.sync.killing import Moment, kill, with_tiny_parts
from tests.sync.mirror_jobs import Mirror

NATIVE = [
    backends.SQLITE,
    backends.POSTGRES,
    backends.POSTGRES18,
    backends.MARIADB,
    backends.MYSQL8,
]
THROUGH_JDBC = [*jdbc.BACKENDS, INFORMIX]
EXAMPLES = int(os.environ.get("ETL_MIRROR_EXAMPLES", 0))
ROWS, NUMBERS = 16, 28


@dataclass(frozen=True)
class Run:
    resume: bool


@dataclass(frozen=True)
class Kill:
    resume: bool
    moment: Moment


def one_in(n):
    return st.sampled_from([False] * (n - 1) + [True])


choices = st.sampled_from(range(60))
moments = st.sampled_from(
    [Moment("start", step) for step in range(1, 48, 2)]
    + [Moment("set aside", step) for step in range(1, 16)]
    + [Moment("published", step) for step in (1, 2, 3, 4, 8, 30)] * 2
)
kills = st.builds(Kill, st.booleans(), moments)
runs = st.builds(Run, st.booleans())
# A run is no rule of its own, since Hypothesis leaves some rules out of each example.
sequels = st.sampled_from(
    [[runs]] * 4 + [[], [], [kills], [kills, runs]],
).flatmap(lambda each: st.tuples(*each))
row_changes = st.lists(
    st.tuples(
        st.sampled_from(["update", "update", "insert", "delete", "reinsert", "rekey", "respell"]),
        choices,
        choices,
        choices,
    ),
    min_size=1,
    max_size=4,
)


def read_output(path, key):
    """Read each part as a tool would that knows no manifest, and return the rows by their keys."""
    if not path.exists():
        return None
    rows, schemas = {}, set()
    for file in path.rglob("*"):
        names = file.relative_to(path).parts
        if file.is_dir() or any(name[0] in "._" for name in names):
            continue
        pairs = (name.split("=") for name in names[:-1])
        partition = {n: None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for n, v in pairs}
        table = pq.ParquetFile(file).read()
        schemas.add(tuple((field.name, field.type) for field in table.schema))
        for row in table.to_pylist():
            row = plain(row | partition)
            assert rows.setdefault(tuple(row[name] for name in key), row) is row, "a key is doubled"
    assert len(schemas) <= 1, "the parts differ in their columns"
    return rows


def merged(old, columns, table, names, flags):
    """Return what a merge is to make of an output's `old` rows and `columns`."""
    blank, rows = dict.fromkeys([*columns, *names]), {}
    for key, row in old.items():
        if flags and key not in table:
            rows[key] = blank | row | {"_deleted": True}
    for key, row in table.items():
        before = old.get(key, {})
        is_unchanged = all(before[name] == row[name] for name in before.keys() & row.keys())
        rows[key] = blank | (before if is_unchanged else {}) | row
        rows[key] |= {"_deleted": False} if flags else {}
    return rows


def live(rows):
    return {key: row for key, row in rows.items() if not row.get("_deleted")}


class Nights(RuleBasedStateMachine):
    """`output` and `columns` are what the mirror held when it was last checked."""

    def __init__(self, db, folder, met, most_kills):
        super().__init__()
        self.db, self.folder, self.met, self.most_kills = db, folder, met, most_kills
        self.output, self.columns = None, set()
        self.deleted, self.revision = {}, 1
        self.seen_by_killed_runs, self.key_was_dropped = [], False

    @initialize(
        key=st.sampled_from([("id",), ("code",), ("id", "code")]),
        options=st.fixed_dictionaries(
            {
                "by_sync": st.sampled_from([True, True, False]),
                "cursor": st.sampled_from([None, "revision"]),
                "deletes": st.sampled_from(["remove", "remove", "flag"]),
                "partition_by": st.sampled_from([None, None, "region"]),
                "rows_per_split": st.sampled_from([4, 4, 4, None]),
            }
        ),
        filters=one_in(3),
        then=sequels,
    )
    def create(self, key, options, filters, then):
        self.table = table = ChangingTable(self.db, key, note)
        table.insert({number: self._new_row(number, number, number) for number in range(ROWS)})
        scheme = {"jdbc-postgres": "postgresql", "jdbc-mariadb": "mariadb"}.get(
            self.db.backend.name
        )
        self.mirror = Mirror(
            {"source": jdbc.jdbc_url(self.db.url, scheme) if scheme else self.db.url}
            | self.db.options,
            table.name,
            Path(tempfile.mkdtemp(dir=self.folder)),
            key,
            # Only a sync that removes rows can do without a key, by copying the table.
            names_key=options["deletes"] == "flag" or not options["by_sync"],
            where=self._where(0) if filters else None,
            **options,
        )
        self._go_on(then)

    @rule(changes=row_changes, then=sequels)
    def change_rows(self, changes, then):
        for verb, *arguments in changes:
            getattr(self, f"_{verb}" if self.table.keys else "_insert")(*arguments)
        self._go_on(then)

    @rule(
        changes=st.lists(st.tuples(choices, choices, choices), min_size=1, max_size=3), then=sequels
    )
    def update_rows(self, changes, then):
        self.change_rows([("update", *each) for each in changes], then)

    @rule(name=st.sampled_from(list(OPTIONAL)), default=choices, then=sequels)
    def add_column(self, name, default, then):
        dropped = sorted(self.columns.intersection(OPTIONAL).difference(self.table.types))
        name = pick(dropped, default) if dropped and default % 3 == 0 else name
        if name not in self.table.types:
            self.met["columns added again" if name in dropped else "columns added"] += 1
            self.table.add_column(name, default // 3 * (default % 2))
        self._go_on(then)

    @rule(column=choices, renames=one_in(3), then=sequels)
    def drop_or_rename_column(self, column, renames, then):
        if name := pick(OPTIONAL.keys() & self.table.types, column):
            twin = next(n for n, kind in OPTIONAL.items() if kind is KINDS[name] and n != name)
            if renames and twin not in self.table.types:
                self.met["columns renamed"] += 1
                self.table.rename_column(name, twin)
            else:
                self.met["columns dropped"] += 1
                self.table.drop_column(name)
        self._go_on(then)

    @rule(column=choices, then=sequels)
    def widen_column(self, column, then):
        narrow = [name for name, type_ in self.table.types.items() if KINDS[name].wider(type_)]
        if narrow:
            self.met["columns widened"] += 1
            self.table.widen(pick(narrow, column))
        self._go_on(then)

    @rule(event=st.sampled_from(["key", "truncate", "where"]), choice=choices, then=sequels)
    def change_much(self, event, choice, then):
        if event == "key":
            self.table.toggle_primary_key()
            self.key_was_dropped = not self.mirror.names_key
        elif event == "where":
            where = None if choice % 3 == 2 else self._where(choice % 3)
            self.mirror = replace(self.mirror, where=where)
        else:
            rows = self.table.rows()
            self.deleted |= {number: rows[key] for number, key in self.table.keys.items()}
            self.table.truncate()
            self.table.insert({n: self._new_row(n, choice + n, n) for n in range(choice % 3 * 7)})
        self.met[f"changes of kind {event}"] += 1
        self._go_on(then)

    @rule(size=st.sampled_from(["6KiB", "128MiB"]), moment=st.none() | moments, then=sequels)
    def compact(self, size, moment, then):
        path = self.mirror.path
        if path.exists():
            job = partial(etl.compact, path, part_size=size)
            if moment and self._may_kill:
                self._kill(job, moment)
            else:
                self.met["compactions that joined parts"] += bool(job().rows)
            assert self._look() == self.output
        self._go_on(then)

    def _new_row(self, number, choice, revision):
        table = self.table
        names = [name for name in table.types if name not in table.key]
        row = {name: table.value(name, choice + place) for place, name in enumerate(names)}
        row |= dict(zip(table.key, table.key_for(number), strict=True))
        return row | self._revised(revision)

    def _revised(self, choice):
        """The cursor often moves on, as it should, and often does not."""
        self.revision += 1
        return {"revision": self.revision} if choice % 2 else {}

    def _free_number(self, choice):
        return pick(set(range(NUMBERS)).difference(self.table.keys), choice)

    def _insert(self, number, choice, revision):
        if (number := self._free_number(number)) is not None:
            self.table.insert({number: self._new_row(number, choice, revision)})

    def _update(self, number, column, choice):
        table = self.table
        name = pick(set(table.types).difference(table.key), column)
        values = self._revised(column // 30) | {name: table.value(name, choice)}
        table.update(pick(table.keys, number), values)

    def _delete(self, number, *_):
        number = pick(self.table.keys, number)
        self.deleted[number] = self.table.rows()[self.table.keys[number]]
        self.table.delete(number)

    def _reinsert(self, number, *_):
        if (number := pick(self.deleted.keys() - self.table.keys.keys(), number)) is not None:
            row, table = self.deleted[number], self.table
            # A column may have come back in a narrower type.
            kept = {n for n in OPTIONAL.keys() & table.types if row.get(n) in table.values(n)}
            table.insert({number: {n: v for n, v in row.items() if n in kept or n not in OPTIONAL}})

    def _rekey(self, number, new_number, _):
        if (new_number := self._free_number(new_number)) is not None:
            self.table.rekey(pick(self.table.keys, number), new_number, upper=False)

    def _respell(self, number, choice, _):
        number = pick(self.table.keys, number)
        self.table.rekey(number, number, upper=bool(choice % 3))

    def _where(self, least):
        return f"{self.db.quote('qty')} > {least}"

    def _go_on(self, sequel):
        for each in sequel:
            if isinstance(each, Run):
                self._run(each.resume)
            elif self._may_kill:
                self._run_and_kill(each)

    @property
    def _may_kill(self):
        return self.met["children"] < self.most_kills

    def _run(self, resume):
        table = self.table.rows(self.mirror.where)
        run = partial(self.mirror.run, resume=resume)
        resumes = resume and self.seen_by_killed_runs
        parts = set(self.mirror.path.rglob("*.parquet"))
        if self.key_was_dropped or resumes:
            run = partial(run, max_deletes=1)
        elif self._loses_over_half(table):
            with pytest.raises(etl.EtlError, match="max_deletes"):
                with_tiny_parts(run)
            assert self._look() == self.output
            self.met["runs that the guard stopped"] += 1
            run = partial(run, max_deletes=1)
        try:
            result = with_tiny_parts(run)
            self.met["runs that kept staged work"] += bool(result.counters["RESUMED_TASKS"])
        except CannotResumeError:
            if self.mirror.by_sync:  # Only a sync starts afresh by itself.
                raise
            result = with_tiny_parts(partial(run, resume=False))
        # A resumed job keeps what was staged, and only a sync then catches up.
        is_stale = result.counters["RESUMED_TASKS"] and self._differs_from_killed_runs(table)
        if is_stale and not self.mirror.by_sync:
            with_tiny_parts(run)

        assert self.mirror.path.exists()
        self._accept(self._look(), table)
        assert [each.name for each in self.mirror.path.parent.iterdir()] == [self.table.name]
        self.seen_by_killed_runs = []
        self.key_was_dropped &= not self.table.has_primary_key
        now = set(self.mirror.path.rglob("*.parquet"))
        self.met["runs"] += 1
        self.met["runs that rewrote only some parts"] += bool(parts & now and parts - now)

    def _differs_from_killed_runs(self, table):
        return any(each != table for each in self.seen_by_killed_runs)

    def _loses_over_half(self, table):
        before = live(self.output or {})
        return len(before.keys() - table.keys()) > len(before) / 2

    def _run_and_kill(self, how):
        table = self.table.rows(self.mirror.where)
        # Only a run that ends has to catch up with a table that has changed since it was staged.
        resume = how.resume and not self._differs_from_killed_runs(table)
        job = partial(self.mirror.run, resume=resume and self.mirror.by_sync, max_deletes=1)
        was_killed = self._kill(job, how.moment)
        if (found := self._look()) != self.output or not was_killed:
            self.met["kills after the commit"] += was_killed
            self._accept(found, table)
        elif self.mirror.path.exists():
            self.columns = self._stored_columns()
        self.seen_by_killed_runs.append(table)

    def _kill(self, job, moment):
        existed = self.mirror.path.exists()
        was_killed = kill(job, self.mirror.path, moment)
        self.met["children"] += 1
        self.met["kills"] += was_killed
        self.met["kills that left the output aside"] += existed and not self.mirror.path.exists()
        return was_killed

    def _look(self):
        """Return the output's rows. If it is set aside, the old ones must be said to be safe."""
        path = self.mirror.path
        if path.exists():
            etl.verify(path)
        elif self.output is not None:
            with pytest.raises(etl.EtlError, match="complete earlier output is in"):
                etl.verify(path)
            return self.output
        return read_output(path, self.table.key)

    def _stored_columns(self):
        """Ask the manifest, since a partitioned output without rows has no part."""
        return set(json.loads((self.mirror.path / "_manifest.json").read_text())["columns"])

    def _accept(self, found, table):
        """Check a new output against the table, and against the output before it."""
        names, old = list(self.table.types), self.output or {}
        assert {key: {n: row[n] for n in names} for key, row in live(found).items()} == table

        is_copy = self.key_was_dropped and (found == table or not self.table.has_primary_key)
        flags = self.mirror.deletes == "flag"
        expected = table if is_copy else merged(old, self.columns, table, names, flags)
        assert found.keys() >= expected.keys()
        # A resumed run may first publish what a killed one read. And a row that comes back just as
        # it was flagged may count as new.
        unsure = {key for key, row in old.items() if row.get("_deleted") and key in table}
        for earlier in self.seen_by_killed_runs:
            unsure |= {key for key in {*earlier, *table} if earlier.get(key) != table.get(key)}
        for key, row in found.items():
            if key not in unsure:
                assert row == expected.get(key)
            elif key in table:
                assert all(row[name] in (value, None) for name, value in expected[key].items())
        self.met["old values kept in dropped columns"] += sum(
            row[name] is not None
            for row in live(found).values()
            for name in row.keys() - {*names, "_deleted"}
        )
        self.output, self.columns = found, self._stored_columns()


def pick(things, choice):
    return sorted(things)[choice % len(things)] if things else None


@pytest.mark.parametrize("backend", NATIVE + THROUGH_JDBC, ids=lambda backend: backend.name)
def test_after_each_run_the_mirror_equals_the_table(backend, request, tmp_path):
    met, is_native = Counter(), backend in NATIVE
    # A child needs seconds to start its JVM.
    most_kills = float("inf") if is_native else EXAMPLES or 1
    search = settings(
        max_examples=EXAMPLES or (4 if is_native else 3),
        stateful_step_count=25 if EXAMPLES else 12,
        phases=[Phase.generate],  # Shrinking would take many minutes.
        report_multiple_bugs=False,
    )
    with backends.open_database(backend, request) as db:
        machine = seed(backend.name)(lambda: Nights(db, tmp_path, met, most_kills))
        run_state_machine_as_test(machine, settings=search)
    print(backend.name, dict(sorted(met.items())))
    assert met["runs"] > 0


@pytest.mark.parametrize(("after", "value"), [("start", 0), ("set aside", None), ("published", 1)])
def test_a_kill_strikes_in_its_phase_of_a_merge_that_keeps_other_parts(shop, after, value):
    shop.table("t", "id INTEGER PRIMARY KEY, qty INTEGER", [(n, 0) for n in range(ROWS)])
    job, path = partial(etl.sync, shop.write("rows_per_split = 4")), Path(shop.path("t"))
    with_tiny_parts(job)
    parts = set(path.glob("*.parquet"))
    shop.run("UPDATE t SET qty = 1 WHERE id = 5")
    assert kill(job, path, Moment(after, 1))
    rows = read_output(path, ["id"])
    assert (rows and rows[5,]["qty"]) == value
    with_tiny_parts(job)
    assert (len(parts), len(parts.intersection(path.glob("*.parquet")))) == (4, 3)
