"""Show the versions, the CPU path, the devices and the kernels."""

import argparse
import contextlib
import itertools
import platform
from importlib import metadata
from pathlib import Path

from tensorfill import _native
from tensorfill._dispatch.registry import devices, kernels
from tensorfill._runtime import limits, settings

_PACKAGES = (
    *("tensorfill", "numpy", "ml_dtypes", "torch", "jax", "pyarrow", "transformers"),
    *("pyopencl", "moderngl", "dask", "paddlepaddle"),
)


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def _stores() -> str:
    by_size = itertools.groupby(range(4096), lambda mib: _native.stores_for_fill(mib << 20))
    first, *later = [(name, next(sizes)) for name, sizes in by_size]
    choices = ", ".join([first[0], *(f"{name} from {size} MiB" for name, size in later)])
    reason = (
        "set by TENSORFILL_STORES" if settings.forced_stores else "repeated calls may retune it"
    )
    return f"{choices} ({reason})"


def describe_machine() -> dict[str, str]:
    versions = [f"Python {platform.python_version()}"]
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return {
        "versions": ", ".join(versions),
        "processor": f"{_processor()}, {platform.system()}",
        "instruction set": _native.instruction_set(),
        "threads": str(_native.thread_count()),
        "stores": _stores(),
        "block cache": f"up to {limits.default_cache_limit() / 2**20:.0f} MiB",
    }


def configure(parser: argparse.ArgumentParser) -> None:
    """It takes no arguments."""


def run(arguments: argparse.Namespace) -> None:
    for name, value in describe_machine().items():
        print(f"{name + ':':18}{value}")
    print("devices:")
    for device in devices():
        print(f"  {device.name:16}{device.description}")
    print("kernels:")
    for backend in dict.fromkeys(kernel.backend for kernel in kernels()):
        primitives = [kernel.primitive for kernel in kernels() if kernel.backend == backend]
        print(f"  {backend:16}{', '.join(primitives)}")
