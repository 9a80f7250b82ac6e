import signal
import threading
import time

import pytest

import etl
from etl import pacing
from tests.support import wait_until


def numbers(db, rows):
    return db.table("n INTEGER NOT NULL PRIMARY KEY", [(n,) for n in range(rows)])


def seconds_for(dataset, rows):
    started = time.monotonic()
    assert dataset.to_arrow().num_rows == rows
    return time.monotonic() - started


def test_readers_of_one_limit_queue_and_others_do_not():
    one, other = pacing.RateLimit(1), pacing.RateLimit(1)
    delays = [pacing.reserve(each.name, 100) for each in (one, one, other)]
    assert [round(delay, -2) for delay in delays] == [100, 200, 100]


@pytest.mark.parametrize("server", ["sqlite", "postgres", "mariadb"])
def test_the_limit_holds_for_all_pages_together(server, request):
    db = request.getfixturevalue(server)
    dataset = db.read(numbers(db, 400), splits=4, max_rows_per_second=1000)
    assert seconds_for(dataset, 400) >= 0.4


def test_the_limit_holds_across_workers(sqlite, client):
    table = numbers(sqlite, 400)
    seconds_for(sqlite.read(table, splits=4), 400)  # The workers load their modules.
    assert seconds_for(sqlite.read(table, splits=4, max_rows_per_second=400), 400) >= 1


def test_the_server_is_held_back_and_ctrl_c_ends_the_wait(postgres, hears_ctrl_c):
    table = postgres.create("TABLE", "AS SELECT repeat('x', 100) v FROM generate_series(1, 150000)")
    progress = (
        "SELECT tuples_processed FROM pg_stat_progress_copy JOIN pg_stat_activity USING (pid) "
        f"WHERE query ~ '{table}'"
    )
    sent = []

    def watch_and_interrupt():
        wait_until(lambda: postgres.run(progress))
        time.sleep(0.5)
        sent.extend(postgres.run(progress))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=watch_and_interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        postgres.read(table, splits=1, max_rows_per_second=0.01).to_arrow()
    assert 0 < sent[0][0] < 150_000
    assert not postgres.run(progress)


@pytest.mark.parametrize("rate", [0, -1, "fast", True, float("nan")])
def test_a_rate_must_be_a_positive_number(rate):
    with pytest.raises(etl.UsageError, match="max_rows_per_second must be"):
        etl.read_sql("sqlite:///shop.db", "orders", max_rows_per_second=rate)
