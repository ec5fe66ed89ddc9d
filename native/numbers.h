// The cast table for binary numbers of up to 64 bits, in integer arithmetic so that the CPU's
// flush-to-zero state has no say. A number that does not fit ends the conversion, and
// _values/rounding.py then raises the error. A property test holds the two equal.
#pragma once

#include "number_format.h"

namespace tensorfill {

inline constexpr NumberFormat kInt64Format = {
    NumberFormat::Kind::kInteger, 8, 8, uint64_t{1} << 63, ~uint64_t{0} >> 1, 0, 0, 0, 0};
inline constexpr NumberFormat kUint64Format = {
    NumberFormat::Kind::kInteger, 8, 8, 0, ~uint64_t{0}, 0, 0, 0, 0};
inline constexpr NumberFormat kFloat64Format = {
    NumberFormat::Kind::kFloat, 8,  8,     uint64_t{1} << 63,
    0x7FEFFFFFFFFFFFFF,         52, -1022, 0x7FF8000000000000,
    0x7FF0000000000000};

struct Conversion {
  const NumberFormat& from;  // Not complex.
  const NumberFormat& to;
  Cast cast;
};

// Returns false, having written nothing, if the number does not fit.
bool convert_number(uint8_t* target, const uint8_t* source, const Conversion& conversion);

// The target is contiguous. Returns how many were converted before one did not fit.
size_t convert_numbers(uint8_t* target, const uint8_t* source, ptrdiff_t source_stride,
                       size_t count, const Conversion& conversion);

}  // namespace tensorfill
