// A call's fill_value, where reading it needs no Python. read_value in _ops/arguments.py is the
// rule; whatever that would refuse is declined here.
#pragma once

#include "arrays.h"

namespace tensorfill {

// A single number as one item of a dtype: a plain number, a NumPy scalar, a 0-d array or tensor,
// or a name such as LOWEST that the rule has read before. Invalid if it needs the rule.
struct CommonValue {
  // A null `dtype` lets the number decide.
  CommonValue(nb::handle number, PyArray_Descr* dtype, nb::handle cast);
  CommonValue() = default;
  explicit operator bool() const { return dtype; }
  nb::object as_array() const;

  PyArray_Descr* dtype = nullptr;
  uint8_t bytes[16];
};

// A single number, or an array of items that are plain bytes: a row of plain numbers, a tensor
// that is already of the dtype, or a text that the rule has read before.
class Value {
 public:
  Value(nb::handle given, PyArray_Descr* dtype, nb::handle cast);
  explicit Value(nb::handle array);

  explicit operator bool() const { return dtype_; }
  PyArray_Descr* dtype() const { return dtype_; }
  const CommonValue& number() const { return number_; }
  // Null for a number.
  PyArrayObject* array() const { return reinterpret_cast<PyArrayObject*>(array_.ptr()); }
  nb::object as_array() const { return number_ ? number_.as_array() : array_; }
  const uint8_t* data() const { return number_ ? number_.bytes : bytes_of(array()); }
  bool is_zero() const;
  bool broadcasts_to(int rank, const npy_intp* sizes) const;
  bool overlaps(PyArrayObject* target) const;

 private:
  void read_other(nb::handle given, PyArray_Descr* dtype, nb::handle cast);

  CommonValue number_;
  nb::object array_;
  PyArray_Descr* dtype_ = nullptr;
};

// A `dtype=` argument, or `fallback` for None. False for a spelling that needs the rule.
bool read_dtype(nb::handle spelling, PyArray_Descr* fallback, PyArray_Descr*& dtype);

}  // namespace tensorfill
