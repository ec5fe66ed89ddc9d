"""Every use of torch's private names. Without any one of them, results are slower but the same."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch

from tensorfill._types import Shape, Tensor


def _find(path: str) -> Any:
    try:
        return attrgetter(path)(torch)
    except AttributeError:
        return None


def _always() -> bool:
    return True


def _find_interception() -> Callable[[], bool]:
    """Torch has no public way to ask whether anything watches its operators."""
    is_jit_tracing = _find("_C._is_tracing")
    dispatch_modes = _find("_C._len_torch_dispatch_stack")
    function_modes = _find("_C._len_torch_function_stack")
    has_transform = _find("_C._are_functorch_transforms_active")
    has_key = _find("_C._dispatch_tls_is_dispatch_key_included")
    before_dispatch = _find("DispatchKey.PreDispatch")
    dual_level = _find("autograd.forward_ad._current_level")
    needed = is_jit_tracing, dispatch_modes, function_modes, has_transform, has_key
    if any(each is None for each in (*needed, before_dispatch, dual_level)):
        return _always  # Then everything goes through torch's operators.
    forward_ad = torch.autograd.forward_ad

    def is_intercepted() -> bool:
        return bool(
            dispatch_modes()
            or has_transform()
            or is_jit_tracing()
            or forward_ad._current_level >= 0
            # A default device is a function mode too, and it need not see anything.
            or (function_modes() and has_key(before_dispatch))
        )

    return is_intercepted


# Whether a tracer, a dispatch mode, a function transform or forward autograd is active.
is_intercepted = _find_interception()

# Whether torch.compile would take over the next Python frame. It is asked from eager code.
is_hooking_frames: Callable[[], Any] = (
    _find("_C._dynamo.eval_frame.get_eval_frame_callback") or _always
)
_is_transforming: Callable[[], bool] = _find("_C._are_functorch_transforms_active") or _always
is_jit_tracing: Callable[[], bool] = _find("_C._is_tracing") or torch.jit.is_tracing
_HAS_BASE = _find("Tensor._base") is not None
_unsafe_view = _find("ops.aten._unsafe_view.default")


def is_fake(x: Tensor) -> bool:
    """Whether a tracer made `x` without values. Reading such a tensor fails, but obscurely."""
    kinds = _find("_subclasses.FakeTensor"), _find("_subclasses.functional_tensor.FunctionalTensor")
    return isinstance(x, tuple(filter(None, kinds)))


def find_graph_break() -> Any:
    """The call that ends a graph with a message. The public way gives no reason of our choosing.

    Looking for it imports Dynamo, which takes a second, so it is not a constant of this module.
    """
    return _find("_dynamo.graph_break")


def base_of(x: Tensor) -> Tensor | None:
    """The tensor of which `x` is a view. Without the private name, `x` stands in for it."""
    return x._base if _HAS_BASE else x


def is_transformed(x: Tensor) -> bool:
    """Whether vmap or another function transform has wrapped `x`."""
    return _is_transforming() and torch.func.debug_unwrap(x) is not x


def refuses_other_dtype(x: Tensor) -> bool:
    """Whether `x` is under vmap in a torch, such as 2.10, that cannot view it as another dtype."""
    has_kernel = _find("_C._dispatch_has_kernel_for_dispatch_key") if is_transformed(x) else None
    return has_kernel is not None and not has_kernel("aten::view.dtype", "FuncTorchBatched")


def may_be_written(x: Tensor) -> bool:
    """Whether autograd is sure to allow a write. It refuses some views, as those of `split`."""
    if base_of(x) is None:
        return True
    origin_of, plain = (
        _find("_C._autograd._get_creation_meta"),
        _find("_C._autograd.CreationMeta.DEFAULT"),
    )
    return _HAS_BASE and origin_of is not None and bool(origin_of(x) == plain)


def views_a_leaf(x: Tensor) -> bool:
    """Without this, torch itself refuses the write, with a message that names no way out."""
    base = x._base if _HAS_BASE else None
    return base is not None and bool(base.is_leaf)


def reshape_unshared(x: Tensor, shape: Shape) -> Tensor:
    """A dense `x` that nobody else holds, in another shape. Autograd allows less on a view."""
    return x.view(shape).clone() if _unsafe_view is None else _unsafe_view(x, shape)


def direct_apply(function: Any) -> Callable[..., Any]:
    """`function.apply` without the half of its time that is for transforms, if none is active."""
    base = _find("_C._FunctionBase")
    found = None if base is None else vars(base).get("apply")
    return function.apply if found is None else found.__get__(None, function)  # type: ignore[no-any-return]


def new_shared_storage(size: int) -> Any:
    """The call that default_collate makes. The public route allocates twice and copies."""
    if (allocate := _find("UntypedStorage._new_shared")) is not None:
        return allocate(size)
    return torch.UntypedStorage(size).share_memory_()


def checked(x: Tensor, is_valid: Tensor, message: str) -> Tensor:
    """`x`, after a check that stays in a graph and does not wait for a device."""
    check = _find("_assert_async")
    if check is None or _is_transforming() or torch.jit.is_tracing():
        # vmap has no rule for the assertion and jit.trace drops it, but both keep a bad index.
        index = is_valid.all().logical_not().long().reshape(1)
        return x + torch.zeros(1, dtype=x.dtype, device=x.device).gather(0, index)[0]
    check(is_valid.all(), message)
    return x


def is_out_of_memory(error: BaseException) -> bool:
    """On the CPU, only the text tells. If that changes, the error has another of our classes."""
    signs = "DefaultCPUAllocator|bad_alloc|out of memory|size calculation overflowed"
    return isinstance(error, torch.OutOfMemoryError) or bool(re.search(signs, str(error)))
