"""Every use of moderngl's private attributes, each with a fallback for a release that lacks it."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tensorfill._errors import DeviceError

_STORE, _CORE_OBJECT = "_store", "mglo"


def _default_store() -> Any:
    """Return the object in which moderngl remembers the last context that was made, or None.

    The public get_context() cannot take its place, for it makes a context if there is none.
    """
    store = getattr(sys.modules.get("moderngl"), _STORE, None)
    return store if hasattr(store, "default_context") else None


@contextmanager
def default_context_kept() -> Iterator[None]:
    """Keep a context that is made inside the block from becoming moderngl.get_context().

    Without the private attribute it does become that, as any new moderngl context does.
    """
    store = _default_store()
    default = store and store.default_context
    try:
        yield
    finally:
        if store is not None:
            store.default_context = default


def has_made_context() -> bool:
    """Return whether the application has a moderngl context.

    Without the private attribute, only a context that is current in this thread is seen.
    """
    if (store := _default_store()) is not None:
        return store.default_context is not None
    if sys.modules.get("moderngl") is not None:
        from tensorfill._backends.gl import api

        with suppress(DeviceError):
            return api.current_context() is not None
    return False


def release_handle(texture: Any) -> Any:
    """Return an object whose release() frees `texture`, and that does not keep it alive.

    The texture's GL name would not do: once the caller has released the texture, the driver may
    give that name to another. moderngl's inner object knows, and a shallow copy shares it.
    """
    return getattr(texture, _CORE_OBJECT, None) or copy.copy(texture)
