"""PgBouncer in transaction mode, in front of every database and role of a PostgreSQL."""

import signal
from dataclasses import dataclass

from tests.services import conda
from tests.services.account import account, owned
from tests.services.daemon import (
    LOOPBACK,
    DaemonServer,
    claim_port,
    listening,
    saved_port,
    system_program,
)
from tests.services.postgres import Postgres

CONFIGURATION = """\
[databases]
* = host={host} port={server_port}

[pgbouncer]
listen_addr = {host}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
auth_user = etl
admin_users = etl
pool_mode = transaction
log_connections = 0
log_disconnections = 0
"""


@dataclass(frozen=True)
class PgBouncer(DaemonServer):
    primary: Postgres

    title = "PgBouncer"
    process = "pgbouncer"
    stop_signal = signal.SIGQUIT  # SIGTERM may wait for every client to leave.
    install = f"`apt-get install pgbouncer`; for its PostgreSQL, {conda.INSTALL}"

    def installed(self) -> bool:
        return bool(system_program("pgbouncer")) and self.primary.installed()

    def _launch(self) -> None:
        private = owned(self.folder / "conf")
        users, settings = private / "users.txt", private / "pgbouncer.ini"
        port = claim_port(self.folder, "sql")
        users.write_text(f'"etl" "{self.primary.password}"\n')
        ports = {"port": port, "server_port": self.primary.port}
        settings.write_text(CONFIGURATION.format(host=LOOPBACK, users=users, **ports))
        self.daemon.start([system_program("pgbouncer"), settings], **account())
        self.daemon.wait_until(lambda: listening(port))

    def environment(self) -> dict[str, str]:
        return {"ETL_PGBOUNCER_URL": self.primary.url(saved_port(self.folder, "sql"))}
