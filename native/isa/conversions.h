// Branch-free conversion of ordinary numbers, written for the compiler to vectorise. A block is
// widened to int64 or to float64 bits and then narrowed. A subnormal source, an infinity, a NaN or
// a value out of range only raises a flag, and the caller redoes that block a number at a time.
#pragma once

#include "vectors.h"

namespace tensorfill {
namespace {

using Kind = NumberFormat::Kind;

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleMinExponent = -1022;
constexpr uint64_t kDoubleSignBit = uint64_t{1} << 63;

// Returns all ones if left < right, or else zero. SSE2 cannot compare 64-bit lanes, but both
// operands are below 2^63, so the sign of their difference tells.
TENSORFILL_INLINE uint64_t is_below(uint64_t left, uint64_t right) {
  return -((left - right) >> 63);
}

// What to add to a magnitude, once its mantissa is 52 bits wide, to rebias it as a float64.
TENSORFILL_INLINE uint64_t rebias(const NumberFormat& format) {
  return static_cast<uint64_t>(format.min_exponent - kDoubleMinExponent) << kDoubleMantissaBits;
}

template <class Bits>
bool widen(uint64_t* __restrict wide, const uint8_t* source, size_t count,
           const NumberFormat from) {
  const uint64_t value_bits = from.sign_bit ? from.sign_bit - 1 : ~uint64_t{0};
  uint64_t unusual = 0;
  if (from.kind != Kind::kFloat) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits = load<Bits>(source + i * sizeof(Bits));
      unusual |= bits & ~(from.max_bits | from.sign_bit);
      if (sizeof(Bits) == 8) unusual |= bits & ~from.sign_bit & kDoubleSignBit;
      wide[i] = (bits ^ from.sign_bit) - from.sign_bit;
    }
    return !unusual;
  }
  const int shift = kDoubleMantissaBits - from.mantissa_bits;
  const int sign_shift = from.sign_bit ? __builtin_clzll(from.sign_bit) : 0;
  const uint64_t min_normal = uint64_t{1} << from.mantissa_bits, bias = rebias(from);
  const uint64_t sign_alone_is_nan = from.nan_bits == from.sign_bit ? from.sign_bit : 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = load<Bits>(source + i * sizeof(Bits));
    const uint64_t magnitude = bits & value_bits, nonzero = is_below(0, magnitude);
    unusual |= (is_below(magnitude, min_normal) & nonzero) | is_below(from.max_bits, magnitude) |
               (bits & sign_alone_is_nan & ~nonzero);
    wide[i] = (((magnitude << shift) + bias) & nonzero) | ((bits & from.sign_bit) << sign_shift);
  }
  return !unusual;
}

bool integers_to_doubles(uint64_t* wide, size_t count) {
  uint64_t unusual = 0;
  for (size_t i = 0; i < count; ++i) {
    unusual |= (wide[i] + (uint64_t{1} << 31)) >> 32;
    const double exact = static_cast<int32_t>(wide[i]);
    __builtin_memcpy(wide + i, &exact, sizeof exact);
  }
  return !unusual;
}

// Rewrites the numbers that lie below the target's smallest normal one. It is a pass of its own
// because it shifts each lane by a different count, which is slower and which most blocks lack.
template <class Bits>
bool narrow_tiny(uint8_t* __restrict target, const uint64_t* wide, size_t count,
                 const NumberFormat to, Cast cast) {
  constexpr uint64_t kLeadingBit = uint64_t{1} << kDoubleMantissaBits;
  const uint64_t min_normal = rebias(to) + kLeadingBit;
  const uint64_t shift_at_exponent_zero =
      (min_normal >> kDoubleMantissaBits) + kDoubleMantissaBits - to.mantissa_bits;
  const uint64_t refuses_rounding = cast == Cast::kExact ? ~uint64_t{0} : 0;
  const uint64_t refuses_zero = cast < Cast::kCheckedData ? ~uint64_t{0} : 0;
  uint64_t unusual = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t magnitude = wide[i] & ~kDoubleSignBit;
    const uint64_t is_tiny = is_below(magnitude, min_normal) & is_below(0, magnitude);
    const uint64_t significand = (magnitude & (kLeadingBit - 1)) | kLeadingBit;
    // Every shift past 54 gives zero, so a longer one can stop at 63.
    const uint64_t wanted = shift_at_exponent_zero - (magnitude >> kDoubleMantissaBits);
    const uint64_t shift = (wanted | is_below(63, wanted)) & 63;
    const uint64_t whole = significand >> shift, rest = significand - (whole << shift);
    // Adding the last kept bit lifts a tie above one half only if that bit is odd.
    const uint64_t doubled = 2 * rest + (whole & 1);
    const uint64_t rounded = whole + ((doubled - (is_below(0, doubled) & 1)) >> shift);
    unusual |= is_tiny & ((rest & refuses_rounding) | (is_below(rounded, 1) & refuses_zero));
    const uint64_t bits = rounded | (to.sign_bit & -(wide[i] >> 63));
    uint8_t* number = target + i * sizeof(Bits);
    store(number, static_cast<Bits>((bits & is_tiny) | (load<Bits>(number) & ~is_tiny)));
  }
  return !unusual;
}

