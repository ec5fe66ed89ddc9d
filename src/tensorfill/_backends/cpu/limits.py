"""How much of the machine this process may use, from its environment and its cgroups."""

import contextlib
import math
import os
from collections.abc import Iterator

_MAX_CACHE_BYTES = 1 << 30


def _words(folder: str, name: str) -> list[str]:
    try:
        with open(os.path.join(folder, name)) as file:
            return file.read().split()
    except (OSError, ValueError):
        return []


def _cgroup_folders(controller: str, root: str) -> Iterator[str]:
    """The process's group and all its ancestors, each of which may set a limit."""
    for line in _words(root, "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        # Version 2 lists no controllers and has a single tree.
        if not controllers or controller in controllers.split(","):
            names = list(filter(None, group.split("/")))
            for depth in range(len(names) + 1):
                yield os.path.join(root, "sys/fs/cgroup", controllers, *names[:depth])


def _positive_integer(text: str) -> int | None:
    with contextlib.suppress(ValueError):
        if (number := int(text)) > 0:
            return number
    return None


def cpu_quota(root: str = "/") -> int | None:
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
    """The pool applies the CPU affinity itself, since that can change."""
    # OpenMP allows a list, one count for each level of nesting.
    requested = _positive_integer(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0])
    return min(filter(None, (requested, cpu_quota())), default=None)


def default_cache_limit() -> int:
    with contextlib.suppress(KeyError, ValueError):
        return min(max(int(os.environ["TENSORFILL_CACHE_BYTES"]), 0), 2**62)
    return min(_MAX_CACHE_BYTES, (memory_limit() or _MAX_CACHE_BYTES) // 8)
