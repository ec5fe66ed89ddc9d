#include "packing.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#include "allocator.h"

namespace tensorfill {
namespace {

using Index = uint32_t;
constexpr Index kNoRow = UINT32_MAX;

// Uninitialised memory, whose pages cost nothing until they are written. A large block is
// recycled, because faulting in fresh pages would take as long as the planning.
using Scratch = std::unique_ptr<void, void (*)(void*)>;

Scratch allocate_scratch(size_t bytes) {
  constexpr size_t kMinRecycledBytes = size_t{128} << 10;
  Scratch scratch = bytes < kMinRecycledBytes
                        ? Scratch(std::malloc(bytes + 1), std::free)
                        : Scratch(allocator::allocate(bytes), allocator::deallocate);
  if (!scratch) throw std::bad_alloc();
  return scratch;
}

// The position of the highest set bit, and 0 for zero.
int top_bit(uint64_t bits) { return 63 - __builtin_clzll(bits | 1); }

// The item numbers by falling length, equal ones in input order. This is a radix sort whose digit
// grows with the number of items, so that lengths in tokens take a single counting pass.
class SortedItems {
 public:
  // `items` and `spare` have room for `count` numbers each. `spare` is free again afterwards.
  SortedItems(const int64_t* lengths, size_t count, int length_bits, Index* items, Index* spare)
      : lengths_(lengths), count_(count), items_(items) {
    const int widest_digit = std::clamp(top_bit(count) + 2, 8, 18);
    passes_ = (length_bits + widest_digit - 1) / widest_digit;
    digit_bits_ = (length_bits + passes_ - 1) / passes_;
    // The passes alternate between the two, and the last must write to `items`.
    if (passes_ % 2 == 0) std::swap(items_, spare);
    sort_by_digit(0, [](size_t at) { return Index(at); });
    for (int pass = 1; pass < passes_; ++pass) {
      std::swap(items_, spare);
      sort_by_digit(pass * digit_bits_, [&](size_t at) { return spare[at]; });
    }
  }

  Index operator[](size_t at) const { return items_[at]; }

  // Calls `visit(length, count)` for runs of equal lengths, in order, leaving out empty items.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    if (passes_ == 1) {
      // The digit is the whole length, so the counts spare a cache miss for each item.
      Index start = 0;
      for (size_t length = ends_.size() - 1; length > 0; start = ends_[length--]) {
        if (ends_[length] > start) visit(length, ends_[length] - start);
      }
    } else {
      for (size_t at = 0; at < count_ && lengths_[items_[at]] > 0; ++at) {
        visit(lengths_[items_[at]], 1);
      }
    }
  }

 private:
  template <class ItemAt>
  void sort_by_digit(int shift, const ItemAt& item_at) {
    const int64_t mask = (int64_t{1} << digit_bits_) - 1;
    ends_.assign(mask + 1, 0);
    for (size_t at = 0; at < count_; ++at) ++ends_[lengths_[at] >> shift & mask];
    Index start = 0;
    for (int64_t digit = mask; digit >= 0; --digit) start += std::exchange(ends_[digit], start);
    for (size_t at = 0; at < count_; ++at) {
      const Index item = item_at(at);
      items_[ends_[lengths_[item] >> shift & mask]++] = item;
    }
  }

  const int64_t* const lengths_;
  const size_t count_;
  int passes_, digit_bits_;
  Index* items_;
  std::vector<Index> ends_;  // Where the items with each value of the last digit end.
};

struct Row {
  int64_t space;
  Index item_count;
  Index next;  // The row after this one, in whichever list it is.
};

// Rows with too little space for the current length, kept until the lengths have fallen to it.
// This is a radix heap: a row is queued under the highest digit in which its space differs from
// `bound_`, and moves to a lower digit as the bound comes near. So no table has an entry for each
// possible space, and rows of equal space stay in order of arrival.
class WaitingRows {
 public:
  // No length is over `bound`.
  WaitingRows(Row* rows, uint64_t bound) : rows_(rows), bound_(bound) {}

  // The row's space must be below the last length given to release().
  void add(Index row) {
    const uint64_t space = rows_[row].space;
    const int level = top_bit(space ^ bound_) / kDigitBits;
    const int digit = space >> (level * kDigitBits) & (kDigits - 1);
    Queue& queue = queues_[level][digit];
    (used_digits_[level] >> digit & 1 ? rows_[queue.last].next : queue.first) = row;
    queue.last = row;
    used_digits_[level] |= uint64_t{1} << digit;
    used_levels_ |= 1u << level;
  }

