// From NumPy arrays to the fill kernel.
#pragma once

#include <algorithm>

#include "values.h"

namespace tensorfill {

// A value's bytes, and the array that shapes them unless they are one item.
struct Value {
  Value(PyArrayObject* array) : dtype(PyArray_DESCR(array)), data(bytes_of(array)), array(array) {}
  Value(const CommonValue& number) : dtype(number.dtype), data(number.bytes) {}

  bool is_zero() const {
    const size_t bytes = array ? PyArray_NBYTES(array) : PyDataType_ELSIZE(dtype);
    return (!array || PyArray_IS_C_CONTIGUOUS(array)) &&
           std::all_of(data, data + bytes, [](uint8_t byte) { return byte == 0; });
  }

  PyArray_Descr* dtype;
  const uint8_t* data;
  PyArrayObject* array = nullptr;
};

bool broadcasts_to(PyArrayObject* operand, PyArrayObject* target);

// `value` is of the target's dtype. Neither it nor the mask may overlap the target.
void write(PyArrayObject* target, const Value& value, PyArrayObject* mask = nullptr);

}  // namespace tensorfill
