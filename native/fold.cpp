#include "fold.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "thread_pool.h"
#include "walk.h"

namespace tensorfill {
namespace {

// A row is summed in pieces of this many elements, which stay in the L1 cache.
constexpr size_t kPiece = 2048;

template <class Number>
struct Plain {
  using Stored = Number;
  using Sum = Number;
  static Sum widen(Stored stored) { return stored; }
  static Stored narrow(Sum sum) { return sum; }
};

struct Bfloat16 {
  using Stored = uint16_t;
  using Sum = float;
  static Sum widen(Stored stored) {
    const uint32_t bits = uint32_t{stored} << 16;
    float sum;
    std::memcpy(&sum, &bits, sizeof sum);
    return sum;
  }
  // To the nearest, with ties to even. A NaN has no low bits here, so it cannot carry.
  static Stored narrow(Sum sum) {
    uint32_t bits;
    std::memcpy(&bits, &sum, sizeof bits);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

}  // namespace

Fold::Fold(const std::vector<FoldAxis>& axes, Summand summand) : summand_(summand) {
  size_t pitch = 1;
  for (size_t at = axes.size(); at--;) {
    const auto& [size, before, after, sources] = axes[at];
    Level level = {size, before, pitch, {}};
    pitch *= before + size + after;
    if (outer_.empty() && before + after == 0 && at > 0) continue;
    for (size_t copy = 0; copy < before + after; ++copy) {
      const size_t place = copy < before ? copy : copy + size;
      level.copies.push_back({static_cast<size_t>(sources[copy]), place});
    }
    std::stable_sort(level.copies.begin(), level.copies.end());
    outer_.insert(outer_.begin(), std::move(level));
  }
  row_ = std::move(outer_.back());
  outer_.pop_back();
}

// Visits the offset of each padded row that holds the row at `indices`, the middle one first.
template <class Visit>
void Fold::for_each_copy(const size_t* indices, size_t level, size_t offset,
                         const Visit& visit) const {
  for (; level < outer_.size() && outer_[level].copies.empty(); ++level) {
    offset += indices[level] * outer_[level].pitch;
  }
  if (level == outer_.size()) return visit(offset);
  const auto& [size, before, pitch, copies] = outer_[level];
  const size_t index = indices[level];
  for_each_copy(indices, level + 1, offset + (before + index) * pitch, visit);
  auto copy = std::lower_bound(copies.begin(), copies.end(), Copy{index, 0});
  for (; copy != copies.end() && copy->index == index; ++copy) {
    for_each_copy(indices, level + 1, offset + copy->place * pitch, visit);
  }
}

template <class Format>
void Fold::run_as(uint8_t* target, const uint8_t* padded) const {
  using Stored = typename Format::Stored;
  using Sum = typename Format::Sum;
  constexpr bool kSumsInPlace = std::is_same_v<Stored, Sum>;
  const size_t cell = row_.pitch, width = row_.size * cell, pieces = (width - 1) / kPiece + 1;
  size_t rows = 1;
  for (const Level& level : outer_) rows *= level.size;

  // Writes elements [first, first + count) of the row at `indices`.
  const auto fold_piece = [&](const size_t* indices, Stored* out, size_t first, size_t count) {
    Sum buffer[kSumsInPlace ? 1 : kPiece];
    Sum* __restrict const sums = kSumsInPlace ? reinterpret_cast<Sum*>(out) : buffer;
    const Copy *from = row_.copies.data(), *to = from + row_.copies.size();
    if (pieces > 1) {
      from = std::lower_bound(from, to, Copy{first / cell, 0});
      to = std::upper_bound(from, to, Copy{(first + count - 1) / cell, 0});
    }
    bool is_first = true;
    for_each_copy(indices, 0, 0, [&](size_t offset) {
      const Stored* __restrict const row = reinterpret_cast<const Stored*>(padded) + offset;
      const Stored* const middle = row + row_.before * cell + first;
      if (is_first) {
        for (size_t at = 0; at < count; ++at) sums[at] = Format::widen(middle[at]);
      } else {
        for (size_t at = 0; at < count; ++at) sums[at] += Format::widen(middle[at]);
      }
      is_first = false;
      for (const Copy* copy = from; cell == 1 && copy != to; ++copy) {
        sums[copy->index - first] += Format::widen(row[copy->place]);
      }
      for (const Copy* copy = from; cell > 1 && copy != to; ++copy) {
        const size_t start = copy->index * cell, end = std::min(start + cell, first + count);
        for (size_t at = std::max(start, first); at < end; ++at) {
          sums[at - first] += Format::widen(row[copy->place * cell + (at - start)]);
        }
      }
    });
    for (size_t at = 0; !kSumsInPlace && at < count; ++at) out[at] = Format::narrow(sums[at]);
  };

  const Job job = {rows * pieces, 1, 2 * rows * width * sizeof(Stored)};
  parallel_for(job, [&](size_t begin, size_t end) {
    size_t indices[kMaxRank + 1], row = begin / pieces, piece = begin % pieces;
    for (size_t level = outer_.size(), rest = row; level--; rest /= outer_[level].size) {
      indices[level] = rest % outer_[level].size;
    }
    for (; begin < end; ++begin) {
      const size_t first = piece * kPiece;
      fold_piece(indices, reinterpret_cast<Stored*>(target) + row * width + first, first,
                 std::min(kPiece, width - first));
      if (++piece < pieces) continue;
      piece = 0;
      ++row;
      for (size_t level = outer_.size(); level-- && ++indices[level] == outer_[level].size;) {
        indices[level] = 0;
      }
    }
  });
}

void Fold::run(uint8_t* target, const uint8_t* padded) const {
  if (summand_ == Summand::kBfloat16) return run_as<Bfloat16>(target, padded);
  if (summand_ == Summand::kFloat32) return run_as<Plain<float>>(target, padded);
  run_as<Plain<double>>(target, padded);
}

}  // namespace tensorfill
