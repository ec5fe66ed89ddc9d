// Making NumPy arrays.
#pragma once

#include "python.h"

namespace tensorfill {

struct Shape {
  size_t count() const { return PyArray_MultiplyList(sizes, rank); }

  int rank = 0;
  npy_intp sizes[NPY_MAXDIMS];
};

// From a plain int, or a tuple or list of them. False for anything else, and for a shape whose
// bytes would not fit 63 bits.
bool read_shape(nb::handle object, size_t item_bytes, Shape& shape);

// In C order and uninitialised. A large one comes from the recycling allocator.
nb::object new_array(PyArray_Descr* dtype, int rank, const npy_intp* sizes);

// A writable array over memory that `owner` keeps alive. Strides are in bytes.
nb::object new_view(PyArray_Descr* dtype, int rank, const npy_intp* sizes, const npy_intp* strides,
                    const void* data, nb::handle owner);

nb::object as_tuple(const npy_intp* sizes, int count);

}  // namespace tensorfill
