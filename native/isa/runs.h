// Contiguous runs: repeating a pattern, copying, and the two in turn.
#pragma once

#include "vectors.h"

namespace tensorfill {
namespace {

// A shorter run has too few whole lines to stream.
constexpr size_t kMinStreamedBytes = 4 * kLineBytes;
// From this size on, `rep stos` and the C library's `rep movs` repay their start-up time.
constexpr size_t kMinStringBytes = 8192;

template <size_t kBytes>
TENSORFILL_INLINE void copy_both_ends(uint8_t* target, const uint8_t* source, size_t bytes) {
  const Piece<kBytes> head(source), tail(source + bytes - kBytes);
  head.write(target);
  tail.write(target + bytes - kBytes);
}

// Copies at most kShortRunBytes.
TENSORFILL_INLINE void copy_short(uint8_t* target, const uint8_t* source, size_t bytes) {
  if (bytes >= 16) {
    if (bytes >= 64) return copy_both_ends<64>(target, source, bytes);
    if (bytes >= 32) return copy_both_ends<32>(target, source, bytes);
    return copy_both_ends<16>(target, source, bytes);
  }
  if (bytes >= 8) return copy_both_ends<8>(target, source, bytes);
  if (bytes >= 4) return copy_both_ends<4>(target, source, bytes);
  if (bytes >= 2) return copy_both_ends<2>(target, source, bytes);
  if (bytes) *target = *source;
}

TENSORFILL_INLINE size_t bytes_to_line(const uint8_t* address) {
  return -reinterpret_cast<uintptr_t>(address) % kLineBytes;
}

TENSORFILL_INLINE size_t wrap(size_t phase, size_t period) {
  return period & (period - 1) ? phase % period : phase & (period - 1);
}

template <Stores kStores>
TENSORFILL_INLINE void write_line(uint8_t* target, const Line& line) {
  kStores == Stores::kStreaming ? stream(target, line) : line.write(target);
}

// Writes whole aligned lines with string instructions, if they are quicker.
TENSORFILL_INLINE bool fill_with_strings([[maybe_unused]] uint8_t* line,
                                         [[maybe_unused]] size_t bytes,
                                         [[maybe_unused]] const Pattern& pattern,
                                         [[maybe_unused]] size_t phase) {
#ifdef TENSORFILL_ISA_avx2
  if (bytes < kMinStringBytes || !kHasFastStrings || pattern.period > 8 ||
      pattern.span != kLineBytes) {
    return false;
  }
  size_t words = bytes / 8;
  asm volatile("rep stosq"
               : "+D"(line), "+c"(words)
               : "a"(load<uint64_t>(pattern.bytes + phase))
               : "memory");
  return true;
#else
  return false;
#endif
}

// Fills more than kShortRunBytes. With cached stores each end is one unaligned cache line, which
// needs no branch. With streaming stores the ends are exact, so no line gets both kinds of store.
template <Stores kStores>
TENSORFILL_INLINE void fill_long(uint8_t* target, size_t bytes, Pattern pattern, size_t phase) {
  constexpr bool kStreams = kStores == Stores::kStreaming;
  const size_t head = bytes_to_line(target);
  const size_t tail = kStreams ? (bytes - head) % kLineBytes : kLineBytes;
  copy_short(target, pattern.bytes + phase, kStreams ? head : kLineBytes);

  uint8_t* line = target + head;
  uint8_t* const end = line + (bytes - head) / kLineBytes * kLineBytes;
  size_t offset = wrap(phase + head, pattern.period);
  if (!kStreams && fill_with_strings(line, end - line, pattern, offset)) line = end;
  if (pattern.span == kLineBytes) {
    const Line same(pattern.bytes + offset);
#pragma GCC unroll 2
    for (; line != end; line += kLineBytes) write_line<kStores>(line, same);
  } else {
    for (; line != end; line += kLineBytes) {
      write_line<kStores>(line, Line(pattern.bytes + offset));
      offset += kLineBytes;
      if (offset >= pattern.span) offset -= pattern.span;
    }
  }
  copy_short(target + bytes - tail, pattern.bytes + wrap(phase + bytes - tail, pattern.period),
             tail);
}

TENSORFILL_INLINE void fill(uint8_t* target, size_t bytes, const Pattern& pattern, size_t phase,
                            Stores stores) {
  if (bytes <= kShortRunBytes) return copy_short(target, pattern.bytes + phase, bytes);
  if (stores == Stores::kStreaming && bytes >= kMinStreamedBytes) {
    return fill_long<Stores::kStreaming>(target, bytes, pattern, phase);
  }
  fill_long<Stores::kCached>(target, bytes, pattern, phase);
}

void fill_runs(const Runs& given, const Pattern& given_pattern, Stores stores) {
  // These are copied because byte stores could alias the originals, forcing a reload every run.
  Runs runs = given;
  const Pattern pattern = given_pattern;
  for (; runs.count; --runs.count, runs.target += runs.stride) {
    fill(runs.target, runs.bytes, pattern, 0, stores);
  }
}

TENSORFILL_INLINE void copy(uint8_t* target, const uint8_t* source, size_t bytes, Stores stores) {
  if (bytes <= kShortRunBytes) return copy_short(target, source, bytes);
  size_t done = bytes_to_line(target);
  if (stores == Stores::kStreaming && bytes >= kMinStreamedBytes) {
    copy_short(target, source, done);
    for (; done + kLineBytes <= bytes; done += kLineBytes) {
      stream(target + done, Line(source + done));
    }
    copy_short(target + done, source + done, bytes - done);
  } else if (bytes >= kMinStringBytes) {
    __builtin_memcpy(target, source, bytes);
  } else {
    Line(source).write(target);
    for (; done + kLineBytes < bytes; done += kLineBytes) Line(source + done).write(target + done);
    Line(source + bytes - kLineBytes).write(target + bytes - kLineBytes);
  }
}

void pad_rows(const PaddedRows& given, const Pattern& given_pattern, Stores stores) {
  PaddedRows rows = given;
  const Pattern pattern = given_pattern;
  const size_t pitch = rows.row_bytes + rows.gap_bytes;
  const size_t phase_step = wrap(pitch, pattern.period);
  size_t phase = wrap(rows.phase + rows.row_bytes, pattern.period);
  for (;;) {
    copy(rows.target, rows.source, rows.row_bytes, stores);
    if (--rows.count == 0) return;
    fill(rows.target + rows.row_bytes, rows.gap_bytes, pattern, phase, stores);
    rows.target += pitch;
    rows.source += rows.source_stride;
    phase += phase_step;
    if (phase >= pattern.period) phase -= pattern.period;
  }
}

}  // namespace
}  // namespace tensorfill
