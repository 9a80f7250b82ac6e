import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etl.attempt import Attempt, Rejected, current, reject, report
from etl.spreading import ahead, spread


def lanes():
    return [each for each in threading.enumerate() if each.name.startswith("etl-lane")]


def outcome(cores, counts, bad_item, bad_work):
    """Run a chain like a task's, and return all that can be seen of it."""

    def items():
        for i, count in enumerate(counts):
            if i == bad_item:
                raise KeyError(i)
            yield i, count

    def work(item):
        i, count = item
        time.sleep(0.0005 * (i % 2))
        for j in range(count):
            current().counters["values"] += 1
            report([i, j])
            reject(Rejected("f", i, str(j), b""))
            yield i, j
        if i == bad_work:
            raise ValueError(i)

    seen = []
    with Attempt(on_reject=seen.append, share_of_cores=lambda: cores).active() as attempt:
        try:
            for value in spread(work, ahead(items(), 2)):
                seen.append((value, attempt.counters["values"]))
        except (KeyError, ValueError) as error:
            seen.append(repr(error))
    return seen, attempt.counters, attempt.findings


@settings(max_examples=60)
@given(st.integers(2, 5), st.lists(st.integers(0, 5), max_size=9), *[st.integers(0, 14)] * 2)
def test_several_cores_give_what_one_gives(cores, counts, bad_item, bad_work):
    assert outcome(cores, counts, bad_item, bad_work) == outcome(1, counts, bad_item, bad_work)
    assert not lanes()


def test_as_many_items_are_worked_on_as_there_are_cores():
    meeting = threading.Barrier(3, timeout=30)
    with Attempt(share_of_cores=lambda: 3).active():
        places = list(spread(lambda i: [i and meeting.wait()], range(7)))
    assert sorted(places[1:]) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("options", [{"share_of_cores": lambda: 1}, {}])
def test_without_a_core_to_spare_no_thread_is_started(options):
    with Attempt(**options).active():
        threads = set(spread(lambda _: [threading.current_thread()], range(5)))
    assert threads == {threading.current_thread()}


def test_endless_work_waits_for_its_reader_and_ends_with_the_attempt():
    made = []

    def endless(item):
        while item:
            made.append(item)
            yield item

    with Attempt(share_of_cores=lambda: 3).active():
        values = spread(endless, range(100))
        assert next(values) == 1
        time.sleep(0.05)
        assert len(made) <= 3 * 4
    assert not lanes()
