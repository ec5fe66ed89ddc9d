"""Who owns a tensor or a container, and where a result goes."""

from functools import lru_cache
from typing import Any

from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.meaning import lost_gradient
from tensorfill._dispatch.owner import Owner, Source
from tensorfill._dispatch.registry import (
    all_declared,
    candidates,
    declared,
    load_kind,
    load_owner,
    owners_by_type,
)
from tensorfill._errors import DeviceError, UnsupportedError, a_type, quote
from tensorfill._types import Array

_NEVER_TENSORS = {list, tuple, range, dict, int, float, bool, complex, str, type(None)}
# Programs that make classes on the fly must not keep them all alive here.
_MAX_REMEMBERED_TYPES = 256


def find_owner(x: Any) -> Owner | None:
    """The Kind of a tensor, the Source of a container, or None for anything else."""
    try:
        return owners_by_type[type(x)]
    except KeyError:
        pass
    names = (each.name for each in candidates() if each.owns(x))
    name = None if type(x) in _NEVER_TENSORS else next(names, None)
    owner = None if name is None else load_owner(name)
    if len(owners_by_type) >= _MAX_REMEMBERED_TYPES:
        owners_by_type.clear()
    owners_by_type[type(x)] = owner
    return owner


def owner_of(x: Any) -> Owner:
    owner = owners_by_type.get(type(x)) or find_owner(x)
    if owner is None:
        raise UnsupportedError(
            f"{a_type(x)} is not a tensor",
            "give an array of NumPy, torch, Paddle, JAX, Dask, PyOpenCL or the array API, a "
            "texture, an Arrow column, a buffer or a DLPack export",
        )
    return owner


def read_tensor(x: Any) -> Array | None:
    """The values of a tensor or a container on the host, or None for anything else."""
    owner = find_owner(x)
    return None if owner is None else owner.to_numpy(x)


def read_data(x: Any) -> Array | None:
    """As `read_tensor`, for values that become part of a result. It leaves no gradient behind."""
    if (owner := find_owner(x)) is None:
        return None
    if (tracing := owner.tracing).has_operators and tracing.is_live(x) and not tracing.is_traced(x):
        raise lost_gradient(x)  # A traced tensor has no values, which its owner will say.
    return owner.to_numpy(x)


def opened(x: Any) -> Any:
    """`x` in a form that can be read more than once. Only a stream needs another."""
    return owner.opened(x) if isinstance(owner := find_owner(x), Source) else x


def asks_for_its_kind(x: Any) -> bool:
    """Whether a result that is like `x` is something other than a NumPy array."""
    return isinstance(owner := find_owner(x), Kind) and owner is not host().kind


# Only built-in back ends have dtypes and devices, so these two never go out of date.
_dtype_owners: dict[type, Kind | None] = {}
_device_owners: dict[type | str, Kind] = {}


def kind_of_dtype(spelling: Any) -> Kind | None:
    """The kind whose framework's own dtype this is, or None for a NumPy spelling."""
    try:
        return _dtype_owners[type(spelling)]
    except KeyError:
        name = next((each.name for each in declared() if each.is_dtype(spelling)), None)
        return _dtype_owners.setdefault(type(spelling), load_kind(name) if name else None)


def is_symbolic_size(size: Any) -> bool:
    return any(each.is_symbolic_size(size) for each in declared())


def destination_of(x: Any) -> Destination:
    """Where a result that is like `x` goes. A container gives NumPy."""
    if isinstance(owner := owner_of(x), Source):
        owner.check_like(x)
    return (owner.destination(None, x) if isinstance(owner, Kind) else None) or host()


@lru_cache(maxsize=1)
def host() -> Destination:
    """The destination of NumPy arrays."""
    return Destination(load_kind("cpu"), None)


def find_destination(like: Any, device: Any, dtype: Any = None, source: Any = None) -> Destination:
    """Where a result goes: `like` and `device` decide, then a framework's dtype, then the input."""
    by_dtype = None if dtype is None else kind_of_dtype(dtype)
    if like is None and device is None:
        if by_dtype is None:
            return host() if source is None else destination_of(source)
        if source is None:
            return by_dtype.destination(None, None) or host()
    template = source if like is None else None if isinstance(like, str) else like
    by_device = None if device is None else _kind_of_device(device)
    owner: Owner
    if like is None:
        owner = by_device or by_dtype or (host().kind if source is None else owner_of(source))
    else:
        owner = _kind_named(like) if template is None else owner_of(like)
        if by_device not in (None, owner):
            raise UnsupportedError(
                f"like asks for a {owner.name if isinstance(owner, Kind) else 'cpu'} result, "
                f"which cannot be on device {quote(device)}",
                "leave one of them out",
            )
    if template is not None and owner_of(template) is not owner:
        template = None
    if isinstance(owner, Source):
        owner.check_like(template)
    if not isinstance(owner, Kind) or (device is not None and not by_device and owner.is_remote):
        return host()
    return owner.destination(device, template) or host()


def _kind_of_device(device: Any) -> Kind | None:
    """The kind of result that a device implies. None for "cpu", which implies none."""
    # A framework's device may be a subclass of str, as Paddle's is.
    is_name = type(device) is str or (
        isinstance(device, str) and not any(each.is_device(device) for each in declared())
    )
    prefix = device.partition(":")[0] if is_name else None
    if prefix == "cpu":
        return None
    key = prefix or type(device)
    if key in _device_owners:
        return _device_owners[key]
    for each in declared():
        if each.device_names and (prefix in each.device_names or each.is_device(device)):
            return _device_owners.setdefault(key, load_kind(each.name, DeviceError))
    raise DeviceError(
        f"device {quote(device)} is unknown",
        "give 'cpu', 'opencl', 'gl', or a device of torch or Paddle",
    )


def _kind_named(like: str) -> Kind:
    for listing in (declared, all_declared):
        for each in listing():
            if each.like == like:
                return load_kind(each.name)
    names = ", ".join(repr(each.like) for each in declared() if each.like)
    raise UnsupportedError(f"like is {quote(like)}", f"give a tensor, or one of {names}")
