"""Start or stop the servers, or run a command with them."""

import argparse
import os
import signal
import subprocess
import sys

from tests.services import servers
from tests.services.daemon import ServiceError


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.services", description=__doc__)
    actions = parser.add_subparsers(dest="action", required=True)
    for action in ("start", "stop"):
        actions.add_parser(action).add_argument("--only", nargs="+", choices=servers.SERVERS)
    run = actions.add_parser("run", help="run a command, then stop the servers started for it")
    run.add_argument("command", nargs=argparse.REMAINDER)
    run.set_defaults(only=None)
    arguments = parser.parse_args()
    chosen = [servers.SERVERS[name] for name in arguments.only or servers.SERVERS]

    if arguments.action == "start":
        servers.start(chosen)
        print("To use them: . .services/env")
    elif arguments.action == "stop":
        servers.stop(chosen)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
        with servers.borrowed(chosen) as environment:
            return subprocess.run(arguments.command, env=os.environ | environment).returncode
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ServiceError as error:
        sys.exit(str(error))
