// A NumPy array as the padding kernel's result.
#pragma once

#include "../pad.h"
#include "values.h"

namespace tensorfill {

// False unless the result is dense bytes and the value repeats evenly through it. With
// `batch_axes` 1 the result's first axis counts slots, and with 0 it is a single slot.
inline bool describe_canvas(PyArrayObject* result, PyArrayObject* value, int batch_axes,
                            Canvas& canvas) {
  const int rank = PyArray_NDIM(result), value_rank = PyArray_NDIM(value);
  require(PyArray_ISWRITEABLE(result) && PyArray_ITEMSIZE(value) == PyArray_ITEMSIZE(result),
          "the result is read-only or of another dtype than the value");
  if (PyDataType_REFCHK(PyArray_DESCR(result)) || !PyArray_IS_C_CONTIGUOUS(result) ||
      !PyArray_IS_C_CONTIGUOUS(value) || rank <= batch_axes || value_rank > rank ||
      !PyArray_CompareLists(PyArray_DIMS(value), PyArray_DIMS(result) + rank - value_rank,
                            value_rank)) {
    return false;
  }
  canvas = {bytes_of(result),
            static_cast<size_t>(PyArray_ITEMSIZE(result)),
            static_cast<size_t>(batch_axes ? PyArray_DIM(result, 0) : 1),
            rank - batch_axes,
            PyArray_DIMS(result) + batch_axes,
            bytes_of(value),
            static_cast<size_t>(PyArray_NBYTES(value)),
            format_of(PyArray_DESCR(result)),
            Cast::kExact};
  return true;
}

}  // namespace tensorfill
