// Reading Python numbers. Nothing here runs Python code or changes a reference count, so the
// pool's workers may use it while the caller holds the GIL.
#pragma once

#include <optional>

#include "../numbers.h"
#include "python.h"

namespace tensorfill {

// Null for a dtype that the native rule does not cover.
const NumberFormat* format_of(PyArray_Descr* dtype);

// For an exact bool, an int that fits int64, a float or a real NumPy scalar; otherwise null.
PyArray_Descr* dtype_of_number(PyObject* object);

std::optional<Cast> find_cast(PyObject* name);
Cast as_cast(nb::handle name);

// A plain number as one item of a dtype. Invalid if anything about it needs the Python rule.
struct CommonValue {
  // `dtype` is any spelling, or None to let the number decide.
  CommonValue(nb::handle number, nb::handle dtype, nb::handle cast);
  CommonValue(nb::handle number, PyArray_Descr* dtype, nb::handle cast);
  explicit operator bool() const { return dtype; }
  nb::object as_array() const;

  PyArray_Descr* dtype = nullptr;
  uint8_t bytes[16];
};

// A list or tuple of plain numbers as a vector. None if anything about it needs the Python rule.
nb::object common_row(nb::handle numbers, PyArray_Descr* dtype, nb::handle cast);

struct ObjectConversion {
  const NumberFormat& to;
  Cast cast;
  // The format was guessed from a first int or float, so decline what would have changed it.
  bool guessed;
};

// Returns how many were converted before one was declined.
size_t convert_objects(uint8_t* target, PyObject* const* objects, size_t count,
                       const ObjectConversion& conversion);

}  // namespace tensorfill
