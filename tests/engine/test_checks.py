"""A check stops bad rows before the commit, wherever it stands, in the job's one pass."""

import logging
import pickle
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

import dask
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import etl
from etl.engine.plan import checked
from etl.engine.shuffle import graph, spool
from etl.ops import unique
from etl.ops.run import Run
from tests.engine.test_guesses import Codes
from tests.support import Numbers, Tables, from_table, listing, numbers_in

N = pc.field("n")

# Thirty numbers, of which 27 has no `some` and shares its `key` with 2.
COLUMNS = {
    "some": pc.if_else(N == 27, pa.scalar(None, pa.int64()), N),
    "key": pc.if_else(N == 27, 2, N),
}
BREACHES = [{"not_null": "some"}, {"unique": "key"}, {"holds": "n <> 27"}, {"min_rows": 31}]
KEPT = {"not_null": ["n", "key"], "unique": "some", "holds": pc.field("some") != 27, "min_rows": 30}
PLACES = {
    "last": lambda rows: rows,
    "before a filter": lambda rows: rows.filter(N < 5).select("n"),
    "before a groupby": lambda rows: rows.groupby().agg(n=("n", "sum")),
    "before a function": lambda rows: rows.map_batches(lambda table: table.select(["n"])),
    "before a limit": lambda rows: rows.limit(2),
    "before a sort": lambda rows: rows.sort("n", descending=True).limit(2),
    "on a join's left": lambda rows: rows.join(etl.read(Numbers(1)), on="n").filter("n < 5"),
    "on a join's right": lambda rows: etl.read(Numbers(0)).join(rows, on="n", how="semi"),
    "in a full join": lambda rows: rows.join(etl.read(Numbers(1)), on="n", how="full").sort("n"),
    "before a check": lambda rows: rows.check(unique="n", min_rows=30),
    "in a concat": lambda rows: etl.concat([rows.select("n"), etl.read(Numbers())]),
}


def rows_of(source):
    return etl.read(source).with_columns(COLUMNS)


def rule_of(rules):
    return next(iter(rules))


@pytest.fixture
def source(tmp_path):
    return Numbers(control=tmp_path)


@pytest.mark.parametrize("place", PLACES)
def test_a_check_sees_every_row_wherever_it_stands_and_changes_none(place, source, tmp_path):
    then = PLACES[place]
    for rules in BREACHES:
        with pytest.raises(etl.CheckError, match=f"The check {rule_of(rules)}="):
            then(rows_of(Numbers()).check(**rules)).write_parquet(tmp_path / "out")
        assert listing(tmp_path) == []
    assert then(rows_of(source).check(**KEPT)).to_arrow() == then(rows_of(Numbers())).to_arrow()
    assert sorted(source.take_reads()) == [0, 1, 2]


@pytest.mark.parametrize("peer_to_peer", [False, True])
def test_on_a_cluster(client, source, tmp_path, monkeypatch, peer_to_peer):
    if peer_to_peer:
        monkeypatch.setattr(graph, "DIRECT_BYTES", 0)
        monkeypatch.setattr(checked, "_REDUCER_BYTES", 100)
    for rules in BREACHES:
        with pytest.raises(etl.CheckError, match=rule_of(rules)) as caught:
            rows_of(Numbers()).check(**rules).write_parquet(tmp_path / "out")
        assert caught.value.rule.startswith(rule_of(rules))
    total = rows_of(source).check(**KEPT).check(unique="n").groupby().agg(n=("n", "sum"))
    assert total.check(min_rows=1).write_text(tmp_path / "out").rows == 1
    assert (numbers_in(tmp_path / "out"), sorted(source.take_reads())) == ([435], [0, 1, 2])


@pytest.mark.parametrize("rules", BREACHES, ids=rule_of)
def test_a_breach_leaves_the_output_as_it_was(rules, any_dir):
    out = f"{any_dir}/out"
    etl.read(Numbers(1)).write_text(out)
    with pytest.raises(etl.CheckError):
        rows_of(Numbers()).check(**rules).select("n").write_text(out, mode="overwrite")
    assert (numbers_in(out), listing(any_dir)) == (list(range(10)), ["out"])


