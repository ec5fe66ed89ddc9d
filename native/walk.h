// A walk over a target, a value and a mask in step, reduced to the fewest axes. Every back end
// that works on strided memory starts from this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorfill {

inline constexpr int kMaxRank = 64;

// Holds a distance in bytes for each of the target, the value and the mask.
struct Steps {
  ptrdiff_t target, value, mask;

  void add(const Steps& other, ptrdiff_t times) {
    target += other.target * times;
    value += other.value * times;
    mask += other.mask * times;
  }
};

struct Axis {
  ptrdiff_t size;
  Steps strides;
};

struct Walk {
  // Drops axes of one element, makes the target's strides positive and ascending, and joins
  // neighbours that continue each other. Sizes must be positive. An axis on which the target
  // stands still is dropped too: the value and the mask must not move along it.
  void simplify();

  Steps start = {0, 0, 0};
  int rank = 0;
  Axis axes[kMaxRank];
};

}  // namespace tensorfill
