// Writes many cells with one of AVX-512's masked stores. Such a store neither writes nor faults on
// a byte that its mask leaves out, and the same holds for a masked load.
#pragma once

#include "vectors.h"

#ifdef TENSORFILL_ISA_avx512

namespace tensorfill {
namespace {

// Bit i selects the ith lane of kWidth bytes. Bits past the last lane are ignored.
template <size_t kWidth>
TENSORFILL_INLINE void store_lanes(uint8_t* target, uint64_t bits, __m512i lanes) {
  if constexpr (kWidth == 1) _mm512_mask_storeu_epi8(target, bits, lanes);
  if constexpr (kWidth == 2) _mm512_mask_storeu_epi16(target, static_cast<uint32_t>(bits), lanes);
  if constexpr (kWidth == 4) _mm512_mask_storeu_epi32(target, static_cast<uint16_t>(bits), lanes);
  if constexpr (kWidth == 8) _mm512_mask_storeu_epi64(target, static_cast<uint8_t>(bits), lanes);
}

template <size_t kWidth>
TENSORFILL_INLINE __m512i repeat_lane(const uint8_t* source) {
  if constexpr (kWidth == 1) return _mm512_set1_epi8(load<int8_t>(source));
  if constexpr (kWidth == 2) return _mm512_set1_epi16(load<int16_t>(source));
  if constexpr (kWidth == 4) return _mm512_set1_epi32(load<int32_t>(source));
  if constexpr (kWidth == 8) return _mm512_set1_epi64(load<int64_t>(source));
}

// Bit i takes the ith lane from `chosen`, in place of that of `kept`.
template <size_t kWidth>
TENSORFILL_INLINE __m512i blend_lanes(uint64_t bits, __m512i kept, __m512i chosen) {
  if constexpr (kWidth == 1) return _mm512_mask_blend_epi8(bits, kept, chosen);
  if constexpr (kWidth == 2)
    return _mm512_mask_blend_epi16(static_cast<uint32_t>(bits), kept, chosen);
  if constexpr (kWidth == 4)
    return _mm512_mask_blend_epi32(static_cast<uint16_t>(bits), kept, chosen);
  if constexpr (kWidth == 8)
    return _mm512_mask_blend_epi64(static_cast<uint8_t>(bits), kept, chosen);
}

// The cells and their mask are contiguous. With kCopies so is the source; otherwise it is one cell.
template <size_t kWidth, bool kCopies>
void write_masked_row(const Cells cells) {
  const __m512i same = repeat_lane<kWidth>(cells.source);
  const size_t row_bytes = cells.count * kWidth;
  const auto write_block = [&](size_t first, size_t count) __attribute__((always_inline)) {
    uint64_t bits = nonzero_bits(cells.mask + first, count);
    const size_t start = first * kWidth, end = start + count * kWidth;
    // With fewer cells than lines, most masked stores would fetch a line only to leave it alone.
    if (static_cast<size_t>(__builtin_popcountll(bits)) < kWidth) {
      for (; bits; bits &= bits - 1) {
        const size_t at = start + __builtin_ctzll(bits) * kWidth;
        Piece<kWidth>(cells.source + (kCopies ? at : 0)).write(cells.target + at);
      }
      return;
    }
    const size_t ahead = end + kPrefetchBytes <= row_bytes ? kPrefetchBytes : 0;
#pragma GCC unroll 8
    for (size_t done = 0; done < count * kWidth; done += kLineBytes) {
      const size_t at = start + done;
      const __m512i lanes =
          kCopies ? _mm512_maskz_loadu_epi8(low_bits(end - at), cells.source + at) : same;
      prefetch(cells.target + at, ahead);
      store_lanes<kWidth>(cells.target + at, bits >> done / kWidth, lanes);
    }
  };
  // A store that straddles two lines costs double, so a long row starts with a short block.
  size_t first = cells.count > 4 * kMaskBlock ? bytes_to_line(cells.target) / kWidth : 0;
  if (first) write_block(0, first);
  for (; first + kMaskBlock <= cells.count; first += kMaskBlock) write_block(first, kMaskBlock);
  if (first < cells.count) write_block(first, cells.count - first);
}

// One cell is repeated with gaps, as in a stepped slice or three channels of four.
void write_spaced_cells(const Cells cells) {
  const size_t stride = cells.target_stride, step = kLineBytes / stride * stride;
  uint8_t line[kLineBytes] = {};
  uint64_t bits = 0;
  for (size_t at = 0; at < step; at += stride) {
    for (size_t byte = 0; byte < cells.bytes; ++byte) line[at + byte] = cells.source[byte];
    bits |= low_bits(cells.bytes) << at;
  }
  const __m512i lanes = _mm512_loadu_si512(line);
  const size_t end = (cells.count - 1) * stride + cells.bytes;
  size_t at = 0;
  for (; at + step < end; at += step) {
    prefetch(cells.target + at, at + kPrefetchBytes < end ? kPrefetchBytes : 0);
    store_lanes<1>(cells.target + at, bits, lanes);
  }
  store_lanes<1>(cells.target + at, bits & low_bits(end - at), lanes);
}

// Returns false, having written nothing, for cells that masked stores would not speed up.
template <size_t kWidth = 1>
TENSORFILL_INLINE bool try_masked_stores(const Cells& cells) {
  constexpr size_t kMaxSpacing = kLineBytes / 4;  // Each store then writes at least four cells.
  constexpr size_t kMinSpacedCells = 128;         // Fewer would not repay the building of the line.
  const auto bytes = static_cast<ptrdiff_t>(cells.bytes);
  if (!cells.mask) {
    const bool applies = cells.source_stride == 0 && cells.count >= kMinSpacedCells &&
                         bytes <= cells.target_stride &&
                         cells.target_stride <= static_cast<ptrdiff_t>(kMaxSpacing);
    if (applies) write_spaced_cells(cells);
    return applies;
  }
  if (cells.bytes != kWidth) {
    if constexpr (kWidth < 8) return try_masked_stores<2 * kWidth>(cells);
    return false;
  }
  if (cells.mask_stride != 1 || cells.target_stride != bytes) return false;
  if (cells.source_stride == 0) write_masked_row<kWidth, false>(cells);
  if (cells.source_stride == bytes) write_masked_row<kWidth, true>(cells);
  return cells.source_stride == 0 || cells.source_stride == bytes;
}

}  // namespace
}  // namespace tensorfill

#endif
