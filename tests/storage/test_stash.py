import tempfile

from hypothesis import given
from hypothesis import strategies as st

from etl.storage.stash import Stash


@given(st.lists(st.tuples(st.sampled_from("ab"), st.binary())), st.integers(0, 30))
def test_files_that_are_written_in_turns_read_back_from_any_place(writes, start):
    stash = Stash(tempfile.gettempdir())
    streams = {name: stash.create(name) for name in "ab"}
    for name, data in writes:
        streams[name].write(data)
    for name in "ab":
        with stash.open(name) as stream:
            stream.seek(start)
            assert stream.read() == b"".join(data for each, data in writes if each == name)[start:]
