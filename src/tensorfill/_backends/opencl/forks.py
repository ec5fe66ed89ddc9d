"""A driver's threads do not survive fork, so a child would wait on its first command for ever."""

import os
import sys
import time
from typing import Any

from tensorfill._errors import DeviceError

_PROBE_SECONDS = 3.0

_is_started = False  # By tensorfill, in this process or an ancestor.
_is_lost = False
_is_doubtful = False  # An ancestor had imported PyOpenCL, and may have started the driver itself.


def watch() -> None:
    os.register_at_fork(after_in_child=_enter_child)


def _enter_child() -> None:
    global _is_lost, _is_doubtful  # noqa: PLW0603
    _is_lost = _is_started
    _is_doubtful = "pyopencl" in sys.modules


def check(queue: Any = None) -> None:
    """Call before touching the driver, and again with a queue before using that."""
    global _is_started, _is_lost, _is_doubtful  # noqa: PLW0603
    _is_started = True
    if _is_doubtful and not _is_lost and queue is not None:
        _is_lost, _is_doubtful = not _responds(queue), False
    if _is_lost:
        raise DeviceError(
            "OpenCL was started before this process was forked, and does not survive a fork; "
            "start workers with multiprocessing's 'spawn' method, or use OpenCL only in them"
        )


def _responds(queue: Any) -> bool:
    """Whether a command finishes, on a new queue that has no other work to wait for."""
    import pyopencl as cl

    try:
        probe = cl.CommandQueue(queue.context, queue.device)
        first, second = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1) for _ in range(2))
        event = cl.enqueue_copy(probe, first, second)
        probe.flush()
        deadline = time.monotonic() + _PROBE_SECONDS
        while (status := event.command_execution_status) > 0 and time.monotonic() < deadline:
            time.sleep(0.001)
    except cl.Error:
        return False
    return bool(status == cl.command_execution_status.COMPLETE)
