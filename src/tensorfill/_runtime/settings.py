"""The settings of the threads, the loops and the block cache. Importing this applies them."""

import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache

from tensorfill import _native
from tensorfill._dispatch.registry import Device
from tensorfill._geometry.shapes import as_size
from tensorfill._runtime import limits

_threads_were_chosen = False


def set_num_threads(n: int) -> None:
    """Use at most `n` threads in a call, the caller's included.

    Parameters
    ----------
    n : int
        One or more. The pool has room for 256.

    Raises
    ------
    ShapeError
        `n` is not a positive integer.

    Examples
    --------
    >>> before = tensorfill.get_num_threads()
    >>> tensorfill.set_num_threads(1)
    >>> tensorfill.get_num_threads()
    1
    >>> tensorfill.set_num_threads(before)
    """
    global _threads_were_chosen  # noqa: PLW0603
    count = as_size(n, "the thread count", 1)
    _native.set_thread_limit(min(count, _native.MAX_THREADS), False)
    _threads_were_chosen = True


def get_num_threads() -> int:
    """The most threads that a call uses.

    Returns
    -------
    int
        By default the least of the CPU affinity, the cgroup quota and OMP_NUM_THREADS.

    Examples
    --------
    >>> tensorfill.get_num_threads() >= 1
    True
    """
    return _native.thread_count()


def enter_worker() -> bool:
    """Return whether this process is a worker of torch's DataLoader, and if so act as one."""
    loading = sys.modules.get("torch.utils.data")
    # Another thread may be in the middle of importing it.
    if worker := loading and hasattr(loading, "get_worker_info") and loading.get_worker_info():
        _act_as_worker(worker.num_workers)
    return bool(worker)


@cache
def _act_as_worker(workers: int) -> None:
    """Take one thread and a share of the block cache, as one of several worker processes."""
    if not _threads_were_chosen:
        _native.set_thread_limit(1, True)
    _native.set_cache_limit(limits.share_cache_limit(workers))


def release_memory() -> None:
    """Return to the system the freed blocks that are kept for the next large result.

    Examples
    --------
    >>> large = tensorfill.full(10_000_000, 1.0)
    >>> del large
    >>> tensorfill.release_memory()
    """
    _native.release_cache()


def list_devices() -> list[Device]:
    return [Device("cpu", "cpu", f"{_native.instruction_set()}, {get_num_threads()} threads")]


def _read_choice(variable: str, choices: Sequence[str]) -> str | None:
    """Return an environment variable's value, or None if it leaves the choice to us."""
    given = os.environ.get(variable, "")
    if (name := given.strip().lower()) in choices:
        return name
    if name not in ("", "auto"):
        # One environment often serves several kinds of machine, so this must not fail the import.
        warnings.warn(
            f"{variable}={given!r} is ignored; here it can be auto, {', '.join(choices)}",
            RuntimeWarning,
            stacklevel=1,
        )
    return None


def _register_with_threadpoolctl() -> None:
    import threadpoolctl

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "tensorfill"
        filename_prefixes = ("tensorfill_core.",)

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _native.set_thread_limit(
                min(num_threads, _native.MAX_THREADS), not _threads_were_chosen
            )

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)


_native.set_thread_limit(
    min(limits.default_thread_limit() or _native.MAX_THREADS, _native.MAX_THREADS), True
)
_native.set_cache_limit(limits.default_cache_limit())
if _instruction_set := _read_choice("TENSORFILL_INSTRUCTION_SET", _native.instruction_sets()):
    _native.use_instruction_set(_instruction_set)
if forced_stores := _read_choice("TENSORFILL_STORES", _native.STORES):
    _native.force_stores(forced_stores)
# It cannot wait for the caller's own import: threadpoolctl has no plug-in discovery.
# Releases before 3.2 have no register().
with contextlib.suppress(ImportError, AttributeError):
    _register_with_threadpoolctl()
