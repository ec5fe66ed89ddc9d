// The packed texture layout: a tensor's last two axes cut into 2x2 blocks, one block to a texel.
// The other layouts keep the elements' order, so they are copies and go through fill.h.
#pragma once

#include "walk.h"

namespace tensorfill {

// A stack of matrices. Strides are in bytes, and `rank` is at least 2.
struct Matrices {
  uint8_t* elements;
  size_t item_bytes;
  int rank;
  ptrdiff_t sizes[kMaxRank], strides[kMaxRank];

  size_t block_count() const;
};

// `blocks` is block_count() contiguous texels of four items, apart from the elements. Packing
// zeroes the lanes that lie beyond an odd edge.
void pack_matrices(const Matrices& source, uint8_t* blocks);
void unpack_matrices(const uint8_t* blocks, const Matrices& target);

}  // namespace tensorfill
