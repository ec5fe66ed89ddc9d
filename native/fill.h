// The fill kernel: a broadcast value written over a strided region, where a mask selects.
// From here down there are item sizes, not dtypes.
#pragma once

#include <optional>

#include "loops.h"
#include "walk.h"

namespace tensorfill {

struct FillOperands {
  uint8_t* target;
  const uint8_t* value;  // Must not overlap the target...
  const uint8_t* mask;   // ...and nor must this. Null selects everything.
  size_t item_bytes;
  // Set if this write is part of a larger one, whose size has decided the kind of store.
  std::optional<Stores> stores = {};
};

// Repeats one item over contiguous bytes, with no mask. A small fill is quicker without a Walk.
void fill_dense(const FillOperands& operands, size_t bytes);

// Fills the region that `walk` describes, and simplifies `walk` in place as it does.
void fill_strided(const FillOperands& operands, Walk& walk);

}  // namespace tensorfill
