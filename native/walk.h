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

  // A row is all of axis 0, and a stack is some rows that are neighbours along axis 1. This calls
  // `visit(offsets, rows)` for the stacks that make up rows [first, last). It needs two axes.
  template <class Visit>
  void for_each_stack(size_t first, size_t last, const Visit& visit) const {
    if (first == last) return;
    ptrdiff_t index[kMaxRank];
    Steps at = start;
    size_t rest = first;
    for (int axis = 1; axis < rank; rest /= axes[axis++].size) {
      at.add(axes[axis].strides, index[axis] = rest % axes[axis].size);
    }
    for (size_t left = last - first;;) {
      const size_t room = axes[1].size - index[1], rows = left < room ? left : room;
      visit(at, rows);
      if ((left -= rows) == 0) return;
      int axis = 1;
      do {
        at.add(axes[axis].strides, -index[axis]);
        index[axis++] = 0;
      } while (index[axis] + 1 == axes[axis].size);
      ++index[axis];
      at.add(axes[axis].strides, 1);
    }
  }

  Steps start = {0, 0, 0};
  int rank = 0;
  Axis axes[kMaxRank];
};

}  // namespace tensorfill
