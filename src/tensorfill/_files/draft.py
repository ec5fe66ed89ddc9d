"""A file that gets its name only once it is complete."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO

_DESCRIPTORS = "/proc/self/fd"
# What file systems without hard links, such as FAT, answer to a link.
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


def _in_the_way() -> OSError:
    return OSError(errno.EEXIST, "File exists, and overwrite=True would replace it")


def _replaced_file(path: str, overwrite: bool) -> os.stat_result | None:
    """Raises if the name is taken by something that must stay."""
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


def _open_unnamed(folder: str) -> BinaryIO | None:
    """Such a file vanishes with the process, even one that is killed."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        # If the folder is the problem, opening a named file reports it.
        with contextlib.suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b", buffering=0)
    return None


def _inherit_access(descriptor: int, old: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have no owners or modes.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, old.st_mode & 0o777)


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
    # The file is in place by now, so a folder that cannot be read or synced is no failure.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def draft(path: str, overwrite: bool) -> Iterator[BinaryIO]:
    """An empty, unbuffered file, which becomes `path` if the block ends without an exception."""
    old = _replaced_file(path, overwrite)
    name = os.path.realpath(path)  # As with open(), a symbolic link leads to its target.
    folder = os.path.dirname(name)
    spare = os.path.join(folder, f".tensorfill-{os.urandom(8).hex()}.partial")
    try:
        unnamed = _open_unnamed(folder)
        with unnamed or open(spare, "x+b", buffering=0) as file:
            if old is not None:
                _inherit_access(file.fileno(), old)
            yield file
            os.fsync(file.fileno())
            # A link, unlike a rename, fails if someone has taken the name in the meantime.
            try:
                if unnamed:
                    _link_unnamed(file.fileno(), spare if overwrite else name)
                elif not overwrite:
                    _link_named(spare, name)
            except FileExistsError:
                raise _in_the_way() from None
            if overwrite:
                os.replace(spare, name)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(spare)
    sync_folder(folder)
