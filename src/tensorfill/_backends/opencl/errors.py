"""The driver's errors as the library's own."""

from typing import Any

from tensorfill._errors import DeviceError, import_optional


class DeviceMemoryError(DeviceError, MemoryError):
    """Out of memory on a device, for callers that handle either."""


def import_pyopencl() -> Any:
    return import_optional("pyopencl", "tensorfill[opencl]", DeviceError)


def translated(error: Any, action: str) -> DeviceError:
    """Drivers may allocate a buffer at its first use, so any command can run out of memory."""
    cl = import_pyopencl()
    if error.code in (
        cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
        cl.status_code.OUT_OF_HOST_MEMORY,
    ):
        return DeviceMemoryError(f"OpenCL has no memory to {action} ({error}); free other arrays")
    return DeviceError(f"OpenCL could not {action}: {error}")
