// The inner loops, as a table per instruction set. The sources in isa/ are compiled once for
// each set, with internal linkage throughout: a shared inline function would let the linker put
// AVX2 code on the baseline path. For the same reason this header defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "number_format.h"

namespace tensorfill {

inline constexpr size_t kLineBytes = 64;
inline constexpr size_t kShortRunBytes = 128;
inline constexpr size_t kMaxCellBytes = kShortRunBytes;
inline constexpr size_t kConvertBlock = 128;
// A processor's own prefetcher stops at the end of a page, so ours runs one page ahead.
inline constexpr size_t kPrefetchBytes = 4096;
// A shorter run has too few whole lines to stream.
inline constexpr size_t kMinStreamedBytes = 4 * kLineBytes;
// In a shorter run, most of a mixed fill's first half would be written before its prefetches
// arrive.
inline constexpr size_t kMinMixedBytes = 8 * kPrefetchBytes;

// A value of `period` bytes, repeated for `span + kShortRunBytes` bytes. A phase is an offset into
// the value, and the bytes from any phase on can be read with one unaligned load. `span` is a
// multiple of `period` and at least kLineBytes, the size of a cache line.
struct Pattern {
  const uint8_t* bytes;
  size_t period;
  size_t span;
};

// The ways to store a long run, in order of how much they bypass the cache.
enum class Stores : uint8_t {
  kCached,      // Ordinary stores, or string instructions where those are quicker.
  kPrefetched,  // Ordinary stores, each line being asked for kPrefetchBytes early.
  kMixed,       // A long fill prefetches one half as it streams the other. All else is streamed.
  kStreaming,
};
inline constexpr int kStoreKinds = 4;
// From this kind on the stores are weakly ordered, so fence before reporting them done.
inline constexpr Stores kFirstStreaming = Stores::kMixed;

// A row of equally spaced pieces of at most kMaxCellBytes. Strides are in bytes.
struct Cells {
  uint8_t* target;
  const uint8_t* source;
  const uint8_t* mask;  // Null selects every cell; otherwise any non-zero byte selects.
  ptrdiff_t target_stride, source_stride, mask_stride;
  size_t count;
  size_t bytes;
};

// Equally spaced runs that each start at the pattern's first byte.
struct Runs {
  uint8_t* target;
  ptrdiff_t stride;
  size_t count;
  size_t bytes;
};

// Rows to copy, with the pattern between each and the next.
struct PaddedRows {
  uint8_t* target;
  const uint8_t* source;
  ptrdiff_t source_stride;
  size_t count;
  size_t row_bytes, gap_bytes;
  size_t phase;  // This is the pattern's phase at `target`.
};

// Dense rows to write: the value where a mask byte is not zero, and the source's cell elsewhere.
// A stride leads to the next cell, and a pitch to the next row. Both are in bytes.
struct SelectedRows {
  uint8_t* target;
  const uint8_t* source;
  const uint8_t* mask;
  ptrdiff_t source_stride, mask_stride, source_pitch, mask_pitch;
  size_t rows, count;
};

// The same border of equally spaced rows. Its cell i gets what lies `i * step` cells from `source`,
// which is outside the border.
struct Borders {
  uint8_t* target;
  const uint8_t* source;
  ptrdiff_t pitch;
  size_t rows;
  size_t bytes;       // This is at least kMinBorderBytes.
  size_t cell_bytes;  // This is 1, 2, 4 or 8.
  ptrdiff_t step;     // This is -1, 0 or 1.
};
inline constexpr size_t kMinBorderBytes = 16;

// At most kConvertBlock contiguous numbers.
struct NumberBlock {
  uint8_t* target;
  const uint8_t* source;
  size_t count;
  const NumberFormat& from;
  const NumberFormat& to;
  Cast cast;
};

// Whether `rep stos` and `rep movs` are this CPU's quickest long stores. They claim a line
// without reading it first, which doubles the rate in the last cache level.
extern const bool kHasFastStrings;
// Whether one core of this CPU streams more slowly than it writes through the cache.
extern const bool kHasSlowStreaming;

// Equally spaced matrices, and their 2x2 blocks laid end to end. Strides are in bytes.
struct BlockRun {
  uint8_t* blocks;
  uint8_t* elements;
  ptrdiff_t matrix_stride, row_stride, column_stride;
  size_t matrices, rows, columns;
  size_t item_bytes;
};

struct Loops {
  const char* name;
  void (*fill)(uint8_t* target, size_t bytes, const Pattern&, size_t phase, Stores);
  void (*fill_runs)(const Runs&, const Pattern&, Stores);
  void (*copy)(uint8_t* target, const uint8_t* source, size_t bytes, Stores);
  void (*pad_rows)(const PaddedRows&, const Pattern&, Stores);
  void (*write_cells)(const Cells&);
  // The pattern's period is the size of a cell: 1, 2, 4, 8 or 16.
  void (*select_rows)(const SelectedRows&, const Pattern&, Stores);
  void (*copy_borders)(const Borders&);
  // Converts a block with vector instructions. If any number needs the scalar code in numbers.cpp,
  // as one out of range does, it returns false and leaves the target unspecified.
  bool (*convert_ordinary)(const NumberBlock&);
  void (*fence)();
  void (*pack_blocks)(const BlockRun&, Stores);
  void (*unpack_blocks)(const BlockRun&);
};

}  // namespace tensorfill
