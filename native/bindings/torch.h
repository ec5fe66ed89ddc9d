// Plain torch tensors without Python per tensor, and without building against torch. The rule is
// host_view in _backends/torch/tensors.py; this takes its common case and declines the rest.
#pragma once

#include "arrays.h"

namespace tensorfill::torch {

// The memory of an exact torch.Tensor that is dense, on the CPU and outside autograd; else None.
// The view's base is the tensor.
nb::object view(nb::handle object);

// For a tensor that view() took.
bool is_inference(nb::handle tensor);
void mark_written(nb::handle tensor);

// The NumPy dtype of a torch dtype; null for anything else.
PyArray_Descr* numpy_dtype(nb::handle dtype);

// An uninitialised CPU tensor and its memory. That is None for a large one, whose memory the
// Python adapter chooses, and wherever view() would decline.
struct NewTensor {
  NewTensor(const Shape& shape, nb::handle torch_dtype);
  nb::object tensor, memory = nb::none();
};

}  // namespace tensorfill::torch

namespace tensorfill {

// An exact NumPy array itself, a plain tensor's view, or None.
inline nb::object plain_memory(nb::handle object) {
  return PyArray_CheckExact(object.ptr()) ? nb::borrow(object) : torch::view(object);
}

}  // namespace tensorfill
