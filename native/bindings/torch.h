// Plain torch tensors without Python per tensor, and without building against torch. The rules
// are in _backends/torch/ and _interop/torch.py; this takes their common cases and declines the
// rest.
#pragma once

#include <optional>

#include "arrays.h"
#include "dlpack.h"
#include "fill_value.h"

namespace tensorfill::torch {

// An exact torch.Tensor or Parameter, once the torch adapter has loaded.
bool is_tensor(nb::handle object);

// False before that, and while forward autograd, a tracer or a dispatch mode must see every
// operation. Tensor, NewTensor and full_on are only for when it is true.
bool is_eager();

// A strided tensor of a dtype that NumPy has, on any device that holds bytes.
// Running Python code that could resize the tensor ends this view of it.
class Tensor {
 public:
  static std::optional<Tensor> read(nb::handle object);

  PyArray_Descr* dtype() const { return dtype_; }
  const dlpack::Tensor& layout() const { return layout_; }
  const uint8_t* first_byte() const {
    return static_cast<uint8_t*>(layout_.data) + layout_.byte_offset;
  }
  bool is_contiguous() const;
  bool is_inference() const;
  // A storage can be shrunk under its tensor, which exports all the same.
  bool fits_storage() const;
  // On the CPU, and neither lazily negated nor conjugated.
  bool holds_its_values() const;
  // That, outside autograd and inside its storage.
  bool is_plain_memory() const;
  // If so, an array whose base is the tensor. Otherwise None.
  nb::object memory() const;
  // After a write to memory(), so that a backward pass which saved the old values raises.
  void mark_written() const;
  // These are torch's own operations. They decline if it might not store the value's bits, or
  // refuses. `where` may be None, and `pads` is in torch's order.
  bool fill(const CommonValue& value, nb::handle where) const;
  nb::object pad(nb::handle pads, const CommonValue& value) const;

 private:
  Tensor() = default;
  Extent extent() const;
  bool can_be_masked_by(nb::handle where) const;

  nb::handle object_;
  PyArray_Descr* dtype_;
  dlpack::Tensor layout_;
};

inline std::optional<Tensor> read_if_eager(nb::handle object) {
  return is_tensor(object) && is_eager() ? Tensor::read(object) : std::nullopt;
}

// Tensor::memory, or None.
nb::object view(nb::handle object);

// The NumPy dtype of a torch dtype; null for anything else.
PyArray_Descr* numpy_dtype(nb::handle dtype);
// Whether `device=` names a torch device. It may not exist.
bool is_device(nb::handle device);
bool is_cpu(nb::handle device);

// An uninitialised CPU tensor and its memory. That is None for a large one, whose memory the
// Python adapter chooses, and wherever torch does not give a plain tensor.
struct NewTensor {
  NewTensor(const Shape& shape, PyArray_Descr* dtype);
  nb::object tensor, memory = nb::none();
};

// By torch.full. None if that might not store the value's bits, or fails.
nb::object full_on(nb::handle device, const Shape& shape, const CommonValue& value);

}  // namespace tensorfill::torch

namespace tensorfill {

// An exact NumPy array itself, a plain tensor's view, or None.
inline nb::object plain_memory(nb::handle object) {
  return PyArray_CheckExact(object.ptr()) ? nb::borrow(object) : torch::view(object);
}

// An uninitialised NumPy array or CPU tensor in C order. Invalid where NewTensor declines.
class NewResult {
 public:
  NewResult(const Shape& shape, PyArray_Descr* dtype, bool is_tensor) {
    if (!is_tensor) {
      object_ = memory_ = new_array(dtype, shape.rank, shape.sizes);
    } else if (torch::is_eager()) {
      const torch::NewTensor made(shape, dtype);
      object_ = made.tensor;
      memory_ = made.memory;
    }
  }
  explicit operator bool() const { return !memory_.is_none(); }
  PyArrayObject* memory() const { return as_array(memory_); }
  nb::object object() const { return object_; }

 private:
  nb::object object_, memory_ = nb::none();
};

}  // namespace tensorfill
