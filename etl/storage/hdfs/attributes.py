"""What HDFS knows of a file besides its bytes: ACLs, storage policy and extended attributes."""

from collections.abc import Iterable
from typing import Literal, get_args

from hdfs_native import AclEntry

from etl.storage.access import Access, Grant
from etl.storage.hdfs import webhdfs
from etl.storage.hdfs.settings import NameService

_Action = Literal["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"]
_BITS: tuple[_Action, ...] = get_args(_Action)


def grants(entries: Iterable[AclEntry]) -> tuple[Grant, ...]:
    """Return the access entries of an ACL status, which leaves out those that the mode shows."""
    return tuple(
        Grant("user" if each.type == "user" else "group", each.name, _BITS.index(each.permissions))
        for each in entries
        if each.scope == "access"
    )


def acl_entries(access: Access) -> list[AclEntry]:
    """Return a whole access ACL. Setting it leaves a folder's default ACL as it is."""
    owner, group, others = (_BITS[access.mode >> shift & 0o7] for shift in (6, 3, 0))
    return [
        AclEntry("user", "access", owner),
        AclEntry("mask" if access.acl else "group", "access", group),
        AclEntry("other", "access", others),
        *(AclEntry(kind, "access", _BITS[bits], name) for kind, name, bits in access.acl),
    ]


def copy_storage_policy(service: NameService, source: str, target: str) -> None:
    """Give `target` the policy that holds for `source`, if WebHDFS answers."""

    def policy(path: str) -> str | None:
        answer = webhdfs.request(service, path, "GETSTORAGEPOLICY")
        return answer["BlockStoragePolicy"]["name"] if answer else None

    if (wanted := policy(source)) and wanted != policy(target):
        webhdfs.request(service, target, "SETSTORAGEPOLICY", "PUT", storagepolicy=wanted)


def copy_extended_attributes(service: NameService, source: str, target: str) -> None:
    """Give a new file the attributes of another that this user can see, if WebHDFS answers."""
    answer = webhdfs.request(service, source, "GETXATTRS", encoding="hex")
    for each in answer["XAttrs"] if answer else ():
        pair = {"xattr.name": each["name"], "xattr.value": each["value"] or ""}
        webhdfs.request(service, target, "SETXATTR", "PUT", flag="CREATE", **pair)
