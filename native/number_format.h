// How a numeric dtype of up to 64 bits lays out its values. The table of formats lives in
// Python (_values/formats.py), which hands each one over at import.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorfill {

// Each mode allows all that the one before it does. kCheckedData is internal: it is kChecked for
// the elements of data, which may round to zero.
enum class Cast { kExact, kChecked, kCheckedData, kTruncate, kSaturate };

struct NumberFormat {
  enum class Kind { kBool, kInteger, kFloat };

  Kind kind;
  size_t bytes;
  size_t item_bytes;  // Twice `bytes` for a complex item: a number and then a zero.
  uint64_t sign_bit;  // 0 when unsigned.
  uint64_t max_bits;  // The largest finite value.

  // Floats only. A format without NaN or infinity has 0 there.
  int mantissa_bits;
  int min_exponent;
  uint64_t nan_bits;
  uint64_t infinity_bits;
};

}  // namespace tensorfill
