// From NumPy arrays to the fill kernel.
#pragma once

#include "fill_value.h"

namespace tensorfill {

// `value` is of the target's dtype. Neither it nor the mask may overlap the target.
void write(PyArrayObject* target, const Value& value, PyArrayObject* mask = nullptr);

}  // namespace tensorfill
