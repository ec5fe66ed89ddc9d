"""The native front of a public function. It answers usual calls before the function is entered,
and keeps torch.compile out of the rest."""

import sys
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, TypeVar, cast

from tensorfill import _native
from tensorfill._registry import KERNELS

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _disabled(function: Callable[..., Any]) -> Any:
    return sys.modules["torch"].compiler.disable(function)


def _uncompiled(function: Callable[..., Any]) -> Any:
    """torch.compile would turn our NumPy calls into torch's, which have other rules."""
    return _disabled(function) if "torch._dynamo" in sys.modules else function


def shortcut(primitive: str | None = None) -> Callable[[Function], Function]:
    """The kernel gets every argument in order, and returns None to leave the call to the function.

    The function alone, `__wrapped__`, is the rule, and must take any input.
    """

    def decorate(function: Function) -> Function:
        code = function.__code__
        front = _native.shortcut(
            function,
            None if primitive is None else KERNELS[primitive, "cpu"],
            _uncompiled,
            code.co_varnames[: code.co_argcount + code.co_kwonlyargcount],
            (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()),
            code.co_posonlyargcount,
            code.co_argcount,
        )
        vars(front)["_torchdynamo_disable"] = True  # Or its callers' traces would take it in.
        return cast(Function, update_wrapper(front, function))

    return decorate
