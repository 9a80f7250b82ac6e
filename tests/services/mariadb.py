"""MariaDB, with an account that may do everything and a database, both named etl."""

import os
import shutil
from dataclasses import dataclass

from tests.services.daemon import (
    LOOPBACK,
    DaemonServer,
    claim_port,
    password,
    run,
    saved_port,
    system_program,
)

SETTINGS = [
    f"--bind-address={LOOPBACK}",
    "--socket=mariadb.sock",  # Relative, since a socket's path may be only 107 bytes long.
    "--skip-name-resolve",
    "--character-set-server=utf8mb4",
    "--max-connections=200",
    "--max-allowed-packet=256M",
    "--innodb-buffer-pool-size=2G",  # Taken only as it is used.
    "--innodb-flush-log-at-trx-commit=2",
]
ACCOUNT = """\
CREATE DATABASE IF NOT EXISTS etl;
CREATE OR REPLACE USER etl@'{host}' IDENTIFIED BY '{password}';
GRANT ALL ON *.* TO etl@'{host}' WITH GRANT OPTION;
"""


@dataclass(frozen=True)
class MariaDb(DaemonServer):
    title = "MariaDB"
    process = "mariadb"
    install = "`apt-get install mariadb-server`"

    def installed(self) -> bool:
        return bool(system_program("mariadbd") and system_program("mariadb-install-db"))

    def _launch(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        data, account = self.folder / "data", self.folder / "account.sql"
        as_root = [] if os.geteuid() else ["--user=root"]
        if not data.exists():
            shutil.rmtree(self.folder / "new", ignore_errors=True)
            # The script splits paths at spaces, so it is given a relative one.
            install = [system_program("mariadb-install-db"), "--no-defaults", "--datadir=./new"]
            run([*install, "--skip-test-db", "--skip-name-resolve", *as_root], cwd=self.folder)
            (self.folder / "new").rename(data)
        account.write_text(ACCOUNT.format(host=LOOPBACK, password=password(self.folder)))
        port = claim_port(self.folder, "sql")
        own = [f"--datadir={data}", f"--init-file={account}", f"--port={port}"]
        self.daemon.start([system_program("mariadbd"), "--no-defaults", *own, *SETTINGS, *as_root])
        self.daemon.wait_until(lambda: b"ready for connections" in self.daemon.log.read_bytes())

    def environment(self) -> dict[str, str]:
        address = f"{LOOPBACK}:{saved_port(self.folder, 'sql')}"
        return {"ETL_MYSQL_URL": f"mysql+pymysql://etl:{password(self.folder)}@{address}/etl"}
