"""The table of back ends and sources. Each is declared without its library, and loaded on use."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.meaning import check_no_gradient
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.primitives import PRIMITIVES, Override, bind
from tensorfill._errors import TensorfillError, UnsupportedError, import_optional
from tensorfill._imports import import_module, load
from tensorfill._types import Array, Tensor
from tensorfill._values.dtypes import ALL_FAMILIES, as_dtype, family_of

ENTRY_POINT_GROUP = "tensorfill.backends"


class Kernel(NamedTuple):
    backend: str
    primitive: str
    dtypes: tuple[str, ...]
    layouts: tuple[str, ...]


class Device(NamedTuple):
    backend: str
    name: str  # As `device=` takes it.
    description: str


def _never(_: Any) -> bool:
    return False


class Declaration(NamedTuple):
    """What is known of a back end or source before it is loaded. Its tests import no library."""

    name: str
    owner: str | Kind  # Its Kind or Source, or the "module:name" of that.
    owns: Callable[[Any], bool]
    primitives: tuple[str, ...] = ()  # A source has none.
    dtypes: tuple[str, ...] = ALL_FAMILIES
    layouts: tuple[str, ...] = ("strided",)
    # Set if it takes any type that has some protocol. Those are asked last, lowest rank first.
    generic_rank: int = 0
    # The module that it needs, and what to install for that.
    requires: tuple[str, str] | None = None
    # What `like=` may call it.
    like: str | None = None
    # The names before a colon that `device=` may give for it, and the test for a device object.
    device_names: tuple[str, ...] = ()
    is_device: Callable[[Any], bool] = _never
    list_devices: str | None = None  # "module:function"
    # Tests for its framework's own dtypes and symbolic sizes.
    is_dtype: Callable[[Any], bool] = _never
    is_symbolic_size: Callable[[Any], bool] = _never


_declarations: dict[str, Declaration] = {}
_loaded: dict[str, Owner] = {}
_overrides: dict[tuple[str, str], list[Override]] = {}
# The owner of each type that has been seen, or None. Any change to the table empties it.
owners_by_type: dict[type, Owner | None] = {}


def declare(declaration: Declaration) -> None:
    _declarations[declaration.name] = declaration
    owners_by_type.clear()


class _OutsideKind(Kind):
    """A user's kernels get their values as NumPy arrays, so they cannot keep a gradient."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        del self.to_numpy  # The method below takes the place of the back end's own.

    def to_numpy(self, x: Tensor) -> Array:
        check_no_gradient(x)
        return self.backend.to_numpy(x)

    def host_view(self, x: Tensor) -> None:
        check_no_gradient(x)

    def host_target(self, x: Tensor) -> None:
        check_no_gradient(x)


def add_backend(backend: Backend) -> None:
    """Declare a back end from outside the package, whose tests come before the built-in ones."""
    if not isinstance(backend, Backend) or not isinstance(getattr(backend, "name", 0), str):
        raise UnsupportedError(
            f"{backend!r} is not an instance of tensorfill.extend.Backend with a name"
        )
    if backend.name in _declarations or backend.name in (each.like for each in declared()):
        raise UnsupportedError(
            f"there is a back end named {backend.name!r} already",
            "choose another name, or replace its kernels with register_kernel",
        )
    needed = ("owns", "to_numpy", "allocate", "fill", "copy")
    if missing := [each for each in needed if getattr(type(backend), each) is vars(Backend)[each]]:
        raise UnsupportedError(f"the back end {backend.name!r} must define {', '.join(missing)}")
    families = _families(backend) or ALL_FAMILIES
    name = backend.name
    kind = _OutsideKind(backend)
    declare(Declaration(name, kind, backend.owns, tuple(PRIMITIVES), families, like=name))


def remove_backend(name: str) -> None:
    del _declarations[name]
    _loaded.pop(name, None)
    owners_by_type.clear()


def declared() -> list[Declaration]:
    """The back ends that are known without reading the entry points."""
    return list(_declarations.values())


def all_declared() -> list[Declaration]:
    _read_entry_points()
    return declared()


def candidates() -> Iterator[Declaration]:
    """The back ends in the order in which they are asked whether they own a tensor.

    Reading the entry points takes tens of milliseconds, so it waits until a type needs it.
    """
    asked = [each for each in reversed(declared()) if not each.generic_rank]
    yield from asked
    yield from (each for each in all_declared() if not each.generic_rank and each not in asked)
    generic = (each for each in declared() if each.generic_rank)
    yield from sorted(generic, key=lambda each: each.generic_rank)


