// The copying fill: a new tensor with a value where a mask selects, and a source's items elsewhere.
#pragma once

#include "walk.h"

namespace tensorfill {

struct SelectOperands {
  uint8_t* target;        // It is dense in some order of its axes, and overlaps none of the others.
  const uint8_t* source;  // It moves by the walk's `value` strides.
  const uint8_t* mask;
  const uint8_t* item;  // This is the value.
  size_t item_bytes;
};

inline bool can_select(size_t item_bytes) {
  return item_bytes && item_bytes <= 16 && (item_bytes & (item_bytes - 1)) == 0;
}

// Writes each byte of the target once, and simplifies `walk` in place as it does.
void select_items(const SelectOperands& operands, Walk& walk);

}  // namespace tensorfill
