"""Servers that Debian does not have, from conda-forge."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.services import ROOT
from tests.services.account import reachable
from tests.services.daemon import run

INSTALL = "install micromamba, which fetches it from conda-forge"


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str

    @property
    def _home(self) -> Path:
        return ROOT / "conda" / f"{self.name}-{self.version}"

    def available(self) -> bool:
        return (self._home / "installed").exists() or bool(shutil.which("micromamba"))

    def programs(self) -> Path:
        """Return the folder of its programs, after installing them if need be."""
        home = reachable(self._home)
        if not (home / "installed").exists():
            home.chmod(0o755)
            shutil.rmtree(home / "prefix", ignore_errors=True)
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", home / "prefix"]
            run([*create, "--channel", "conda-forge", f"{self.name}={self.version}"])
            (home / "installed").touch()
        return home / "prefix/bin"
