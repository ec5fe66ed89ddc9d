"""Whole calls that the native core answers before their Python function is entered."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

from tensorfill import _native
from tensorfill._registry import KERNELS

Function = TypeVar("Function", bound=Callable[..., Any])


def shortcut(primitive: str) -> Callable[[Function], Function]:
    """The kernel gets every argument in order, and returns None to leave the call to the function.

    The function alone, `__wrapped__`, is the rule: it gives the same result for any input.
    """

    def decorate(function: Function) -> Function:
        code = function.__code__
        front = _native.shortcut(
            function,
            KERNELS[primitive, "cpu"],
            code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()),
            code.co_posonlyargcount,
            code.co_argcount,
        )
        return cast(Function, update_wrapper(front, function))

    return decorate
