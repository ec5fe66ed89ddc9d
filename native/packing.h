// Bin packing: which items share a row of a fixed capacity. Time and memory are linear in the
// number of items, and do not depend on how large the lengths or the capacity are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tensorfill {

// Items and rows are numbered in 32 bits, which halves the working memory.
inline constexpr size_t kMaxPackedItems = UINT32_MAX - 1;

enum class PackStrategy {
  // Takes the longest item first, and equal ones in input order. Each goes to the row with the
  // least free space that holds it; among equal rows, to the one that reached that space first.
  kBestFit,
  // Takes the items in input order, and opens a row whenever the next does not fit the last.
  kInOrder,
};

struct PackRule {
  PackStrategy strategy;
  int64_t capacity;
  size_t max_items;  // For each row; at least 1.
};

// Writes the item numbers, row after row, to `items`, and where each row starts and the last one
// ends to `offsets`. They need room for `count` and `count + 1` numbers. Rows are in order of
// opening, and a row's items in order of placing. An item of length 0 is in no row.
// `items` may be `lengths` itself.
//
// Returns the number of rows, or nothing, having written nothing, if a length is negative or over
// the capacity. `count` is at most kMaxPackedItems, and the lengths must not change meanwhile. May
// throw std::bad_alloc.
std::optional<size_t> plan_packs(const int64_t* lengths, size_t count, const PackRule& rule,
                                 int64_t* items, int64_t* offsets);

}  // namespace tensorfill
