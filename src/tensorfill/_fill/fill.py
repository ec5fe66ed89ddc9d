"""Fills of existing tensors, at once or from a plan."""

from copy import deepcopy
from typing import Any, TypeVar

import numpy as np

from tensorfill import _native
from tensorfill._arguments.targets import mask_for, open_region, value_for, write
from tensorfill._arguments.tensors import read_input
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Kind, Launcher
from tensorfill._dispatch.select import find_owner, host, owner_of, read_data
from tensorfill._dispatch.selections import EVERYTHING, Masked
from tensorfill._errors import UnsupportedError
from tensorfill._fill.selected import start_fill
from tensorfill._frameworks.entry import is_eager, traceable, untraced
from tensorfill._types import Array, Cast, Tensor
from tensorfill._values.symbols import Limit

Target = TypeVar("Target")
# Values of these types need no shape to be read.
_ONE_ELEMENT = (float, int, bool, str, Limit)


def fill(
    x: Target, /, fill_value: Any, *, where: Any = None, copy: bool = False, cast: Cast = "checked"
) -> Target:
    """Store `fill_value` in every element of `x`, or in those that `where` selects.

    No other byte is written, and a call that raises an error has written nothing.

    Parameters
    ----------
    x : tensor
        Any writable strided view, so a window is a slice.
    fill_value : scalar or array-like
        It broadcasts to `x`. A torch tensor that requires grad gets its gradient.
    where : array-like, optional
        Booleans, or integers that are all 0 or 1, that broadcast to `x`. With `copy`, the two
        broadcast together, as in torch's `masked_fill`.
    copy : bool, default False
        Leave `x` alone, and fill a copy of it. Then `x` need not be writable.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself, or with `copy` a new tensor of its kind, device and memory order.

    Raises
    ------
    FillValueError
        The dtype cannot hold the value under `cast`.
    ShapeError
        The value or `where` does not broadcast to `x`.
    TargetError
        `x` is read-only, or elements that share memory would get different values.
    UnsupportedError
        `x` is not a tensor, or `where` is not a mask.

    Examples
    --------
    >>> x = np.zeros((2, 4), "int8")
    >>> _ = tensorfill.fill(x[:, 1:], 7, where=[True, False, True])
    >>> x
    array([[0, 7, 0, 7],
           [0, 7, 0, 7]], dtype=int8)
    >>> tensorfill.fill(x[0], -1, where=x[0] == 0, copy=True)
    array([-1,  7, -1,  7], dtype=int8)
    """
    is_array = type(x) is np.ndarray and "fill" in enabled and is_eager()
    if is_array and copy is False and _native.try_fill(x, fill_value, where, cast):
        return x
    return _fill(x, fill_value, where, copy, cast)  # type: ignore[no-any-return]


@traceable
def _fill(x: Any, fill_value: Any, where: Any, copy: bool, cast: Cast) -> Any:
    if where is not None and type(where) is not np.ndarray:
        where = read_input(where, "where")[1]
    if copy is not False:
        return _fill_copy(x, fill_value, where, copy, cast)
    owner = owner_of(x)
    value = value_for(owner, x, fill_value, cast)
    if not ("fill" in enabled and isinstance(owner, Kind) and owner.try_fill(x, value, where)):
        write(owner, x, value, where)
    return x


def _fill_copy(x: Any, fill_value: Any, where: Any, copy: bool, cast: Cast) -> Any:
    is_simple = copy is True and where is not None
    if is_simple and type(fill_value) in _ONE_ELEMENT and isinstance(kind := find_owner(x), Kind):
        value = value_for(kind, x, fill_value, cast)
        if "fill" in enabled and (result := kind.try_fill_copy(x, value, where)) is not None:
            return result
    call = start_fill(x, copy, () if where is None else owner_of(where).shape(where))
    # A traced mask keeps the call in its framework, even if `x` is host memory.
    is_own = where is not None and owner_of(where) is call.owner
    live = [where] if is_own and call.owner.tracing.is_traced(where) else []
    region = call.open(fill_value, cast, *live)
    return call.write(EVERYTHING if where is None else Masked(mask_for(region, where)))


