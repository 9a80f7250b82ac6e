"""Who may read and write a file or folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple


class Grant(NamedTuple):
    """An entry of an access ACL. Without a name, it is for the file's own group."""

    kind: Literal["user", "group"]
    name: str | None
    bits: int


@dataclass(frozen=True)
class Access:
    """An owner, a group, a mode and an access ACL. On a local disk, names are numeric ids.

    Where there is an ACL, the group bits of `mode` are its mask, as `ls -l` shows them.
    """

    owner: str
    group: str
    mode: int
    acl: tuple[Grant, ...] = ()

    @property
    def group_matters(self) -> bool:
        """Whether the group's members may do more or less than everyone else."""
        return bool(self.acl) or self.mode >> 3 & 0o7 != self.mode & 0o7

    @property
    def is_shared(self) -> bool:
        """Whether others than the owner may write."""
        return bool(self.mode & 0o022)

    def for_folder(self) -> "Access":
        """Turn a file's access into a folder's: whoever may read may also enter."""
        return self._with_bits(lambda bits: bits | (bits & 0o444) >> 2)

    def for_file(self) -> "Access":
        """Turn a folder's access into a file's: only those who may enter keep theirs."""
        return self._with_bits(lambda bits: bits & (bits & 0o111) * 0b110)

    def _with_bits(self, change: Callable[[int], int]) -> "Access":
        acl = tuple(grant._replace(bits=change(grant.bits)) for grant in self.acl)
        return replace(self, mode=change(self.mode & 0o777), acl=acl)
