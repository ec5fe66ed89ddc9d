"""The decorators of public functions. They fit an error's advice to the call's own options, and
decide what torch.compile does with the call.

Left alone, torch.compile would turn the NumPy calls inside tensorfill into torch's, which round
differently. This file is loaded by every program, so it imports nothing of torch. It looks for the
name of Dynamo's module, and touches nothing in it: no public test is as cheap for a program that
never compiles, and every small call pays for this one.
"""

from collections.abc import Callable, Collection
from functools import cache, wraps
from sys import modules
from typing import Any, TypeVar, cast

from tensorfill._errors import TensorfillError, keep_advice_for
from tensorfill._frameworks.traced import FUNCTIONS, RECORDS
from tensorfill._imports import load

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)


def is_eager() -> bool:
    """False while Dynamo interprets the caller, which must then not call into C++."""
    return "torch._dynamo" not in modules or not modules["torch"].compiler.is_dynamo_compiling()


def traceable(function: Function) -> Function:
    """Under torch.compile, run the function on fake tensors so that its operators are recorded."""
    FUNCTIONS[function.__qualname__] = function
    return _shielded(function, function.__qualname__)


def untraced(function: Function) -> Function:
    """Under torch.compile, end the graph and run the function as it would run outside."""
    return _shielded(function, None)


def untraced_with(*options: str) -> Callable[[Function], Function]:
    """As `untraced`, for a method whose options were given when its object was made."""
    return lambda function: _shielded(function, None, options)


def traceable_record(kind: Record) -> Record:
    """Let instances enter and leave traced calls, through `_to_parts` and `_from_parts`.

    That is only for an instance whose `values` are a torch tensor.
    """
    RECORDS[kind.__name__] = kind
    return kind


@cache
def _disabled(function: Callable[..., Any]) -> Any:
    return modules["torch"].compiler.disable(function)


def _is_hooking_frames() -> Any:
    """The first call puts torch's own function in this one's place."""
    global _is_hooking_frames  # noqa: PLW0603
    _is_hooking_frames = load("tensorfill._backends.torch.private:is_hooking_frames")
    return _is_hooking_frames()


def _shielded(
    function: Function, traced_name: str | None, more_options: Collection[str] = ()
) -> Function:
    title = function.__qualname__.lstrip("_")
    code = function.__code__
    known_options = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], *more_options}

    def call(*arguments: Any, **options: Any) -> Any:
        may_compile = "torch._dynamo" in modules
        if may_compile and modules["torch"].compiler.is_dynamo_compiling():
            # Dynamo executes an import while it traces, so this works on the first call too.
            from tensorfill._frameworks.torch import dynamo

            # Dynamo cannot resume in a loop, so after a graph break this frame runs eagerly.
            for name in (traced_name,):
                result = dynamo.trace(name, title, arguments, options)
            return result
        try:
            if may_compile and _is_hooking_frames():
                return _disabled(function)(*arguments, **options)
            return function(*arguments, **options)
        except TensorfillError as error:
            keep_advice_for(error, known_options)
            raise
        except RuntimeError as error:
            # Any of torch's operators may run out of memory, so that is translated here, once.
            tensors = modules.get("tensorfill._backends.torch.tensors")
            if tensors is not None and not isinstance(error, MemoryError):
                tensors.check_not_out_of_memory(error)
            raise

    # Dynamo keeps what it has compiled or skipped by code object, so each function has its own.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(Function, wraps(function)(call))
