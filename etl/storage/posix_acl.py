"""Linux keeps a file's ACL in an extended attribute: a version, and then entries in tag order."""

import struct

from etl.storage.access import Access, Grant

ATTRIBUTE = "system.posix_acl_access"

_VERSION = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")  # tag, permission bits, user or group id
_OWNER, _USER, _OWN_GROUP, _GROUP, _MASK, _OTHERS = 1, 2, 4, 8, 16, 32
_NO_ID = 0xFFFFFFFF


def decode(value: bytes) -> tuple[Grant, ...]:
    """Return the entries that the file's mode does not show."""
    return tuple(
        Grant("user" if tag == _USER else "group", None if tag == _OWN_GROUP else str(who), bits)
        for tag, bits, who in _ENTRY.iter_unpack(value[len(_VERSION) :])
        if tag in (_USER, _OWN_GROUP, _GROUP)
    )


def encode(access: Access) -> bytes:
    """Return the attribute for an access that has an ACL."""
    shifts = {_OWNER: 6, _MASK: 3, _OTHERS: 0}
    entries = [(tag, access.mode >> shift & 0o7, _NO_ID) for tag, shift in shifts.items()]
    for kind, name, bits in access.acl:
        tag = _USER if kind == "user" else _GROUP if name else _OWN_GROUP
        entries.append((tag, bits, int(name or _NO_ID)))
    entries.sort(key=lambda entry: entry[0])
    return _VERSION + b"".join(_ENTRY.pack(*entry) for entry in entries)
