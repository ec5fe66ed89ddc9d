"""Refusing OpenCL in a process that was forked after it started, where commands never finish."""

import sys
import time
from typing import Any

from tensorfill._errors import DeviceError
from tensorfill._runtime.forks import Driver

_PROBE_SECONDS = 3.0

# PyOpenCL does not tell whether it has started the driver, so a child has to try a command.
_driver = Driver(lambda: "pyopencl" in sys.modules)
watch = _driver.watch


def check(queue: Any = None) -> None:
    """Raise if the driver was lost in a fork.

    Call this before touching the driver, and again with a queue before using that queue.
    """
    _driver.is_started = True
    if _driver.is_suspect and not _driver.is_lost and queue is not None:
        _driver.is_lost, _driver.is_suspect = not _responds(queue), False
    if _driver.is_lost:
        raise DeviceError(
            "OpenCL was started before this process was forked, and does not survive a fork",
            "start workers with multiprocessing's 'spawn' method, or use OpenCL only in them",
        )


def _responds(queue: Any) -> bool:
    """Return whether a command finishes on a new queue, which has no other work to wait for."""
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
