"""Reserving space for a file, and getting its bytes onto the disk, on each operating system."""

import ctypes
import errno
import os
import sys

_UNSUPPORTED = (errno.EINVAL, errno.ENOTTY, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


def _allocate(descriptor: int, size: int) -> None:
    """Ask the file system for the first `size` bytes of a file, or raise OSError."""
    if sys.platform == "linux":
        # Where the file system cannot reserve, glibc's posix_fallocate writes to every block and
        # reports success. fallocate does not, but Python has no wrapper for it.
        libc = ctypes.CDLL(None, use_errno=True)
        fallocate = getattr(libc, "fallocate64", None) or libc.fallocate
        while fallocate(descriptor, 0, ctypes.c_int64(0), ctypes.c_int64(size)):
            if (code := ctypes.get_errno()) != errno.EINTR:
                raise OSError(code, os.strerror(code))
    elif hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    else:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))


def _free_bytes(descriptor: int) -> int | None:
    """Return the free space on a file's disk, or None if the system does not say."""
    if sys.platform == "darwin" and sys.version_info < (3, 13):
        return None  # The counts of blocks wrap at 2**32 there, so a large disk can look full.
    disk = os.fstatvfs(descriptor)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def reserve_space(descriptor: int, size: int) -> bool:
    """Reserve `size` bytes. Return False if the file system cannot, and raise if it has no room."""
    # A reservation that fails takes all the free space first, and other programs would notice.
    if (free := _free_bytes(descriptor)) is not None and size > free:
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} ({free:,} bytes are free)")
    if size >= 2**63:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    try:
        _allocate(descriptor, size)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        return False
    return True


def sync(descriptor: int) -> None:
    """Wait until the file would survive a power cut."""
    if sys.platform == "darwin":
        import fcntl

        # fsync leaves the data in the drive's cache there. It is all that network shares offer.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)
