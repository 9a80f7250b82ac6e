"""What the engine promises a user's own sink, and what it does about a faulty one."""

import contextlib
import threading

import pyarrow as pa
import pytest

import etl
from tests.sinks.destinations import SqliteSink
from tests.support import Numbers


class Logged(etl.Sink):
    def __init__(self):
        self.calls = []

    def begin(self, job):
        self.job = job
        self.calls.append(("begin", job.schema and job.schema.types))

    def write(self, batches):
        return pa.concat_tables(batches).num_rows

    def commit(self, receipts):
        self.calls.append(("commit", self.job.schema.types, receipts))
        return "anything"

    def abort(self):
        self.calls.append("abort")


@pytest.fixture
def orders(tmp_path):
    with SqliteSink(tmp_path).connect() as database, database:
        database.executescript("CREATE TABLE o (n INTEGER PRIMARY KEY); INSERT INTO o VALUES (1)")
    return etl.read_sql(f"sqlite:///{tmp_path}/sink.db", "o", incremental="n")


def test_a_sink_may_keep_its_job_and_learns_a_functions_schema_by_the_commit(client):
    result = etl.read(Numbers(2)).flat_map(lambda row: {"s": str(row)}).write(sink := Logged())
    assert sink.calls == [("begin", None), ("commit", [pa.string()], [10, 10])]
    assert repr(result).startswith("20 rows in Logged")


def test_each_begin_ends_in_one_commit_or_one_abort(tmp_path):
    (tmp_path / "in.csv").write_text("n\n" + "1\n" * 200_000 + "x\n")
    etl.read_csv(tmp_path / "in.csv").write(sink := Logged())
    first, second = ("begin", [pa.int64()]), ("begin", [pa.string()])
    assert sink.calls == [first, "abort", second, ("commit", [pa.string()], [200_001])]


def test_a_sink_is_aborted_if_a_source_fails_as_it_closes():
    class Leaky(Numbers):
        @contextlib.contextmanager
        def session(self):
            yield self
            raise OSError("cannot close")

    with pytest.raises(OSError, match="cannot close"):
        etl.read(Leaky(1)).write(sink := Logged())
    assert sink.calls[1:] == ["abort"]


def test_a_sink_can_ask_for_another_try():
    class Busy(Logged):
        def write(self, batches):
            rows = super().write(batches)
            if "busy" not in self.calls:
                self.calls.append("busy")
                raise etl.TransientError("The server is busy.")
            return rows

    result = etl.read(Numbers(1)).write(sink := Busy())
    assert (result.rows, result.counters["TASK_RETRIES"], sink.calls[-1][2]) == (10, 1, [10])


def test_a_sink_that_stops_early_commits_nothing():
    class Hasty(Logged):
        def write(self, batches):
            with contextlib.closing(batches):
                return len(next(batches))

    with pytest.raises(etl.UsageError, match="before it had taken every batch"):
        etl.read(Numbers(1)).write(sink := Hasty())
    assert sink.calls[1:] == ["abort"]


def test_a_failed_read_counts_though_the_sink_catches_it(tmp_path):
    class Forgiving(Logged):
        def write(self, batches):
            with contextlib.suppress(Exception):
                return super().write(batches)

    (tmp_path / "fail-0").touch()
    with pytest.raises(RuntimeError, match="split 0 is broken"):
        etl.read(Numbers(1, control=tmp_path)).write(sink := Forgiving())
    assert sink.calls[1:] == ["abort"]


def test_a_failed_abort_does_not_hide_the_cause():
    class Broken(Logged):
        def commit(self, receipts):
            raise ValueError("the cause")

        def abort(self):
            raise OSError("no connection")

    with pytest.raises(ValueError, match=r"(?s)the cause.*failed to abort.*no connection"):
        etl.read(Numbers(1)).write(Broken())


def test_a_sink_that_cannot_reach_the_workers_is_told_why(client):
    sink = Logged()
    sink.lock = threading.Lock()
    with pytest.raises(etl.UsageError, match=r"Logged cannot be pickled.*lock"):
        etl.read(Numbers(1)).write(sink)
    assert sink.calls[1:] == ["abort"]


def test_so_is_one_whose_receipt_cannot_come_back(client):
    class Locking(Logged):
        def write(self, batches):
            return super().write(batches), threading.Lock()

    with pytest.raises(etl.UsageError, match="receipt of Locking cannot be pickled"):
        etl.read(Numbers(1)).write(Locking())


async def _awaiting(self, receipts):
    pass


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("commit", lambda self, receipts: (yield)),
        ("commit", _awaiting),
        ("write", lambda self, batches: (yield from batches)),
        ("begin", lambda self: None),
        ("abort", "text"),
    ],
)
def test_a_method_that_would_not_run_is_refused_before_the_job(name, method):
    sink = type("Slip", (Logged,), {name: method})()
    with pytest.raises(etl.UsageError, match=rf"Define Slip\.{name} as `def {name}\(self"):
        etl.read(Numbers(1)).write(sink)
    assert sink.calls == []


def test_common_attribute_names_are_free_and_a_faulty_name_fails_first():
    sink = Logged()
    sink.session = sink.destination = sink.name = sink.schema = object()
    assert etl.read(Numbers(1)).write(sink).rows == 10
    sink.calls, sink.describe = [], lambda: sink.typo
    with pytest.raises(AttributeError, match="typo"):
        etl.read(Numbers(1)).write(sink)
    assert sink.calls == []


def test_the_advice_to_import_afresh_is_put_in_a_sinks_terms(orders, tmp_path):
    etl.read(Numbers(1)).write(sink := SqliteSink(tmp_path))
    with pytest.raises(etl.EtlError, match="have its `load_state` return None"):
        orders.write(sink)
    with sink.connect() as database:
        database.executescript("DELETE FROM t; DELETE FROM s")
    assert orders.write(sink).rows == 1


def test_skipped_records_are_counted_and_reported(tmp_path, caplog):
    (tmp_path / "in.jsonl").write_text('{"n": 1}\n{"n"\n')
    result = etl.read_jsonl(tmp_path / "in.jsonl", on_error="skip").write(Logged())
    assert (result.rows, result.counters["REJECTED_RECORDS"]) == (1, 1)
    assert "Skipped 1 bad records" in caplog.text


def test_a_sink_without_state_refuses_an_incremental_read(orders):
    with pytest.raises(etl.UsageError, match=r"keeps no state.*StatefulSink"):
        orders.write(sink := Logged())
    assert sink.calls == []


@pytest.mark.parametrize(
    "damage", [lambda state: state[:-30], lambda state: b"", str, lambda state: (state,)]
)
def test_a_damaged_state_is_refused(orders, tmp_path, monkeypatch, damage):
    orders.write(sink := SqliteSink(tmp_path))
    state = damage(sink.load_state())
    monkeypatch.setattr(sink, "load_state", lambda: state)
    with pytest.raises(etl.EtlError, match="state of SqliteSink is damaged"):
        orders.write(sink)


@pytest.mark.parametrize("sink", [Logged, "a/path"])
def test_write_takes_only_a_sink(sink):
    with pytest.raises(etl.UsageError, match=r"instance of a subclass of etl\.Sink"):
        etl.read(Numbers(1)).write(sink)
