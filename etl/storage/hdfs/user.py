"""Tell hdfs-native whom to act as, which is possible only through the process's environment.

It takes no user name, and reads HADOOP_USER_NAME whenever it connects, which any call may do. So
for another user than the process's own, the variable is set while calls run, and calls for
different users take turns. pyproject.toml caps hdfs-native's version, and a test fails once it
takes a user name.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from etl.storage.hdfs.settings import login_name

_VARIABLE = "HADOOP_USER_NAME"

_changed = threading.Condition()
_calls: list[str] = []
"""The user of each running call. All are the same."""


@contextmanager
def acting_as(user: str) -> Iterator[None]:
    """Have native code see `user`, and leave `os.environ` with the process's own."""
    with _changed:
        _changed.wait_for(lambda: not _calls or _calls[0] == user)
        if not _calls and _is_another(user):
            os.putenv(_VARIABLE, user)
        _calls.append(user)
    try:
        yield
    finally:
        with _changed:
            _calls.pop()
            if not _calls and _is_another(user):
                _restore()
            _changed.notify_all()


def _is_another(user: str) -> bool:
    return user != os.environ.get(_VARIABLE, login_name())


def _restore() -> None:
    if _VARIABLE in os.environ:
        os.putenv(_VARIABLE, os.environ[_VARIABLE])
    else:
        os.unsetenv(_VARIABLE)


def _after_fork() -> None:
    global _changed, _calls
    _changed, _calls = threading.Condition(), []


os.register_at_fork(after_in_child=_after_fork)