def test_the_error_names_the_rule_the_rows_and_the_split_and_the_log_has_no_value(caplog, tmp_path):
    table = pa.table({"id": range(9), "name": ["secret"] * 9, "day": [1] + [None] * 8})
    with caplog.at_level(logging.INFO, "etl"), pytest.raises(etl.CheckError) as caught:
        from_table(table).check(not_null=["id", "day"]).write_text(tmp_path / "out")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).splitlines()[:2] == [
        'The check not_null="day" failed. It is NULL in rows such as:',
        "  id=1, name=secret, day=NULL",
    ]
    assert (error.rows, error.__notes__) == (table.slice(1, 5), ["While reading 0."])
    assert "not_null" in caplog.text
    assert "secret" not in caplog.text


def test_a_later_step_never_meets_a_row_that_breaches():
    rows = etl.read(Numbers()).check(holds=N != 0).flat_map(lambda row: {"x": 1 / row["n"]})
    with pytest.raises(etl.CheckError):
        rows.count()


def test_a_condition_stops_early_and_reads_the_jobs_clock():
    guarded = "n > 0 or 9223372036854775807 + n > 0"
    rows = etl.read(Numbers()).with_columns(seen="now()")
    assert rows.check(holds=[guarded, "seen = now()"]).count() == 30


def test_a_null_inside_a_dictionary_a_run_or_a_union_is_a_null():
    coded = pa.DictionaryArray.from_arrays([0, 1, 1], ["a", None])
    for column in (coded, pc.run_end_encode(pa.array(["a", None, None]))):
        rows = from_table(pa.table({"x": column}))
        assert rows.check(unique="x").count() == 3
        with pytest.raises(etl.CheckError, match="x=NULL"):
            rows.check(not_null="x").count()
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([None], pa.int8())])
    with pytest.raises(etl.CheckError, match="x=NULL"):
        from_table(pa.table({"x": union})).check(not_null="x").count()


@dataclass(frozen=True)
class Offered(Tables):
    offers: list = field(default_factory=list)

    def push_down(self, columns, predicate):
        self.offers.append((columns, str(predicate)))
        return self


def test_its_columns_are_read_and_no_later_condition_passes_it():
    source = Offered([[pa.table({name: [1] for name in "abcdef"})]])
    a, d, e = map(pc.field, "ade")
    rows = etl.read(source).filter(a > 0).check(not_null="b", unique="c", holds=d > 0)
    assert rows.filter(e > 0).count() == 1
    assert source.offers == [(list("abcde"), "(a > 0)")]


def test_a_task_that_ran_twice_counts_once(source):
    (source.control / "flaky-1").touch()
    with pytest.raises(etl.CheckError, match="It saw 30 rows"):
        etl.read(source).check(unique="n").check(min_rows=31).count()
    assert sorted(source.take_reads()) == [0, 1, 1, 2]


def test_a_task_that_ran_again_for_a_wider_type_counts_once():
    def widening(table):
        return {"n": table["n"].cast("float64" if table["n"][0].as_py() >= 20 else "int64")}

    with pytest.raises(etl.CheckError, match="It saw 30 rows"):
        etl.read(Numbers()).map_batches(widening).check(unique="n").check(min_rows=31).count()


def test_each_use_of_one_checked_dataset_is_judged_by_itself():
    rows = etl.read(Numbers()).check(unique="n", min_rows=30)
    assert etl.concat([rows, rows]).count() == 60
    with pytest.raises(etl.CheckError, match="unique"):
        etl.concat([rows, rows]).check(unique="n").count()


def test_no_rows_breach_only_min_rows():
    for rows in (etl.read(Numbers(0)), etl.read(Numbers()).flat_map(lambda row: None)):
        assert rows.check(not_null="n", unique="n", holds=N > 0, max_rejected=0).count() == 0
        with pytest.raises(etl.CheckError, match="It saw 0 rows"):
            rows.check(min_rows=1).count()


def test_max_rejected_counts_the_readers_before_it(tmp_path):
    (tmp_path / "bad.csv").write_text("n,m\n" + "1,2\n3,4,5\n" * 3)
    bad = etl.read_csv(tmp_path / "bad.csv", on_error="skip", split_size=12).select("n")
    good = etl.read(Numbers()).check(max_rejected=0)
    for rows in (bad, bad.groupby("n").agg(), etl.concat([good, bad])):
        assert rows.check(max_rejected=3).count()
        with pytest.raises(etl.CheckError, match="skipped 3 bad records"):
            rows.check(max_rejected=2).write_text(tmp_path / "out")


