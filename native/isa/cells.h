// Rows of small cells: short rows of a window, stepped slices and masks. A mask is walked by its
// set bits; blending would be quicker on some CPUs but would write unselected bytes.
#pragma once

#include "vectors.h"

namespace tensorfill {
namespace {

constexpr size_t kMaskBlock = 64;

// A cell of kWidth bytes, or with kOdd of up to twice that, written as two overlapping pieces.
template <size_t kWidth, bool kOdd>
struct Cell {
  TENSORFILL_INLINE Cell(const uint8_t* source, size_t bytes)
      : tail_offset(kOdd ? bytes - kWidth : 0), head(source), tail(source + tail_offset) {}

  TENSORFILL_INLINE void write(uint8_t* target) const {
    head.write(target);
    if (kOdd) tail.write(target + tail_offset);
  }

  size_t tail_offset;
  Piece<kWidth> head, tail;
};

TENSORFILL_INLINE uint64_t selected_bits(const uint8_t* mask, ptrdiff_t stride, size_t count) {
  if (stride == 1 && count == kMaskBlock) return nonzero_bits(mask);
  uint64_t bits = 0;
  for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(count); ++i) {
    bits |= uint64_t{mask[i * stride] != 0} << i;
  }
  return bits;
}

template <class Write>
TENSORFILL_INLINE void for_each_selected(const Cells cells, const Write& write) {
  const auto count = static_cast<ptrdiff_t>(cells.count);
  if (!cells.mask) {
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < count; ++i) write(i);
    return;
  }
  constexpr auto kBlock = static_cast<ptrdiff_t>(kMaskBlock);
  const auto bits_at = [&](ptrdiff_t first) {
    const ptrdiff_t block = count - first < kBlock ? count - first : kBlock;
    return selected_bits(cells.mask + first * cells.mask_stride, cells.mask_stride, block);
  };
  // The inner loop's exit is mispredicted about once a block. Reading one block ahead and
  // counting the bits lets the CPU find that out early, while the stores still drain.
  uint64_t next = bits_at(0);
  for (ptrdiff_t first = 0; first < count; first += kBlock) {
    uint64_t bits = next;
    if (first + kBlock < count) next = bits_at(first + kBlock);
    if (bits == ~uint64_t{0}) {
      for (ptrdiff_t i = 0; i < kBlock; ++i) write(first + i);
      continue;
    }
    for (int left = bits ? __builtin_popcountll(bits) : 0; left; --left, bits &= bits - 1) {
      write(first + __builtin_ctzll(bits));
    }
  }
}

template <size_t kWidth, bool kOdd>
void write_sized_cells(const Cells cells) {
  using Sized = Cell<kWidth, kOdd>;
  constexpr auto kDenseStride = static_cast<ptrdiff_t>(kWidth);
  if (cells.source_stride) {
    return for_each_selected(cells, [=](ptrdiff_t i) {
      Sized(cells.source + i * cells.source_stride, cells.bytes)
          .write(cells.target + i * cells.target_stride);
    });
  }
  const Sized cell(cells.source, cells.bytes);
  if (!kOdd && cells.target_stride == kDenseStride) {
    for_each_selected(cells, [&](ptrdiff_t i) { cell.write(cells.target + i * kDenseStride); });
  } else {
    for_each_selected(cells,
                      [&](ptrdiff_t i) { cell.write(cells.target + i * cells.target_stride); });
  }
}

template <size_t kWidth = 1>
TENSORFILL_INLINE void write_cells_from(const Cells& cells) {
  if (cells.bytes == kWidth) return write_sized_cells<kWidth, false>(cells);
  if constexpr (kWidth < kMaxCellBytes) {
    if (kWidth > 1 && cells.bytes < 2 * kWidth) return write_sized_cells<kWidth, true>(cells);
    write_cells_from<2 * kWidth>(cells);
  }
}

void write_cells(const Cells& cells) { write_cells_from(cells); }

}  // namespace
}  // namespace tensorfill
