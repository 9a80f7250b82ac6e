"""Give what replaces a file or folder the same owner, group, mode and ACL."""

from etl.errors import EtlError
from etl.storage.access import Access
from etl.storage.base import Status, WritableStore


def take_over(store: WritableStore, existing: Status, path: str, *, is_dir: bool) -> None:
    """Give a new file or folder the access of what it is to replace."""
    access = access_as(store, existing, is_dir=is_dir)
    if not give(store, path, access):
        raise EtlError(
            f"Will not replace {store.url(existing.path)}: its group is {access.group}, and this "
            "user may not give that to a new file, so other people could read it than now. Run "
            "the job as a member of that group, or remove the old output first."
        )


def access_as(store: WritableStore, existing: Status, *, is_dir: bool) -> Access:
    """Return the access of a file or folder, as it would be for a file or for a folder."""
    access = store.access(existing.path)
    if is_dir == existing.is_dir:
        return access
    return access.for_folder() if is_dir else access.for_file()


def give(store: WritableStore, path: str, access: Access) -> bool:
    """Set an access, and say whether it now lets in the people that it should."""
    store.set_access(path, access)
    return not access.group_matters or store.access(path).group == access.group
