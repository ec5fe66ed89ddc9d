// The fast path for a call's fill_value. tensorfill._values.conversion.encode takes any value.
#pragma once

#include "arrays.h"

namespace tensorfill {

// The value as an array of `dtype`, or of its own dtype if that is null. It takes a number, a list
// of numbers, an array that is already of the dtype, and any object for the object dtype. It gives
// None for other values, and for any that `cast` forbids. It runs no Python code.
nb::object try_value(nb::handle given, PyArray_Descr* dtype, nb::handle cast);

}  // namespace tensorfill