  // Puts the rows that hold `length` before the list `first`, least space first, and returns the
  // new head of the list. `length` must not rise from call to call.
  Index release(uint64_t length, Index first) {
    while (used_levels_) {
      const int level = __builtin_ctz(used_levels_), shift = level * kDigitBits;
      const int digit = top_bit(used_digits_[level]);
      const uint64_t leading = (bound_ >> shift & ~uint64_t{kDigits - 1}) | digit;
      const uint64_t most_space = ((leading + 1) << shift) - 1;
      if (most_space < length) break;
      bound_ = most_space;
      if (!(used_digits_[level] ^= uint64_t{1} << digit)) used_levels_ ^= 1u << level;
      const Queue queue = queues_[level][digit];
      if (level == 0) {
        rows_[queue.last].next = std::exchange(first, queue.first);
      } else {
        rows_[queue.last].next = kNoRow;
        for (Index row = queue.first; row != kNoRow;) add(std::exchange(row, rows_[row].next));
      }
    }
    return first;
  }

 private:
  static constexpr int kDigitBits = 6, kDigits = 1 << kDigitBits, kLevels = 11;

  struct Queue {
    Index first, last;
  };

  Row* const rows_;
  uint64_t bound_;  // No waiting row has more space.
  uint32_t used_levels_ = 0;
  uint64_t used_digits_[kLevels] = {};
  Queue queues_[kLevels][kDigits];
};

// The rows that hold the current length form one list, least space first, so the best fit is its
// head. The list stays sorted without a search: placing an item only shrinks the head, and a row
// that joins when the length falls has less space than all that held the longer length.
size_t best_fit(const int64_t* lengths, size_t count, int length_bits, const PackRule& rule,
                int64_t* items, int64_t* offsets) {
  const Scratch scratch = allocate_scratch(count * (2 * sizeof(Index) + sizeof(Row)));
  Index* const row_of = static_cast<Index*>(scratch.get());  // For each item, in sorted order.
  Row* const rows = reinterpret_cast<Row*>(row_of + 2 * count);
  const SortedItems sorted(lengths, count, length_bits, row_of + count, row_of);
  const Index max_items = std::min(rule.max_items, count);
  WaitingRows waiting(rows, (uint64_t{1} << length_bits) - 1);
  Index row_count = 0, best = kNoRow;
  size_t placed = 0;
  sorted.for_each_run([&](int64_t length, size_t run) {
    best = waiting.release(length, best);
    for (const size_t end = placed + run; placed < end;) {
      if (best == kNoRow) rows[best = row_count++] = {rule.capacity, 0, kNoRow};
      Row row = rows[best];
      bool takes_more;
      do {
        row_of[placed++] = best;
        row.space -= length;
        takes_more = ++row.item_count < max_items && row.space >= length;
      } while (takes_more && placed < end);
      rows[best] = row;
      if (takes_more) break;
      if (row.space > 0 && row.item_count < max_items) waiting.add(best);
      best = row.next;
    }
  });

  // Each row's start is kept one place late, and moves up to its end as the items are written.
  int64_t start = offsets[0] = 0;
  for (size_t row = 0; row < row_count; start += rows[row++].item_count) offsets[row + 1] = start;
  for (size_t at = 0; at < placed; ++at) items[offsets[row_of[at] + 1]++] = sorted[at];
  return row_count;
}

size_t in_order(const int64_t* lengths, size_t count, const PackRule& rule, int64_t* items,
                int64_t* offsets) {
  size_t row_count = 0, placed = 0, row_start = 0;
  int64_t space = 0;
  for (size_t item = 0; item < count; ++item) {
    if (lengths[item] == 0) continue;
    if (lengths[item] > space || placed - row_start == rule.max_items) {
      offsets[row_count++] = row_start = placed;
      space = rule.capacity;
    }
    space -= lengths[item];
    items[placed++] = item;
  }
  offsets[row_count] = placed;
  return row_count;
}

}  // namespace

std::optional<size_t> plan_packs(const int64_t* lengths, size_t count, const PackRule& rule,
                                 int64_t* items, int64_t* offsets) {
  // A length out of range sets a sign bit. Unlike a comparison, this vectorises on every CPU.
  uint64_t any_length = 0, any_space = 0;
  for (size_t item = 0; item < count; ++item) {
    any_length |= lengths[item];
    any_space |= uint64_t(rule.capacity) - uint64_t(lengths[item]);
  }
  if ((any_length | any_space) >> 63) return std::nullopt;
  if (rule.strategy == PackStrategy::kInOrder) {
    return in_order(lengths, count, rule, items, offsets);
  }
  return best_fit(lengths, count, top_bit(any_length) + 1, rule, items, offsets);
}

}  // namespace tensorfill
