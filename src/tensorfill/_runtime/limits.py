"""How much of the machine this process may use, from its environment and its cgroups."""

import contextlib
import math
import os
from collections.abc import Iterator

_MAX_CACHE_BYTES = 1 << 30


def _read(folder: str, name: str) -> str:
    """Return a file's text, which is empty if the file cannot be read."""
    try:
        with open(os.path.join(folder, name)) as file:
            return file.read()
    except (OSError, ValueError):
        return ""


def _words(folder: str, name: str) -> list[str]:
    return _read(folder, name).split()


def _cgroup_folders(controller: str, root: str) -> Iterator[str]:
    """Yield the folders of the process's cgroup and its ancestors, as each may set a limit."""
    for line in _read(root, "proc/self/cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:  # Version 2 lists no controllers and has a single tree.
            mounts = {""}
        elif controller in (listed := controllers.split(",")):
            # A kernel may list "cpuacct,cpu" for a tree that is mounted as "cpu,cpuacct" or "cpu".
            mounts = {controllers, ",".join(sorted(listed)), controller}
        else:
            continue
        names = list(filter(None, group.split("/")))
        for mount in mounts:
            for depth in range(len(names) + 1):
                yield os.path.join(root, "sys/fs/cgroup", mount, *names[:depth])


def _positive_integer(text: str) -> int | None:
    with contextlib.suppress(ValueError):
        if (number := int(text)) > 0:
            return number
    return None


def cpu_quota(root: str = "/") -> int | None:
    """Return the tightest cgroup quota in whole CPUs, or None if there is none."""
    quotas = []
    for folder in _cgroup_folders("cpu", root):
        words = _words(folder, "cpu.max") or (
            _words(folder, "cpu.cfs_quota_us") + _words(folder, "cpu.cfs_period_us")
        )
        match list(map(_positive_integer, words)):
            case [int(quota), int(period)]:
                quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def memory_limit(root: str = "/") -> int | None:
    """Return the least of the machine's memory and the cgroups' limits, or None if unknown."""
    limits = [
        _positive_integer(word)
        for folder in _cgroup_folders("memory", root)
        for name in ("memory.max", "memory.limit_in_bytes")
        for word in _words(folder, name)
    ]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    return min(filter(None, limits), default=None)


def default_thread_limit() -> int | None:
    """Return the lesser of OMP_NUM_THREADS and the cgroup quota, or None if neither is set.

    The thread pool applies the CPU affinity itself, since that can change.
    """
    # OpenMP allows a list, one count for each level of nesting.
    requested = _positive_integer(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    return min(filter(None, (requested, cpu_quota())), default=None)


def default_cache_limit() -> int:
    """Return how many bytes of freed blocks may be kept for later results."""
    with contextlib.suppress(KeyError, ValueError):
        return min(max(int(os.environ["TENSORFILL_CACHE_BYTES"]), 0), 2**62)
    return min(_MAX_CACHE_BYTES, (memory_limit() or _MAX_CACHE_BYTES) // 8)


def share_cache_limit(workers: int) -> int:
    """Return the cache limit for one of `workers` processes that share the default limit."""
    return default_cache_limit() // max(workers, 1)
