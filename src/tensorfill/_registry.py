"""The table of kernels and devices. Back ends declare theirs, and every operation looks here.

A declaration names its code as "module:function", so listing kernels imports no framework.
docs/architecture.md gives each primitive's signature.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from tensorfill._errors import UnsupportedError
from tensorfill._types import DType
from tensorfill._values.dtypes import family_of


class Kernel(NamedTuple):
    backend: str
    primitive: str
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]


class Device(NamedTuple):
    backend: str
    name: str  # As `device=` takes it.
    description: str


_declared: dict[tuple[str, str], tuple[Kernel, str]] = {}
_device_listers: list[str] = []


def _resolve(name: str) -> Any:
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(module), function)


class _LoadedKernels(dict[tuple[str, str], Callable[..., Any]]):
    def __missing__(self, key: tuple[str, str]) -> Callable[..., Any]:
        function: Callable[..., Any] = _resolve(_declaration(*key)[1])
        self[key] = function
        return function


# By (primitive, backend). For callers that already know that the dtype and layout are declared.
KERNELS = _LoadedKernels()


def declare_kernels(
    backend: str,
    functions: dict[str, str],
    *,
    dtypes: tuple[str, ...],
    layouts: tuple[str, ...] = ("strided",),
) -> None:
    for primitive, function in functions.items():
        _declared[primitive, backend] = Kernel(backend, primitive, dtypes, layouts), function


def declare_devices(lister: str) -> None:
    """`lister` returns a list of Device records, which is empty where there is no driver."""
    _device_listers.append(lister)


def _declaration(primitive: str, backend: str) -> tuple[Kernel, str]:
    if (primitive, backend) not in _declared:
        here = ", ".join(name for name, place in _declared if place == backend)
        elsewhere = ", ".join(place for name, place in _declared if name == primitive)
        raise UnsupportedError(
            f"there is no {primitive} kernel for {backend}, which has {here or 'none'}; "
            f"{primitive} runs on {elsewhere or 'nothing'}"
        )
    return _declared[primitive, backend]


def find_kernel(
    primitive: str, backend: str, dtype: DType, layout: str | None = None
) -> Callable[..., Any]:
    kernel = _declaration(primitive, backend)[0]
    if family_of(dtype) not in kernel.dtypes:
        raise UnsupportedError(
            f"{primitive} on {backend} does not take {dtype}; it takes {', '.join(kernel.dtypes)}"
        )
    if layout is not None and layout not in kernel.layouts:
        raise UnsupportedError(
            f"{primitive} on {backend} does not take the {layout} layout; "
            f"it takes {', '.join(kernel.layouts)}"
        )
    return KERNELS[primitive, backend]


def kernels() -> list[Kernel]:
    """Every kernel, as records with `backend`, `primitive`, `dtypes` and `layouts`.

    >>> next(k.layouts for k in tensorfill.kernels() if (k.backend, k.primitive) == ("cpu", "fill"))
    ('strided',)
    """
    return [kernel for kernel, _ in _declared.values()]


def devices() -> list[Device]:
    """The devices that can be used now, as records with `backend`, `name` and `description`.

    >>> tensorfill.devices()[0].name
    'cpu'
    """
    return [device for lister in _device_listers for device in _resolve(lister)()]
