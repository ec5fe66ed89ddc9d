"""Torch's tensors and dtypes as arguments of a NumPy call."""

import pytest
import torch

import tensorfill


@pytest.mark.parametrize(
    "value", [torch.tensor([[3]], dtype=torch.bfloat16), torch.tensor(3.0, requires_grad=True)]
)
def test_a_tensor_of_one_element_is_a_number(value):
    assert tensorfill.full(2, value, "int8", cast="exact").tobytes() == b"\3\3"


def test_a_torch_dtype_is_a_spelling():
    assert tensorfill.scalar(1.5, torch.bfloat16).dtype == "bfloat16"
