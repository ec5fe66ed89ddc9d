// Making and measuring NumPy arrays.
#pragma once

#include "python.h"

namespace tensorfill {

struct Shape {
  size_t count() const { return PyArray_MultiplyList(sizes, rank); }

  int rank = 0;
  npy_intp sizes[NPY_MAXDIMS];
};

// The bytes from an array's lowest element to the end of its highest.
class Extent {
 public:
  explicit Extent(PyArrayObject* array);
  Extent(const uint8_t* data, int rank, const npy_intp* sizes, const npy_intp* strides,
         PyArray_Descr* dtype);
  bool overlaps(const Extent& other) const { return low_ < other.high_ && other.low_ < high_; }

 private:
  uintptr_t low_, high_;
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
