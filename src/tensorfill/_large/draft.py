"""A file that gets its name only once it is complete."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

from tensorfill._large.disk import sync

_DESCRIPTORS = "/proc/self/fd"
_ACL = "system.posix_acl_access"
_MAX_SYMBOLIC_LINKS = 40  # Linux follows no more than this.
# File systems without hard links, such as FAT, refuse a link with one of these.
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


def _in_the_way() -> OSError:
    return OSError(errno.EEXIST, "File exists, and overwrite=True would replace it")


def _replaced_file(path: str, overwrite: bool) -> os.stat_result | None:
    """Return the status of the file at `path`, or None. Raise if it must not be replaced."""
    if not path:
        raise OSError(errno.ENOENT, "The file's name is empty")
    if os.path.isdir(path) or os.path.basename(path) in ("", os.curdir, os.pardir):
        raise OSError(errno.EISDIR, "A folder's name was given in place of a file's")
    try:
        old = os.stat(path, follow_symlinks=bool(overwrite))
    except FileNotFoundError:
        return None
    if not overwrite:
        raise _in_the_way()
    # A rename would replace either of these, where writing to them could not.
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EEXIST, "Not a regular file, so it is never replaced")
    if not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids):
        raise OSError(errno.EACCES, "The file is read-only, so it is not replaced")
    return old


def _resolve(path: str, overwrite: bool) -> tuple[str, os.stat_result | None]:
    """Return the absolute name that open() would write to, and the status of any file there.

    os.path.realpath alone would drop "missing/.." as text, where open() fails.
    """
    for _ in range(_MAX_SYMBOLIC_LINKS + 1):
        old = _replaced_file(path, overwrite)
        folder, base = os.path.split(path)
        os.stat(os.path.join(folder, os.curdir))  # Raises unless the system can reach the folder.
        folder = os.path.realpath(folder)
        name = os.path.join(folder, base)
        if not os.path.islink(name):
            return name, _replaced_file(name, overwrite)
        path = os.path.join(folder, os.readlink(name))
        if old is not None:
            os.lstat(path)  # A link in /proc can lead to a file that no longer has a name.
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _open_unnamed(folder: str) -> BinaryIO | None:
    """Open a file with no name, which even a kill cannot leave behind, or return None."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        # If the folder is the problem, opening a named file reports it.
        with contextlib.suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b", buffering=0)
    return None


def _inherit_acl(descriptor: int, name: str) -> bool:
    """Give a file the access control list of the file `name`. Return False if that fails."""
    if sys.platform != "linux":
        return True
    # The folder may have given the new file a list that the old one does not have.
    with contextlib.suppress(OSError):
        os.removexattr(descriptor, _ACL)
    try:
        acl = os.getxattr(name, _ACL)
    except OSError:  # The file has no list, or its file system has none.
        return True
    try:
        os.setxattr(descriptor, _ACL, acl)
    except OSError:
        return False
    return True


def _inherit_access(descriptor: int, name: str, old: os.stat_result) -> None:
    """Give a file the owner and the rights of the file `name`, whose status is `old`."""
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = old.st_mode & 0o777
    if not _inherit_acl(descriptor, name) or os.fstat(descriptor).st_gid != old.st_gid:
        # The group's bits were meant for other people, so this group gets what everyone does.
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, mode)


def _link_unnamed(descriptor: int, name: str) -> None:
    # Python follows the link only if given a src_dir_fd, which an absolute path then ignores.
    os.link(f"{_DESCRIPTORS}/{descriptor}", name, src_dir_fd=descriptor, follow_symlinks=True)


def _link_named(spare: str, name: str) -> None:
    try:
        os.link(spare, name)
    except OSError as error:
        if error.errno not in _NO_LINKS:
            raise
        if os.path.lexists(name):
            raise _in_the_way() from None
        os.rename(spare, name)


def sync_folder(folder: str) -> None:
    """Make a new name in `folder` durable, where that is possible."""
    # The file is in place by now, so a folder that cannot be read or synced is no failure.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def draft(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield an empty, unbuffered file, which becomes `path` if the block raises nothing."""
    name, old = _resolve(path, overwrite)
    folder = os.path.dirname(name)
    spare = os.path.join(folder, f".tensorfill-{os.urandom(8).hex()}.partial")
    try:
        unnamed = _open_unnamed(folder)
        with unnamed or open(spare, "x+b", buffering=0) as file:
            if old is not None:
                _inherit_access(file.fileno(), name, old)
            yield file
            sync(file.fileno())
            # A link, unlike a rename, fails if someone has taken the name in the meantime.
            try:
                if unnamed:
                    _link_unnamed(file.fileno(), spare if overwrite else name)
                elif not overwrite:
                    _link_named(spare, name)
            except FileExistsError:
                raise _in_the_way() from None
            if overwrite:
                _replaced_file(name, overwrite)  # It may have changed during a long write.
                os.replace(spare, name)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(spare)
    sync_folder(folder)
