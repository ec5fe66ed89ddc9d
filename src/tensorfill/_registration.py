"""Registering a user's kernel or back end, and taking it out again."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, Self

from tensorfill._arguments.values import read_dtype
from tensorfill._dispatch import fast_paths, registry
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.primitives import PRIMITIVES, Override
from tensorfill._errors import UnsupportedError, a_type, read_choice


class Registration:
    """A kernel or a back end that is in force until `remove` is called or a `with` block ends.

    Examples
    --------
    >>> with tensorfill.extend.register_kernel("fill", "cpu", lambda x, value: print(value)):
    ...     _ = tensorfill.fill(np.zeros(2), 7)
    7.0
    """

    __module__ = "tensorfill.extend"

    def __init__(self, undo: list[Callable[[], object]]) -> None:
        self._undo = undo

    def remove(self) -> None:
        """Remove the kernel or the back end. Removing it again does nothing.

        Examples
        --------
        >>> tensorfill.extend.register_kernel("fill", "cpu", print).remove()
        """
        while self._undo:
            self._undo.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.remove()


# The fast paths that bypass a primitive, where they are not named for it.
_FAST_PATH_OF = {"masked_fill": "fill", "fill_at": "fill", "fill_spans": "fill", "pad_edges": "pad"}
# Each keeps a fast path off. They live here so that a Registration may be dropped.
_holds: set[contextlib.ExitStack] = set()


def register_kernel(
    primitive: str,
    backend: str,
    function: Callable[..., Any],
    *,
    dtypes: Iterable[Any] | None = None,
) -> Registration:
    """Replace a primitive of a back end. The newest kernel that takes the dtype wins.

    Parameters
    ----------
    primitive : str
        A name that `kernels()` lists, such as "fill".
    backend : str
        The back end's name, such as "cpu".
    function : callable
        It takes the arguments of the `Backend` method of that name, by position. A CPU "fill"
        kernel takes `(target, value)`, two NumPy arrays of one dtype.
    dtypes : iterable of dtypes, optional
        The dtypes that it takes. By default all.

    Returns
    -------
    Registration
        It removes the kernel again, and is a context manager.

    Raises
    ------
    UnsupportedError
        The primitive, the back end or a dtype is unknown, or `function` is not callable.

    Examples
    --------
    >>> def logged(target, value):
    ...     print("filling", target.shape)
    ...     target[...] = value
    >>> with tensorfill.extend.register_kernel("fill", "cpu", logged, dtypes=["int8"]):
    ...     tensorfill.fill(np.zeros(2, "int8"), 7)
    filling (2,)
    array([7, 7], dtype=int8)
    """
    names = [each.name for each in registry.all_declared() if each.primitives]
    read_choice(primitive, "primitive", PRIMITIVES, UnsupportedError)
    read_choice(backend, "backend", names, UnsupportedError)
    if not callable(function):
        raise UnsupportedError(f"function is {a_type(function)}, which cannot be called")
    if dtypes is not None and (isinstance(dtypes, str) or not isinstance(dtypes, Iterable)):
        dtypes = [dtypes]
    taken = None if dtypes is None else [read_dtype(each) for each in dtypes]
    owner, override = registry.load_kind(backend).backend, Override(function, taken)
    _holds.add(hold := contextlib.ExitStack())
    hold.callback(_holds.discard, hold)
    hold.enter_context(fast_paths.switched_off(_FAST_PATH_OF.get(primitive, primitive)))
    registry.add_override(owner, primitive, override)
    hold.callback(registry.remove_override, owner, primitive, override)
    return Registration([hold.close])


def register_backend(backend: Backend) -> Registration:
    """Teach tensorfill another type of array.

    Parameters
    ----------
    backend : Backend
        An instance of a subclass. Its `name` becomes a value of `like=`.

    Returns
    -------
    Registration
        It removes the back end again, and is a context manager.

    Raises
    ------
    UnsupportedError
        It is not a `Backend`, lacks a method that it must define, or its name is taken.

    Examples
    --------
    >>> class Incomplete(tensorfill.extend.Backend):
    ...     name = "incomplete"
    >>> tensorfill.extend.register_backend(Incomplete())
    Traceback (most recent call last):
    tensorfill.UnsupportedError: the back end 'incomplete' must define owns, to_numpy, allocate, ...
    """
    registry.add_backend(backend)
    return Registration([lambda: registry.remove_backend(backend.name)])
