// Plain torch tensors without Python per tensor, and without building against torch. The rule is
// host_view in _backends/torch/tensors.py; this takes its common case and declines the rest.
#pragma once

#include "python.h"

namespace tensorfill::torch {

// The memory of an exact torch.Tensor that is dense, on the CPU and outside autograd; else None.
// The view's base is the tensor.
nb::object view(nb::handle object);

// For a tensor that view() took.
bool is_inference(nb::handle tensor);
void mark_written(nb::handle tensor);
nb::object new_empty(nb::handle tensor, nb::handle shape);

}  // namespace tensorfill::torch

namespace tensorfill {

// An exact NumPy array itself, a plain tensor's view, or None.
inline nb::object plain_memory(nb::handle object) {
  return PyArray_CheckExact(object.ptr()) ? nb::borrow(object) : torch::view(object);
}

}  // namespace tensorfill