class FillPlan:
    """A fill that has been checked and compiled. `prepare_fill` makes one.

    It keeps its target alive, and follows it if the target is resized. A deep copy or a pickle of
    it writes the copy of the target.

    Examples
    --------
    >>> x = np.zeros(2)
    >>> plan = tensorfill.prepare_fill(x, "-inf")
    >>> plan.run()
    >>> x
    array([-inf, -inf])
    """

    __module__ = "tensorfill"
    __slots__ = ("_compile_context", "_launch", "_target", "_value")

    def __init__(self, x: Tensor, value: Array, compile_context: Any = None) -> None:
        self._target, self._value, self._compile_context = x, value, compile_context
        self._launch = _launcher(x, value, compile_context)

    def __copy__(self) -> "FillPlan":
        return self  # Nothing in a plan changes.

    def __deepcopy__(self, memo: dict[int, Any]) -> "FillPlan":
        x, kind = self._target, _kind_of(self._target)
        if id(x) in memo or kind.stands_alone(x):
            target = deepcopy(x, memo)
        elif (target := kind.copied_view(x, memo)) is None:
            raise self._refusal("copied")
        return FillPlan(target, self._value, self._compile_context)

    def __reduce__(self) -> tuple[Any, ...]:
        if not _kind_of(self._target).stands_alone(self._target):
            raise self._refusal("pickled")
        return FillPlan, (self._target, self._value)

    def _refusal(self, action: str) -> UnsupportedError:
        return UnsupportedError(
            f"this plan cannot be {action}: its target is a view or belongs to a device or a file, "
            "so the copy would not write what it should",
            "leave the plan out, and call prepare_fill again on the new target",
        )

    @untraced
    def run(self, *, wait_for: Any = None) -> Any:
        """Fill the target.

        Parameters
        ----------
        wait_for : list of pyopencl.Event, optional
            Events that must finish first. Only for an OpenCL array.

        Returns
        -------
        pyopencl.Event or None
            The fill's event on OpenCL.

        Raises
        ------
        TargetError
            The target has become read-only or has changed its dtype.
        UnsupportedError
            `wait_for` is given for another kind of tensor.

        Examples
        --------
        >>> tensorfill.prepare_fill(bytearray(4), 255).run()
        """
        return self._launch(wait_for)


@untraced
def prepare_fill(
    x: Any, /, fill_value: Any, *, cast: Cast = "checked", compile_context: Any = None
) -> FillPlan:
    """Do a fill's checks and compiling now, and write nothing until the plan runs.

    Parameters
    ----------
    x : tensor
        The target, as for `fill`.
    fill_value : scalar or array-like
        The plan keeps a copy of it.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.
    compile_context : tensorfill.opencl.CompileContext, optional
        Where an OpenCL array's kernels are compiled and kept.

    Returns
    -------
    FillPlan
        Each call of its `run` fills `x`.

    Raises
    ------
    FillValueError, ShapeError, TargetError, UnsupportedError
        As for `fill`.

    Examples
    --------
    >>> x = np.zeros(3, "uint8")
    >>> plan = tensorfill.prepare_fill(x, 9)
    >>> x
    array([0, 0, 0], dtype=uint8)
    >>> plan.run()
    >>> x
    array([9, 9, 9], dtype=uint8)
    """
    owner = owner_of(x)
    value = value_for(owner, x, fill_value, cast)
    value = value if isinstance(value, np.ndarray) else read_data(value)
    return FillPlan(x, open_region(owner, x, value, is_partial=False)[1].copy(), compile_context)


def _kind_of(x: Tensor) -> Kind:
    return owner if isinstance(owner := owner_of(x), Kind) else host().kind


def _launcher(x: Tensor, value: Array, compile_context: Any) -> Launcher:
    owner, kind = owner_of(x), _kind_of(x)
    if (launch := kind.prepare_fill(x, value, compile_context)) is not None:
        return launch

    def run(wait_for: Any) -> None:
        if wait_for:
            raise UnsupportedError(f"wait_for is for OpenCL arrays, not for {kind.name}")
        if not ("fill" in enabled and kind is owner and kind.try_fill(x, value, None)):
            write(owner, x, value)

    return run
