// The kernel of the pad modes that copy from the array itself. It knows no mode: the caller lists
// the copies that complete each axis. A border is written just after the rows that it reads, while
// they are still in cache, and each byte is written once.
#pragma once

#include "walk.h"

namespace tensorfill {

// Along one axis of the result, index `target + i` gets what is at index `source + i * step`.
struct BorderCopy {
  ptrdiff_t target, source, step, count;
};

struct BorderedAxis {
  ptrdiff_t size, source_stride;  // These two describe the source. The stride is in bytes.
  ptrdiff_t before, after;
  // The copies run in order, and each reads only what is already written.
  const BorderCopy* copies;
  size_t copy_count;
};

// `result` is dense, in C order and apart from `source`. There is at least one axis.
void pad_with_copies(uint8_t* result, const uint8_t* source, size_t item_bytes,
                     const BorderedAxis* axes, int rank);

}  // namespace tensorfill
