"""Turning the OpenCL driver's errors into tensorfill's."""

from typing import Any

from tensorfill._errors import DeviceError, import_optional


class DeviceMemoryError(DeviceError, MemoryError):
    """A device is out of memory. Callers can catch this as either of its bases."""


def import_pyopencl() -> Any:
    return import_optional("pyopencl", "tensorfill[opencl]", DeviceError)


def translated(error: Any, action: str) -> DeviceError:
    """Return the error to raise for a pyopencl.Error that happened during `action`.

    Drivers may allocate a buffer at its first use, so any command can run out of memory.
    """
    cl = import_pyopencl()
    if error.code in (
        cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
        cl.status_code.OUT_OF_HOST_MEMORY,
    ):
        return DeviceMemoryError(f"OpenCL has no memory to {action} ({error})", "free other arrays")
    return DeviceError(f"OpenCL could not {action}: {error}")
