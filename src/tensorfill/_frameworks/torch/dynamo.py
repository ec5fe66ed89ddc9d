"""How a call enters a graph of torch.compile. Dynamo interprets `trace` and its helpers.

Dynamo does not look inside `_run`. The compiler's later stages call it on fake tensors, as make_fx
would, and so record only the torch operators that it emits.
"""

import threading
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tensorfill._backends.torch import private
from tensorfill._errors import TensorfillError, UnsupportedError, a_type
from tensorfill._frameworks.traced import FUNCTIONS, RECORDS
from tensorfill._values.quantized import Quantized
from tensorfill._values.symbols import HIGHEST, LOWEST

# A graph's node takes only tensors and literals, so other arguments travel as (tag, content).
_LIMIT, _DTYPE, _QUANTIZED, _RECORD, _TENSOR, _FIRST_ARGUMENT = (
    f"<tensorfill {at}>" for at in range(6)
)
_PYTHON_DTYPES = (bool, int, float, complex)
# What the last call of `_run` in this thread gave, with its tensors left out.
_last = threading.local()
_graph_break = private.find_graph_break()


def trace(name: str | None, title: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Put a call of `FUNCTIONS[name]` into the graph, and return what stands for its result."""
    if name is None:
        _leave_graph(f"tensorfill.{title} works on the host, so it cannot be part of a graph")
    if arguments and isinstance(arguments[0], np.ndarray):
        _leave_graph(f"tensorfill.{title} was given a NumPy array, and it traces only tensors")
    tensors = _run(name, _encode(arguments), _encode(options))
    outline, refusal = _last_outcome()
    if refusal:
        _leave_graph(f"tensorfill.{title} cannot be traced: {refusal}")
    return _rebuild(outline, tensors, arguments)


def _leave_graph(reason: str) -> None:
    """Run the whole call eagerly, or under fullgraph=True fail with the reason."""
    if _graph_break is None:
        torch.compiler.disable(len)(reason)  # Calling any disabled function ends the graph too.
    else:
        _graph_break(msg=reason)


def _encode(value: Any) -> Any:
    """An argument as tensors and literals, which `_decode` turns back."""
    if value is None or isinstance(value, torch.Tensor | torch.dtype | torch.device | torch.Size):
        return value
    if isinstance(value, bool | int | complex | str):
        return value
    if isinstance(value, float):
        return guard_scalar(value)  # It must be known now, to be rounded and checked.
    if value is LOWEST or value is HIGHEST:
        return _LIMIT, value is LOWEST
    if isinstance(value, type | np.dtype):
        return _DTYPE, _name_of_dtype(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:  # Dynamo shows a NumPy scalar as this.
        return _as_tensors(value)
    if isinstance(value, Quantized):
        return _QUANTIZED, _encode((value.value, value.scale, value.zero_point, value.ties))
    if isinstance(value, list | range):
        return [_encode(each) for each in value]
    if isinstance(value, tuple):
        return tuple([_encode(each) for each in value])
    if isinstance(value, dict):
        return {key: _encode(each) for key, each in value.items()}
    if type(value).__name__ in RECORDS and isinstance(value.values, torch.Tensor):
        return _RECORD, (type(value).__name__, _encode(_as_tensors(value._to_parts())))
    _leave_graph(
        "tensorfill traces calls on torch tensors, batches of them, numbers, strings and lists, "
        f"and this {type(value).__name__} is none of those"
    )
    return None


def _as_tensors(parts: Any) -> Any:
    """To Dynamo a NumPy array is an input of the graph, like a tensor."""
    if isinstance(parts, tuple):
        return tuple([_as_tensors(each) for each in parts])
    if not isinstance(parts, np.ndarray):
        return parts
    if _is_exporting():
        _leave_graph(
            "strict export would drop the values of a NumPy scalar, or of a Batch that was made "
            "outside the model; pass tensors or Python numbers, or use strict=False"
        )
    return torch.as_tensor(parts)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """This really runs. Dynamo of torch 2.10 would take the call inside it for always true."""
    return bool(torch.compiler.is_exporting())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_dtype(spelling: Any) -> str:
    return str(np.dtype(spelling))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _last_outcome() -> tuple[Any, str]:
    return _last.outline, _last.refusal


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decode(each) for key, each in value.items()}
    if not isinstance(value, list | tuple):
        return value
    tag = value[0] if value and isinstance(value[0], str) else None
    if tag == _LIMIT:
        return LOWEST if value[1] else HIGHEST
    if tag == _DTYPE:
        return np.dtype(value[1])
    if tag == _QUANTIZED:
        real, scale, zero_point, ties = _decode(value[1])
        return Quantized(real, scale=scale, zero_point=zero_point, ties=ties)
    if tag == _RECORD:
        return RECORDS[value[1][0]]._from_parts(_decode(value[1][1]))
    decoded = [_decode(each) for each in value]
    return decoded if isinstance(value, list) else tuple(decoded)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _run(name: str, arguments: Any, options: Any) -> tuple[Any, ...]:
    """The result's tensors. A node can return nothing else, so the rest is left in `_last`."""
    tensors: list[Any] = []
    _last.outline, _last.refusal = None, ""
    try:
        arguments = _decode(arguments)
        result = FUNCTIONS[name](*arguments, **_decode(options))
        is_first = bool(arguments) and result is arguments[0]
        _last.outline = (_FIRST_ARGUMENT, 0) if is_first else _outline(result, tensors)
    except TensorfillError as error:
        # The "eager" compiler runs this on real tensors. Torch 2.10 does not count a run on fake
        # ones as compiling, but there a new tensor is fake.
        if not (torch.compiler.is_compiling() or private.is_fake(torch.empty(0))):
            raise
        _last.refusal = f"{type(error).__name__}: {error}"
        return ()
    return tuple(tensors)


def _outline(result: Any, tensors: list[Any], is_part: bool = False) -> Any:
    """The result with its tensors moved to `tensors`. Only literals are left."""
    if is_part and isinstance(result, np.ndarray):
        result = torch.from_numpy(result.copy())
    if isinstance(result, torch.Tensor):
        tensors.append(result)
        return _TENSOR, len(tensors) - 1
    if type(result).__name__ in RECORDS:
        if not isinstance(result.values, torch.Tensor):
            return _outline(result.values, tensors)  # This refuses it.
        return _RECORD, (type(result).__name__, _outline(result._to_parts(), tensors, True))
    if isinstance(result, tuple):
        return tuple(_outline(each, tensors, is_part) for each in result)
    if isinstance(result, np.generic) and type(result.item()) in _PYTHON_DTYPES:
        return result.item()
    if result is None or type(result) in _PYTHON_DTYPES:
        return result
    raise UnsupportedError(f"its result is {a_type(result)}", "ask for a tensor with like='torch'")


def _rebuild(outline: Any, tensors: tuple[Any, ...], arguments: tuple[Any, ...]) -> Any:
    """The reverse of `_outline`."""
    if not isinstance(outline, tuple):
        return outline
    tag = outline[0] if outline and isinstance(outline[0], str) else None
    if tag == _FIRST_ARGUMENT:
        return arguments[0]
    if tag == _TENSOR:
        return tensors[outline[1]]
    if tag == _RECORD:
        return RECORDS[outline[1][0]]._from_parts(_rebuild(outline[1][1], tensors, arguments))
    return tuple([_rebuild(each, tensors, arguments) for each in outline])
