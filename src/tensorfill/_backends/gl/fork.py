"""A driver's threads and device handles do not survive fork: in the child its calls hang."""

import os
import sys

from tensorfill._errors import DeviceError


class _History:
    driver_started = False
    driver_inherited = False


def note_driver_started() -> None:
    _History.driver_started = True


def is_driver_inherited() -> bool:
    return _History.driver_inherited


def check_not_forked() -> None:
    if _History.driver_inherited:
        raise DeviceError(
            "OpenGL was started before this process was forked, and cannot be used in the child; "
            "start workers with 'spawn' or 'forkserver'"
        )


def _after_fork() -> None:
    # moderngl remembers the last context that anyone made.
    store = getattr(sys.modules.get("moderngl"), "_store", None)
    has_context = getattr(store, "default_context", None) is not None
    _History.driver_inherited = _History.driver_started = _History.driver_started or has_context


os.register_at_fork(after_in_child=_after_fork)
