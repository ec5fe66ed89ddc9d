// Rows of a new tensor, each cell being the value where a mask selects and the source's elsewhere.
// Every byte of the target is written, so unlike a masked fill this may blend.
#pragma once

#include "masked_cells.h"
#include "runs.h"
#include "vectors.h"

namespace tensorfill {
namespace {

// Writes at most kMaskBlock contiguous cells. Bit i of `bits` tells whether mask byte i is set.
template <class Lane>
TENSORFILL_INLINE void blend(uint8_t* __restrict target, const uint8_t* __restrict source,
                             [[maybe_unused]] const uint8_t* __restrict mask,
                             [[maybe_unused]] uint64_t bits, Lane value, size_t count) {
#ifdef TENSORFILL_ISA_avx512
  constexpr size_t kWidth = sizeof(Lane);
  const __m512i same = repeat_lane<kWidth>(reinterpret_cast<const uint8_t*>(&value));
  const size_t bytes = count * kWidth;
  size_t at = 0;
  for (; at + kLineBytes <= bytes; at += kLineBytes) {
    const __m512i kept = _mm512_loadu_si512(source + at);
    _mm512_storeu_si512(target + at, blend_lanes<kWidth>(bits >> at / kWidth, kept, same));
  }
  if (at == bytes) return;
  const uint64_t rest = low_bits(bytes - at);
  const __m512i kept = _mm512_maskz_loadu_epi8(rest, source + at);
  store_lanes<1>(target + at, rest, blend_lanes<kWidth>(bits >> at / kWidth, kept, same));
#else
  // Compilers turn this into vectors, because it has no branch.
  for (size_t i = 0; i < count; ++i) {
    const Lane chosen = static_cast<Lane>(-static_cast<Lane>(mask[i] != 0));
    const Lane kept = load<Lane>(source + i * sizeof(Lane));
    store<Lane>(target + i * sizeof(Lane), kept ^ ((kept ^ value) & chosen));
  }
#endif
}

// The mask is contiguous. The source is too, or else it is one cell.
template <class Lane>
void select_by_cell(const SelectedRows rows, const Pattern pattern, Stores stores) {
  constexpr size_t kBlockBytes = kMaskBlock * sizeof(Lane);
  const Lane value = load<Lane>(pattern.bytes);
  const Line same(pattern.bytes);
  const size_t ahead = stores == Stores::kPrefetched ? kPrefetchBytes : 0;
  alignas(kLineBytes) uint8_t spread[kBlockBytes], blended[kBlockBytes];
  for (size_t row = 0; row < rows.rows; ++row) {
    uint8_t* target = rows.target + row * rows.count * sizeof(Lane);
    const uint8_t* source = rows.source + static_cast<ptrdiff_t>(row) * rows.source_pitch;
    const uint8_t* mask = rows.mask + static_cast<ptrdiff_t>(row) * rows.mask_pitch;
    if (rows.source_stride == 0) {
      for (size_t at = 0; (row == 0 || rows.source_pitch) && at < kBlockBytes; at += sizeof(Lane)) {
        store(spread + at, load<Lane>(source));
      }
      source = spread;
    }
    const bool streams = stores >= kFirstStreaming && bytes_to_line(target) == 0;
    const auto write_lines = [&](const auto& line_at) __attribute__((always_inline)) {
      for (size_t at = 0; at < kBlockBytes; at += kLineBytes) {
        streams ? stream(target + at, line_at(at)) : line_at(at).write(target + at);
      }
    };
    size_t left = rows.count;
    for (; left >= kMaskBlock; left -= kMaskBlock) {
      const uint64_t bits = nonzero_bits(mask, kMaskBlock);
      for (size_t at = 0; ahead && at < kBlockBytes; at += kLineBytes) prefetch(target + at, ahead);
      if (bits == ~uint64_t{0}) {
        write_lines([&](size_t) { return same; });
      } else if (bits == 0) {
        write_lines([&](size_t at) { return Line(source + at); });
      } else if (streams) {
        blend(blended, source, mask, bits, value, kMaskBlock);
        write_lines([&](size_t at) { return Line(blended + at); });
      } else {
        blend(target, source, mask, bits, value, kMaskBlock);
      }
      target += kBlockBytes;
      source += kMaskBlock * rows.source_stride;
      mask += kMaskBlock;
    }
    if (left) blend(target, source, mask, nonzero_bits(mask, left), value, left);
  }
}

// One mask byte decides a whole row, and the source is contiguous.
void select_by_row(const SelectedRows rows, const Pattern pattern, Stores stores) {
  const size_t bytes = rows.count * pattern.period;
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows.rows); ++row) {
    uint8_t* target = rows.target + row * bytes;
    const uint8_t* source = rows.source + row * rows.source_pitch;
    const bool is_chosen = rows.mask[row * rows.mask_pitch];
    if (bytes <= kShortRunBytes) {
      copy_short(target, is_chosen ? pattern.bytes : source, bytes);
    } else if (is_chosen) {
      fill(target, bytes, pattern, 0, stores);
    } else {
      copy(target, source, bytes, stores);
    }
  }
}

// One mask byte decides a whole row, and the source has one cell for it.
template <class Lane>
void select_constant_rows(const SelectedRows rows, const uint8_t* value) {
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows.rows); ++row) {
    uint8_t* target = rows.target + row * rows.count * sizeof(Lane);
    const Lane cell = load<Lane>(
        rows.mask[row * rows.mask_pitch] ? value : rows.source + row * rows.source_pitch);
    for (size_t i = 0; i < rows.count; ++i) store(target + i * sizeof(Lane), cell);
  }
}

template <size_t kWidth>
void select_strided(const SelectedRows rows, const uint8_t* value) {
  uint8_t* target = rows.target;
  for (ptrdiff_t row = 0; row < static_cast<ptrdiff_t>(rows.rows); ++row) {
    const uint8_t* source = rows.source + row * rows.source_pitch;
    const uint8_t* mask = rows.mask + row * rows.mask_pitch;
    for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(rows.count); ++i, target += kWidth) {
      // An index in place of a branch, which a mask would make hard to predict.
      const uint8_t* const choices[] = {source + i * rows.source_stride, value};
      Piece<kWidth>(choices[mask[i * rows.mask_stride] != 0]).write(target);
    }
  }
}

template <class Lane>
TENSORFILL_INLINE void select_lanes(const SelectedRows& rows, const Pattern& value, Stores stores) {
  const bool is_plain = rows.source_stride == 0 || rows.source_stride == sizeof(Lane);
  if (is_plain && rows.mask_stride == 1) return select_by_cell<Lane>(rows, value, stores);
  if (is_plain && rows.mask_stride == 0) return select_constant_rows<Lane>(rows, value.bytes);
  select_strided<sizeof(Lane)>(rows, value.bytes);
}

void select_rows(const SelectedRows& rows, const Pattern& value, Stores stores) {
  if (rows.mask_stride == 0 && rows.source_stride == static_cast<ptrdiff_t>(value.period)) {
    return select_by_row(rows, value, stores);
  }
  if (value.period == 1) return select_lanes<uint8_t>(rows, value, stores);
  if (value.period == 2) return select_lanes<uint16_t>(rows, value, stores);
  if (value.period == 4) return select_lanes<uint32_t>(rows, value, stores);
  if (value.period == 8) return select_lanes<uint64_t>(rows, value, stores);
  select_strided<16>(rows, value.bytes);
}

}  // namespace
}  // namespace tensorfill