template <class Bits>
bool narrow(uint8_t* __restrict target, const uint64_t* wide, size_t count, const NumberFormat to,
            Cast cast) {
  uint64_t unusual = 0;
  if (to.kind != Kind::kFloat) {
    const uint64_t all_bits = to.max_bits | to.sign_bit;
    const uint64_t outside = ~all_bits | (to.sign_bit ? 0 : kDoubleSignBit);
    for (size_t i = 0; i < count; ++i) {
      unusual |= (wide[i] + to.sign_bit) & outside;
      store(target + i * sizeof(Bits), static_cast<Bits>(wide[i] & all_bits));
    }
    return !unusual;
  }
  const int shift = kDoubleMantissaBits - to.mantissa_bits;
  const int sign_shift = to.sign_bit ? __builtin_clzll(to.sign_bit) : 0;
  const uint64_t dropped = (uint64_t{1} << shift) - 1, bias = rebias(to);
  const uint64_t min_normal = bias + (uint64_t{1} << kDoubleMantissaBits);
  const uint64_t max_finite = bias + (to.max_bits << shift);
  const bool is_symmetric = to.sign_bit && to.nan_bits != to.sign_bit;
  const uint64_t refused =
      (cast == Cast::kExact ? dropped : 0) | (is_symmetric ? 0 : kDoubleSignBit);
  uint64_t has_tiny = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t magnitude = wide[i] & ~kDoubleSignBit, nonzero = is_below(0, magnitude);
    has_tiny |= is_below(magnitude, min_normal) & nonzero;
    unusual |= is_below(max_finite, magnitude) | (wide[i] & refused);
    const uint64_t to_even = dropped / 2 + ((magnitude >> shift) & dropped & 1);
    const uint64_t rounded = ((magnitude - bias + to_even) >> shift) & nonzero;
    store(target + i * sizeof(Bits),
          static_cast<Bits>(rounded | ((wide[i] & kDoubleSignBit) >> sign_shift)));
  }
  return !unusual && (!has_tiny || narrow_tiny<Bits>(target, wide, count, to, cast));
}

template <class Action>
TENSORFILL_INLINE bool with_bits_type(size_t bytes, const Action& action) {
  if (bytes == 1) return action(uint8_t{});
  if (bytes == 2) return action(uint16_t{});
  return bytes == 4 ? action(uint32_t{}) : action(uint64_t{});
}

bool convert_ordinary(const NumberBlock& block) {
  const bool from_float = block.from.kind == Kind::kFloat, to_float = block.to.kind == Kind::kFloat;
  if ((from_float && !to_float) || block.to.item_bytes != block.to.bytes) return false;
  uint64_t wide[kConvertBlock];
  const auto widen_block = [&](auto bits) {
    return widen<decltype(bits)>(wide, block.source, block.count, block.from);
  };
  const auto narrow_block = [&](auto bits) {
    return narrow<decltype(bits)>(block.target, wide, block.count, block.to, block.cast);
  };
  return with_bits_type(block.from.bytes, widen_block) &&
         (from_float == to_float || integers_to_doubles(wide, block.count)) &&
         with_bits_type(block.to.bytes, narrow_block);
}

}  // namespace
}  // namespace tensorfill
