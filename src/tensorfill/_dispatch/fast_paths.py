"""The switch for the fast paths: calls that do an operation, or a step of it, for simple input.

A fast path gives the bytes that the general code would, or else None or False, having written
nothing that the caller can see. It raises no error of its own. Its name starts with `try_`.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator

# Each is named for the primitive that it bypasses. "read" covers the readers of arguments.
ALL = ("read", "fill", "full", "pad", "pad_batch")

enabled = set(ALL)
_holds: Counter[str] = Counter()


@contextlib.contextmanager
def switched_off(*names: str) -> Iterator[None]:
    """Send calls through the general code: in tests, and while a user's kernel is in force."""
    _holds.update(names)
    enabled.difference_update(names)
    try:
        yield
    finally:
        _holds.subtract(names)
        enabled.update(name for name in ALL if not _holds[name])
