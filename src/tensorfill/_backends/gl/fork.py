"""Refusing OpenGL in a process that was forked after it started, where its calls would hang."""

from tensorfill._backends.gl.moderngl_internals import has_made_context
from tensorfill._errors import DeviceError
from tensorfill._runtime.forks import Driver

_driver = Driver(has_made_context)
_driver.watch()


def note_driver_started() -> None:
    _driver.is_started = True


def is_driver_inherited() -> bool:
    return _driver.is_lost or _driver.is_suspect


def check_not_forked() -> None:
    if is_driver_inherited():
        raise DeviceError(
            "OpenGL was started before this process was forked, and cannot be used in the child",
            "start workers with 'spawn' or 'forkserver'",
        )
