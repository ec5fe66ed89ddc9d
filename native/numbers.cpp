#include "numbers.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "dispatch.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are read by their low bytes");

namespace tensorfill {
namespace {

using Kind = NumberFormat::Kind;
using Bits = std::optional<uint64_t>;

constexpr size_t kMinVectorisedCount = 4;

// The magnitude is significand * 2^exponent, unless the number is infinite or NaN.
struct Number {
  enum class Special { kNo, kInfinity, kNan };
  bool negative;
  uint64_t significand;
  int exponent = 0;
  Special special = Special::kNo;
};
using Special = Number::Special;

int bit_length(uint64_t bits) { return bits ? 64 - __builtin_clzll(bits) : 0; }

bool has_negative_zero(const NumberFormat& format) {
  return format.sign_bit && format.nan_bits != format.sign_bit;
}

Number decode(uint64_t bits, const NumberFormat& format) {
  const bool negative = bits & format.sign_bit;
  if (format.kind == Kind::kBool) return {false, bits != 0};
  if (format.kind == Kind::kInteger) {
    const uint64_t low = bits & format.max_bits;
    return {negative, negative ? format.sign_bit - low : low};
  }
  const uint64_t magnitude = bits & (format.sign_bit - 1);
  if (magnitude > format.max_bits) {
    return {negative, 0, 0, magnitude == format.infinity_bits ? Special::kInfinity : Special::kNan};
  }
  if (negative && !magnitude && !has_negative_zero(format)) return {false, 0, 0, Special::kNan};
  const int binade = std::max(static_cast<int>(magnitude >> format.mantissa_bits) - 1, 0);
  return {negative, magnitude - (static_cast<uint64_t>(binade) << format.mantissa_bits),
          binade + format.min_exponent - format.mantissa_bits};
}

// The whole part of a finite magnitude, and how the rest compares with one half.
struct Split {
  uint64_t whole;
  bool overflows, inexact, rounds_up;
};

Split split(uint64_t significand, int exponent) {
  if (!significand) return {0, false, false, false};
  if (exponent >= 0) {
    const bool overflows = bit_length(significand) + exponent > 64;
    return {overflows ? 0 : significand << exponent, overflows, false, false};
  }
  if (exponent < -64) return {0, false, true, false};
  const uint64_t whole = exponent == -64 ? 0 : significand >> -exponent;
  const uint64_t rest = significand << (64 + exponent), half = uint64_t{1} << 63;
  return {whole, false, rest != 0, rest > half || (rest == half && (whole & 1))};
}

Bits encode_bool(const Number& number, Cast cast) {
  const Split parts = split(number.significand, number.exponent);
  if (number.special == Special::kNo && !number.significand) return 0;
  const bool is_one = parts.whole == 1 && !parts.inexact && !number.negative;
  return is_one || cast >= Cast::kTruncate ? Bits(1) : std::nullopt;
}

Bits encode_integer(const Number& number, const NumberFormat& format, Cast cast) {
  Split parts = split(number.significand, number.exponent);
  if (parts.inexact && cast < Cast::kTruncate) return {};
  const uint64_t limit = number.negative ? format.sign_bit : format.max_bits;
  if (number.special == Special::kInfinity || parts.overflows || parts.whole > limit) {
    if (cast != Cast::kSaturate) return {};
    parts.whole = limit;
  }
  return (number.negative ? -parts.whole : parts.whole) & (format.max_bits | format.sign_bit);
}

Bits encode_float(const Number& number, const NumberFormat& format, Cast cast) {
  const uint64_t sign = number.negative ? format.sign_bit : 0;
  if (number.special == Special::kNan) {
    return format.nan_bits ? Bits(format.nan_bits | sign) : std::nullopt;
  }
  if (number.special == Special::kInfinity && format.infinity_bits) {
    return format.infinity_bits | sign;
  }
  const bool is_zero = number.special == Special::kNo && !number.significand;
  if (is_zero) return has_negative_zero(format) ? sign : 0;
  if (number.negative && !format.sign_bit) return {};

  uint64_t magnitude = ~uint64_t{0};
  if (number.special == Special::kNo) {
    const int exponent =
        std::max(bit_length(number.significand) - 1 + number.exponent, format.min_exponent);
    const Split steps =
        split(number.significand, number.exponent - exponent + format.mantissa_bits);
    if (steps.inexact && cast == Cast::kExact) return {};
    magnitude = (static_cast<uint64_t>(exponent - format.min_exponent) << format.mantissa_bits) +
                steps.whole + steps.rounds_up;
  }
  if (magnitude > format.max_bits) {
    return cast == Cast::kSaturate ? Bits(format.max_bits | sign) : std::nullopt;
  }
  if (magnitude) return magnitude | sign;
  if (cast < Cast::kCheckedData) return {};
  return has_negative_zero(format) ? sign : 0;
}

Bits encode(uint64_t bits, const Conversion& conversion) {
  const auto& [from, to, cast] = conversion;
  // The same float format keeps its bits, and so a NaN its payload.
  if (from.kind == Kind::kFloat && to.kind == Kind::kFloat && from.max_bits == to.max_bits &&
      from.min_exponent == to.min_exponent && from.sign_bit == to.sign_bit) {
    return bits;
  }
  const Number number = decode(bits, from);
  if (to.kind == Kind::kFloat) return encode_float(number, to, cast);
  if (number.special == Special::kNan) return {};
  return to.kind == Kind::kBool ? encode_bool(number, cast) : encode_integer(number, to, cast);
}

// Each size is a constant, so that the compiler makes a single move of each memcpy.
void copy_number(void* target, const void* source, size_t bytes) {
  if (bytes == 8) return void(std::memcpy(target, source, 8));
  if (bytes == 4) return void(std::memcpy(target, source, 4));
  if (bytes == 2) return void(std::memcpy(target, source, 2));
  std::memcpy(target, source, 1);
}

}  // namespace

bool convert_number(uint8_t* target, const uint8_t* source, const Conversion& conversion) {
  const NumberFormat& to = conversion.to;
  uint64_t source_bits = 0;
  copy_number(&source_bits, source, conversion.from.bytes);
  const Bits bits = encode(source_bits, conversion);
  if (!bits) return false;
  copy_number(target, &*bits, to.bytes);
  if (to.item_bytes > to.bytes) std::memset(target + to.bytes, 0, to.bytes);
  return true;
}

size_t convert_numbers(uint8_t* target, const uint8_t* source, ptrdiff_t source_stride,
                       size_t count, const Conversion& conversion) {
  const auto& [from, to, cast] = conversion;
  const bool vectorises =
      source_stride == static_cast<ptrdiff_t>(from.bytes) && count >= kMinVectorisedCount;
  for (size_t first = 0; first < count; first += kConvertBlock) {
    const size_t last = std::min(count, first + kConvertBlock);
    if (vectorises && active_loops().convert_ordinary({target + first * to.item_bytes,
                                                       source + first * from.bytes, last - first,
                                                       from, to, cast})) {
      continue;
    }
    for (size_t i = first; i < last; ++i) {
      const uint8_t* number = source + static_cast<ptrdiff_t>(i) * source_stride;
      if (!convert_number(target + i * to.item_bytes, number, conversion)) return i;
    }
  }
  return count;
}

}  // namespace tensorfill
