"""An MIT Kerberos realm whose state is all in one folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from tests.services.daemon import (
    LOOPBACK,
    Daemon,
    claim_port,
    listening,
    password,
    run,
    system_program,
)

REALM = "ETL.TEST"
PACKAGES = "krb5-kdc krb5-admin-server krb5-user"
# One file serves the KDC and its clients. Nothing is looked up in DNS.
CONFIGURATION = """\
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1

[realms]
  {realm} = {{
    kdc = {address}
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}

[logging]
  default = STDERR
"""


def installed() -> bool:
    return all(map(system_program, ("krb5kdc", "kdb5_util", "kadmin.local", "kinit")))


@dataclass(frozen=True)
class Realm:
    folder: Path

    @property
    def configuration(self) -> Path:
        return self.folder / "krb5.conf"

    @property
    def daemon(self) -> Daemon:
        return Daemon(self.folder, "kdc")

    def start(self) -> None:
        self.folder.mkdir(parents=True)
        port = claim_port(self.folder, "kdc")
        names = {"realm": REALM, "address": f"{LOOPBACK}:{port}", "folder": self.folder}
        self.configuration.write_text(CONFIGURATION.format(**names))
        self._run("kdb5_util", "create", "-s", "-P", password(self.folder))
        self.daemon.start([system_program("krb5kdc"), "-n"], env=self._environment())
        self.daemon.wait_until(lambda: listening(port))

    def stop(self) -> None:
        self.daemon.stop()

    def keytab(self, *principals: str, life: str = "1d") -> Path:
        """Add principals, whose tickets last for `life`, and return a file of their keys."""
        file = self.folder / f"{principals[0].partition('/')[0]}.keytab"
        for principal in principals:
            self._run("kadmin.local", "addprinc", "-randkey", "-maxlife", life, principal)
            self._run("kadmin.local", "ktadd", "-k", file, principal)
        return file

    def ticket(self, principal: str, keytab: Path) -> Path:
        """Log in as `kinit` does, and return the ticket cache."""
        cache = keytab.with_suffix(".cache")
        self._run("kinit", "-k", "-t", keytab, "-c", cache, principal)
        return cache

    def _run(self, program: str, *arguments: object) -> None:
        run([system_program(program), *arguments], env=self._environment())

    def _environment(self) -> dict[str, str]:
        file = str(self.configuration)
        return {**os.environ, "KRB5_CONFIG": file, "KRB5_KDC_PROFILE": file}
