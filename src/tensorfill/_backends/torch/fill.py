"""Fills through torch's operations, with a value that is already exact."""

from tensorfill._backends.torch.tensors import Tensor, as_integers, from_host
from tensorfill._core.errors import TargetError
from tensorfill._core.types import Array


def fill(target: Tensor, value: Array, mask: Tensor | None = None) -> None:
    integers = as_integers(target)
    if integers is not None:
        target, value = integers, value.view(f"i{value.itemsize}")
    if value.ndim and not target.is_nested:
        # torch refuses to copy into an expanded axis, even the same value.
        for axis, stride in enumerate(target.stride()):
            if stride == 0 and target.shape[axis] > 1:
                target = target.narrow(axis, 0, 1)
    try:
        if value.ndim == 0:
            number = from_host(value).item() if integers is None else int(value)
            target.fill_(number) if mask is None else target.masked_fill_(mask, number)
        elif mask is None:
            target.copy_(from_host(value).to(target.device))
        else:
            selected = mask.expand(target.shape)
            target[selected] = from_host(value).to(target.device).expand(target.shape)[selected]
    except RuntimeError as error:
        if "out of memory" in str(error):
            raise MemoryError(str(error)) from error
        raise TargetError(f"torch cannot write this tensor: {error}") from error