def test_only_keys_are_kept_and_none_after_a_groupby_on_them(monkeypatch):
    kept, keep = [], spool.Spool.keep
    monkeypatch.setattr(spool.Spool, "keep", lambda self, run: kept.append(run) or keep(self, run))
    rows_of(Numbers()).check(unique="n").to_arrow()
    assert {tuple(run.source.names) for run in kept} == {("n",)}

    groups = rows_of(Numbers()).groupby("key", "n").agg(top=("some", "max")).rename({"n": "m"})
    free = groups.check(unique=["m", "top", "key"])
    assert free.to_dask().compute().shape == (30, 3)  # It would refuse a check that took work.
    for wrong in (groups.check(unique="key"), groups.with_columns(m=0).check(unique=["m", "key"])):
        with pytest.raises(etl.CheckError, match="key=2"):
            wrong.count()


def test_a_common_key_is_found_before_its_reducer_holds_them_all(monkeypatch):
    monkeypatch.setattr(unique, "_FIRST_LOOK_BYTES", 100)
    table = pa.table({"n": [7] * 10})
    share = iter([Run(table.schema, table)] * 100)
    assert next(unique.repeated(5, share)).to_pylist() == [{"n": 7}]
    assert len(list(share)) > 90


def test_a_breach_that_a_wrong_guess_caused_is_not_reported():
    as_text = pc.field("n").cast(pa.string())

    class Padded(Codes):
        def read(self, split):
            for table in super().read(split):
                yield table if self.guess or split else pa.table({"n": ["007"]})

    with dask.config.set(scheduler="sync"):
        assert etl.read(Padded(2)).check(holds=as_text != "7").count() == 2
        with pytest.raises(etl.CheckError, match="n=x"):
            etl.read(Padded(2)).check(holds=as_text != "x").count()


def test_keys_that_only_a_guessed_type_makes_equal_are_distinct(tmp_path):
    path = tmp_path / "codes.csv"
    path.write_text("n\n1.5\n1.50\n" + "".join(f"{i}.25\n" for i in range(10**6)) + "none\n")
    rows = etl.read_csv(path, split_size=1 << 20)
    assert "provisional" in repr(rows)
    assert rows.check(unique="n").count() == 10**6 + 3


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({}, "needs a rule"),
        ({"not_null": "m"}, 'no column "m"'),
        ({"not_null": [1]}, "takes column names"),
        ({"unique": ["n", "kye"]}, 'Did you mean "key"'),
        ({"unique": []}, "columns of one key"),
        ({"unique": [["n"], ["key"]]}, "call check again"),
        ({"unique": "pair"}, "cannot compare"),
        ({"holds": N + 1}, "true or false"),
        ({"holds": "n + 1"}, "true or false"),
        ({"holds": ["n > 0", "kye > 0"]}, 'Did you mean "key"'),
        ({"holds": "sum(n) > 0"}, "sum"),
        ({"holds": pc.field("m") > 1}, 'no column "m"'),
        ({"holds": lambda row: True}, "not function"),
        ({"min_rows": -1}, "whole number"),
        ({"min_rows": True}, "whole number"),
        ({"max_rejected": 0.1}, "whole number"),
    ],
)
def test_a_mistake_is_reported_before_any_row_is_read(source, rules, message):
    with pytest.raises(etl.UsageError, match=message):
        rows_of(source).with_columns(pair=pa.scalar([1, 2])).check(**rules).count()
    assert source.take_reads() == []


def test_head_judges_only_the_rows_that_it_reads(source):
    rows = rows_of(source).check(not_null="some", unique="key", min_rows=99)
    assert (len(rows.head(3)), source.take_reads(), rows.schema.names[0]) == (3, [0], "n")
    with pytest.raises(etl.CheckError, match="not_null"):
        rows.head(30)


def test_dask_gets_the_rules_of_single_rows_and_refuses_the_others():
    rows = rows_of(Numbers())
    with pytest.raises(etl.CheckError, match="not_null"):
        rows.check(not_null="some").to_dask().compute()
    for rules in ({"unique": "n"}, {"min_rows": 1}, {"max_rejected": 0}):
        with pytest.raises(etl.UsageError, match=f"cannot check {rule_of(rules)}="):
            rows.check(**rules).to_delayed()
    with pytest.raises(etl.CheckError, match="key=2"):
        etl.from_dask(rows.to_dask()).check(unique="key").count()


