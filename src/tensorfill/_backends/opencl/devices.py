"""The devices that "opencl:N" names, and the one queue that each of them gets."""

import contextlib
from typing import Any

from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.errors import import_pyopencl, translated
from tensorfill._dispatch.registry import Device
from tensorfill._errors import DeviceError, quote

_queues: dict[int, Any] = {}


def _find_devices() -> list[Any]:
    """Return every device, GPUs first and otherwise in the loader's order."""
    cl = import_pyopencl()
    forks.check()
    found = []
    # OpenCL raises an error, rather than giving an empty list, if it has no platform or no device.
    with contextlib.suppress(cl.Error):
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def list_devices() -> list[Device]:
    try:
        found = _find_devices()
    except DeviceError:
        return []
    return [
        Device(
            "opencl",
            f"opencl:{index}",
            f"{device.name.strip()}, {device.global_mem_size / 2**30:.1f} GiB, "
            f"{device.platform.name}, driver {device.driver_version}",
        )
        for index, device in enumerate(found)
    ]


def named_queue(name: str) -> Any:
    """Return the queue for "opencl" or "opencl:N".

    It lasts as long as the process, so that arrays made by different calls can be used together.
    """
    _, colon, number = name.partition(":")
    if colon and not (number.isascii() and number.isdecimal() and len(number) < 10):
        raise DeviceError(f"device {quote(name)} has no valid index", "give 'opencl' or 'opencl:N'")
    index = int(number or 0)
    if index in _queues:
        return _queues[index]
    found = _find_devices()
    if not found:
        raise DeviceError(
            "no OpenCL platform has a device",
            "install your GPU's OpenCL driver, or PoCL for the "
            "CPU (pocl-opencl-icd on Debian and Ubuntu)",
        )
    if index >= len(found):
        choices = ", ".join(f"'opencl:{at}' ({each.name.strip()})" for at, each in enumerate(found))
        raise DeviceError(
            f"device {quote(name)} does not exist", f"the OpenCL devices are {choices}"
        )
    cl = import_pyopencl()
    try:
        queue = cl.CommandQueue(cl.Context([found[index]]))
    except cl.Error as error:
        raise translated(error, f"open {name}") from error
    return _queues.setdefault(index, queue)  # Threads that race here all get the first.
