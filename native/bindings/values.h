// Reading Python numbers. Nothing here runs Python code or changes a reference count, so the
// pool's workers may use it while the caller holds the GIL.
#pragma once

#include <optional>

#include "../numbers.h"
#include "python.h"

namespace tensorfill {

// Null for a dtype that the native rule does not cover.
const NumberFormat* format_of(PyArray_Descr* dtype);

// The registered instance, for the type number of a dtype that has a format.
PyArray_Descr* known_dtype(int type_number);

// For an exact bool, an int that fits int64, a float or a real NumPy scalar; otherwise null.
PyArray_Descr* dtype_of_number(PyObject* object);

std::optional<Cast> find_cast(PyObject* name);
Cast as_cast(nb::handle name);

// For an object that dtype_of_number takes.
bool convert_object(uint8_t* target, PyObject* object, const NumberFormat& to, Cast cast);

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
