"""Torch's types for the annotations of public functions. Only a type checker imports this."""

from typing import Literal, TypeAlias

import torch

TorchTensor: TypeAlias = torch.Tensor
TorchDType: TypeAlias = torch.dtype
TorchLike: TypeAlias = Literal["torch"]
