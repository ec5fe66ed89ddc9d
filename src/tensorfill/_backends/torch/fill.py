"""Fills through torch's operations, with a value that is already exact."""

import numpy as np

from tensorfill._backends.torch.tensors import Tensor, as_integers, from_host, torch_errors
from tensorfill._errors import TargetError
from tensorfill._native import fill_number
from tensorfill._types import Array


def fill(target: Tensor, value: Array, mask: Tensor | None = None) -> None:
    is_number = value.ndim == 0 and _survives(value)
    if is_number and mask is None and fill_number(target, value.item(), None, "exact") is not None:
        return
    integers = as_integers(target)
    if integers is not None:
        target, value = integers, value.view(f"i{value.itemsize}")
    if not (is_number or target.is_nested):
        # torch refuses to copy into an expanded axis, even the same value.
        for axis, stride in enumerate(target.stride()):
            if stride == 0 and target.shape[axis] > 1:
                target = target.narrow(axis, 0, 1)
    if value.ndim and target.is_cpu:
        value = value.copy()  # It may lie in the target, which torch cannot tell from NumPy's view.
    with torch_errors(TargetError, "torch cannot write this tensor"):
        if is_number or (value.ndim == 0 and (integers is not None or target.is_nested)):
            number = value.item() if integers is None else int(value)
            target.fill_(number) if mask is None else target.masked_fill_(mask, number)
        elif mask is None:
            target.copy_(from_host(value).to(target.device))
        elif value.ndim == 0:  # Unlike indexing by the mask, this can be traced.
            target.copy_(from_host(value).to(target.device).where(mask, target))
        else:
            selected = mask.expand(target.shape)
            target[selected] = from_host(value).to(target.device).expand(target.shape)[selected]


def _survives(value: Array) -> bool:
    """Whether torch makes the same item from it as a Python number.

    A flush-to-zero mode loses a subnormal. Tracers and narrow dtypes lose a NaN's sign and payload.
    """
    number = value.item()
    if number != number:
        number = np.nan
    return np.array(number, value.dtype).tobytes() == value.tobytes()
