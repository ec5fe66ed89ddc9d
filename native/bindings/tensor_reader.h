// Describes torch tensors without a Python frame for each, and without building against torch.
// It only asks questions: it calls no operator, and takes pointers to host memory only.
#pragma once

#include "arrays.h"
#include "dlpack.h"

namespace tensorfill {

// Python code that resizes the tensor makes this stale.
struct TensorLayout {
  PyArray_Descr* dtype;
  const uint8_t* data;
  bool is_on_host;
  int rank;
  npy_intp sizes[NPY_MAXDIMS], strides[NPY_MAXDIMS];  // Strides are in bytes.
};

enum class Storage {
  kHoldsValues,  // Host memory whose bytes are the tensor's values.
  kOpaque,       // On a device, absent, or lazily negated or conjugated.
  kTooSmall,     // Freed or shrunk under the tensor, which FSDP does.
};

class TensorReader {
 public:
  // `exchange` is the tensor type's __dlpack_c_exchange_api__.
  TensorReader(nb::tuple types, nb::dict dtypes, nb::handle exchange);

  // False unless the object is a strided tensor of one of the types and dtypes.
  bool read(nb::handle object, TensorLayout& layout) const;
  Storage storage_of(nb::handle tensor, const TensorLayout& layout) const;
  bool requires_grad(nb::handle tensor) const;
  // Whether the tensor still has the address and the shape that were read.
  bool is_unchanged(nb::handle tensor, const uint8_t* data, int rank, const npy_intp* shape) const;

 private:
  // Sets all but the dtype.
  bool describe(nb::handle tensor, npy_intp item_bytes, TensorLayout& layout) const;

  nb::tuple types_;
  nb::dict dtypes_;
  const dlpack::ExchangeApi* exchange_ = nullptr;
};

}  // namespace tensorfill
