"""Passwords that stay off the command line, where other users could see them."""

import os
from typing import Any

from etl.errors import UsageError


def read_password(path: str) -> str:
    """Read a file that holds a password, without the newline that editors add."""
    from etl.storage import resolve

    store, name = resolve(path)
    with store.open(name) as stream:
        content = stream.read(1 << 16)
    try:
        return content.decode().removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise UsageError(f"The password file {path} is not UTF-8 text.") from None


def take_password(arguments: dict[str, Any]) -> None:
    """Put a `password` in the place of `password_file` or `password_env`."""
    path, variable = (arguments.pop(name, None) for name in ("password_file", "password_env"))
    if path is not None and variable is not None:
        raise UsageError("Give a password by a file or by a variable, and not by both.")
    if path is not None:
        arguments["password"] = read_password(path)
    elif variable is not None:
        if variable not in os.environ:  # The shell may have put the password in its name's place.
            raise UsageError(
                "The password's environment variable is not set. Give its name, without a $."
            )
        arguments["password"] = os.environ[variable]