class TestResume:
    @pytest.fixture
    def resume(self, source, tmp_path):
        """Cut a job off at its last split, and run it again."""

        def resume(first, second=None):
            def write(rules):
                return etl.read(source).check(**rules).write_text(tmp_path / "out", resume=True)

            with dask.config.set(scheduler="sync"):
                (source.control / "fail-2").touch()
                with pytest.raises(RuntimeError):
                    write(first)
                (source.control / "fail-2").unlink()
                source.take_reads()
                return write(second or first)

        return resume

    def test_the_earlier_runs_rows_count(self, resume, source):
        assert resume({"not_null": "n", "min_rows": 30}).rows == 30
        assert source.take_reads() == [2]

    def test_a_breach_is_found_and_leaves_nothing_to_resume(self, resume, tmp_path):
        with pytest.raises(etl.CheckError, match="It saw 30 rows"):
            resume({"min_rows": 31})
        assert listing(tmp_path) == ["reads"]

    def test_unique_starts_again(self, resume, source):
        assert resume({"unique": "n"}).rows == 30
        assert source.take_reads() == [0, 1, 2]

    def test_other_rules_are_refused(self, resume):
        with pytest.raises(etl.EtlError, match="Cannot resume"):
            resume({"holds": N >= 0}, {"holds": N >= 5})


class TestIncremental:
    @pytest.fixture
    def sql(self, tmp_path):
        def sql(statement):
            with closing(sqlite3.connect(tmp_path / "shop.db")) as shop, shop:
                shop.execute(statement)

        sql("CREATE TABLE t (id INTEGER PRIMARY KEY, code TEXT, stamp INTEGER NOT NULL)")
        sql("INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2)")
        return sql

    @pytest.fixture
    def load(self, sql, tmp_path):
        def load(rules, cursor="id", mode="append", **options):
            rows = etl.read_sql(f"sqlite:///{tmp_path}/shop.db", "t", incremental=cursor)
            return rows.check(**rules).write_parquet(tmp_path / "out", mode=mode, **options).rows

        return load

    def test_a_breach_does_not_advance_the_load(self, sql, load, tmp_path):
        rules = {"not_null": "code", "unique": "id"}
        assert load(rules) == 2
        sql("INSERT INTO t VALUES (3, 'c', 3), (4, NULL, 4)")
        with pytest.raises(etl.CheckError, match="id=4"):
            load(rules)
        sql("UPDATE t SET code = 'd' WHERE id = 4")
        assert (load(rules), load(rules)) == (2, 0)
        assert etl.read_parquet(tmp_path / "out").to_arrow()["code"].to_pylist() == list("abcd")

    def test_unique_finds_the_rows_that_a_lookup_doubles(self, sql, tmp_path):
        rows = etl.read_sql(f"sqlite:///{tmp_path}/shop.db", "t", incremental="id")
        joined = rows.join(from_table(pa.table({"code": list("abb")})), on="code")
        with pytest.raises(etl.CheckError, match="id=2"):
            joined.check(unique="id").write_parquet(tmp_path / "out", mode="append")

    def test_min_rows_fails_a_night_without_rows(self, load):
        load({"min_rows": 1})
        with pytest.raises(etl.CheckError, match="this run's new rows"):
            load({"min_rows": 1})

    def test_min_rows_fails_before_the_first_file_has_come(self, tmp_path):
        (tmp_path / "inbox").mkdir()
        rows = etl.read_csv(tmp_path / "inbox", incremental=True)
        assert rows.check(max_rejected=0).write_parquet(tmp_path / "out", mode="append").rows == 0
        with pytest.raises(etl.CheckError, match="It saw 0 rows"):
            rows.check(min_rows=1).write_parquet(tmp_path / "out", mode="append")

    def test_unique_is_refused_where_an_earlier_run_may_have_the_key(self, load):
        for key, cursor in (("code", "id"), ("id", "stamp")):
            with pytest.raises(etl.UsageError, match="only each run's new rows"):
                load({"unique": key}, cursor)
        with pytest.raises(etl.UsageError, match="only each run's new rows"):
            load({"unique": "code"}, "stamp", "merge", key="id")
        assert load({"unique": "code"}, "stamp", "merge", key="code") == 2
        assert load({"unique": "code"}, mode="overwrite") == 2
