// Making and measuring NumPy arrays.
#pragma once

#include "python.h"

namespace tensorfill {

struct Shape {
  size_t count() const { return PyArray_MultiplyList(sizes, rank); }
  // Whether its bytes fit 63 bits, with any axis of no elements left out.
  bool fits(size_t item_bytes) const;

  int rank = 0;
  npy_intp sizes[NPY_MAXDIMS];
};

// The bytes from an array's lowest element to the end of its highest.
class Extent {
 public:
  explicit Extent(PyArrayObject* array);
  Extent(const uint8_t* data, int rank, const npy_intp* sizes, const npy_intp* strides,
         size_t item_bytes);
  size_t bytes() const { return high_ - low_; }
  bool overlaps(const Extent& other) const { return low_ < other.high_ && other.low_ < high_; }

 private:
  uintptr_t low_, high_;
};

// The data of a dense int64 array, which must have `count` elements unless that is negative.
const int64_t* as_indices(nb::handle object, npy_intp count = -1);

bool broadcasts_to(PyArrayObject* operand, int rank, const npy_intp* sizes);

// From an exact int or a NumPy integer that fits 64 bits.
bool read_integer(PyObject* object, npy_intp& value);

// From such an integer, or a tuple or list of them. False for anything else, or a negative size.
bool read_sizes(nb::handle object, Shape& shape);

inline bool read_shape(nb::handle object, size_t item_bytes, Shape& shape) {
  return read_sizes(object, shape) && shape.fits(item_bytes);
}

// Uninitialised, and in C order without `strides`. A large one comes from the recycling allocator.
nb::object new_array(PyArray_Descr* dtype, int rank, const npy_intp* sizes,
                     const npy_intp* strides = nullptr);

// `axes` give the memory order, outermost first, or are None for C order.
nb::object new_array(PyArray_Descr* dtype, const Shape& shape, nb::handle axes);

// A writable array over memory that `owner` keeps alive. Strides are in bytes.
nb::object new_view(PyArray_Descr* dtype, int rank, const npy_intp* sizes, const npy_intp* strides,
                    const void* data, nb::handle owner);

nb::object as_tuple(const npy_intp* sizes, int count);

}  // namespace tensorfill
