#include "walk.h"

namespace tensorfill {
namespace {

bool continues(const Axis& inner, const Axis& outer) {
  return outer.strides.target == inner.strides.target * inner.size &&
         outer.strides.value == inner.strides.value * inner.size &&
         outer.strides.mask == inner.strides.mask * inner.size;
}

}  // namespace

void Walk::simplify() {
  int sorted = 0;
  for (int index = 0; index < rank; ++index) {
    Axis axis = axes[index];
    if (axis.size == 1 || axis.strides.target == 0) continue;
    if (axis.strides.target < 0) {
      start.add(axis.strides, axis.size - 1);
      axis.strides = {-axis.strides.target, -axis.strides.value, -axis.strides.mask};
    }
    int slot = sorted++;
    for (; slot > 0 && axes[slot - 1].strides.target > axis.strides.target; --slot) {
      axes[slot] = axes[slot - 1];
    }
    axes[slot] = axis;
  }

  rank = 0;
  for (int index = 0; index < sorted; ++index) {
    if (rank > 0 && continues(axes[rank - 1], axes[index])) {
      axes[rank - 1].size *= axes[index].size;
    } else {
      axes[rank++] = axes[index];
    }
  }
}

}  // namespace tensorfill
