"""MySQL 8.4, with an account that may do everything and a database, both named etl."""

import os
import shutil
from dataclasses import dataclass

from tests.services import conda
from tests.services.daemon import LOOPBACK, DaemonServer, claim_port, password, run, saved_port

SETTINGS = [
    f"--bind-address={LOOPBACK}",
    "--socket=mysql.sock",  # Relative, since a socket's path may be only 107 bytes long.
    "--mysqlx=OFF",
    "--skip-name-resolve",
    "--skip-log-bin",
    "--local-infile",  # The benchmarks load their tables with it.
    "--character-set-server=utf8mb4",
    "--collation-server=utf8mb4_0900_ai_ci",
    "--max-connections=200",
    "--max-allowed-packet=256M",
    "--innodb-buffer-pool-size=512M",
    "--innodb-flush-log-at-trx-commit=2",
    "--innodb-doublewrite=OFF",
]
# The account that the server is made with has no password, so it is dropped.
ACCOUNT = """\
CREATE DATABASE IF NOT EXISTS etl CHARACTER SET utf8mb4;
CREATE USER IF NOT EXISTS etl@'{host}' IDENTIFIED BY '{password}';
GRANT ALL ON *.* TO etl@'{host}' WITH GRANT OPTION;
DROP USER IF EXISTS root@localhost;
"""


@dataclass(frozen=True)
class MySql(DaemonServer):
    title = "MySQL 8.4"
    process = "mysql"
    install = conda.INSTALL
    package = conda.CondaPackage("mysql-server", "8.4")

    def installed(self) -> bool:
        return self.package.available()

    def _launch(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        data, new, account = (self.folder / name for name in ("data", "new", "account.sql"))
        mysqld = [self.package.programs() / "mysqld", "--no-defaults"]
        mysqld += [] if os.geteuid() else ["--user=root"]
        if not data.exists():
            shutil.rmtree(new, ignore_errors=True)
            run([*mysqld, "--initialize-insecure", f"--datadir={new}"])
            new.rename(data)
        account.write_text(ACCOUNT.format(host=LOOPBACK, password=password(self.folder)))
        port = claim_port(self.folder, "sql")
        own = [f"--datadir={data}", f"--init-file={account}", f"--port={port}"]
        self.daemon.start([*mysqld, *own, *SETTINGS])
        self.daemon.wait_until(lambda: b"ready for connections" in self.daemon.log.read_bytes())

    def environment(self) -> dict[str, str]:
        address = f"{LOOPBACK}:{saved_port(self.folder, 'sql')}"
        return {"ETL_MYSQL8_URL": f"mysql+pymysql://etl:{password(self.folder)}@{address}/etl"}