@cache
def _read_entry_points() -> None:
    for entry in import_module("importlib.metadata").entry_points(group=ENTRY_POINT_GROUP):
        try:
            import_module(entry.module)
            found = entry.load()
            backend = found() if isinstance(found, type) else found
            if getattr(backend, "name", None) not in _declarations:
                add_backend(backend)
        except Exception as error:  # One broken package must not stop calls that never need it.
            warnings.warn(f"the back end {entry.value} cannot be loaded: {error}", stacklevel=2)


def load_owner(name: str, error: type[TensorfillError] = UnsupportedError) -> Owner:
    """Import what was declared under a name. `error` is raised if its framework is missing."""
    if name not in _loaded:
        declaration = _declarations[name]
        if declaration.requires:
            import_optional(*declaration.requires, error)
        given = declaration.owner
        owner: Owner = load(given) if isinstance(given, str) else given
        if isinstance(owner, Kind):
            for primitive in PRIMITIVES:
                _bind(owner.backend, primitive)
        _loaded[name] = owner
    return _loaded[name]


def load_kind(name: str, error: type[TensorfillError] = UnsupportedError) -> Kind:
    kind = load_owner(name, error)
    assert isinstance(kind, Kind)
    return kind


def has_primitive(kind: Kind, primitive: str) -> bool:
    return primitive in _declarations[kind.name].primitives


def _families(backend: Backend) -> tuple[str, ...] | None:
    if backend.dtypes is None:
        return None
    names = (
        each if isinstance(each, str) and each in ALL_FAMILIES else family_of(as_dtype(each))
        for each in backend.dtypes
    )
    return tuple(dict.fromkeys(names))


def _bind(backend: Backend, primitive: str) -> None:
    overrides = tuple(_overrides.get((backend.name, primitive), ()))
    declaration = _declarations.get(backend.name)  # A kernel may outlive its back end.
    has_method = declaration is None or primitive in declaration.primitives
    refusal = None if has_method else partial(_no_kernel, backend.name, primitive)
    bind(backend, primitive, overrides, _families(backend), refusal)


def _no_kernel(name: str, primitive: str) -> UnsupportedError:
    others = [each.name for each in declared() if primitive in each.primitives]
    return UnsupportedError(
        f"there is no {primitive} kernel for {name}, which has "
        f"{', '.join(_declarations[name].primitives)}",
        f"{primitive} runs on {', '.join(others)}",
    )


def add_override(backend: Backend, primitive: str, override: Override) -> None:
    _overrides.setdefault((backend.name, primitive), []).append(override)
    _bind(backend, primitive)


def remove_override(backend: Backend, primitive: str, override: Override) -> None:
    overrides = _overrides[backend.name, primitive]
    overrides[:] = [each for each in overrides if each is not override]
    _bind(backend, primitive)


def kernels() -> list[Kernel]:
    """List what each back end can do, with the kernels from `extend.register_kernel` last.

    Returns
    -------
    list of Kernel
        Records with `backend`, `primitive`, `dtypes` and `layouts`.

    Examples
    --------
    >>> next(k.layouts for k in tensorfill.kernels() if (k.backend, k.primitive) == ("cpu", "fill"))
    ('strided',)
    """
    found = [
        Kernel(each.name, primitive, each.dtypes, each.layouts)
        for each in all_declared()
        for primitive in each.primitives
    ]
    for (name, primitive), overrides in _overrides.items():
        for override in overrides if name in _declarations else ():
            owner = _declarations[name]
            dtypes = owner.dtypes if override.dtypes is None else map(family_of, override.dtypes)
            found.append(Kernel(name, primitive, tuple(dtypes), owner.layouts))
    return found


def devices() -> list[Device]:
    """List the devices that can be used now. This starts the OpenCL and OpenGL drivers.

    Returns
    -------
    list of Device
        Records with `backend`, `name` (as `device=` takes it) and `description`.

    Examples
    --------
    >>> tensorfill.devices()[0].name
    'cpu'
    """
    listers = [each.list_devices for each in declared() if each.list_devices]
    return [device for lister in listers for device in load(lister)()]
