// The trie of a batch of token sequences, laid out depth first in rows.
//
// No node is made for a token. The items are put in depth-first order, and each then stores only
// the tokens that it does not share with the item before it in its row. So an item is one window
// of its own tokens, as it is in a packed batch. Time is linear in the tokens, but for sorting the
// branches of each item.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "packing.h"

namespace tensorfill {

// Item i has the tokens from offsets[i] to offsets[i + 1].
struct TokenItems {
  int64_t length(int64_t item) const { return offsets[item + 1] - offsets[item]; }
  const int64_t* begin(int64_t item) const { return tokens + offsets[item]; }

  // How many leading tokens two items share, given that they share `known`.
  int64_t shared(int64_t first, int64_t second, int64_t known) const {
    constexpr int64_t kStep = 32;
    const int64_t *own = begin(first), *other = begin(second);
    const int64_t most = std::min(length(first), length(second));
    // Compilers vectorise a test for equality, and not a search for the first difference.
    while (known + kStep <= most && std::equal(own + known, own + known + kStep, other + known)) {
      known += kStep;
    }
    return std::mismatch(own + known, own + most, other + known).first - own;
  }

  const int64_t* tokens;
  const int64_t* offsets;
  int64_t count;
};

namespace prefixes {

inline constexpr int64_t kNone = -1;

// An item leaves an earlier one, its trunk, after `depth` tokens and with `token`.
struct Branch {
  int64_t trunk, depth, token, item;
};

// A hash table with room for `count` branches.
class Branches {
 public:
  explicit Branches(size_t count) : slots_(count + count / 2 + 1, Branch{0, 0, 0, kNone}) {}

  // Returns the first item that forked in this way, which is the branch's own if it is new.
  int64_t add(const Branch& branch) {
    uint64_t hash = 0;
    for (const int64_t part : {branch.trunk, branch.depth, branch.token}) {
      hash = (hash ^ uint64_t(part)) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 32;
    }
    for (size_t at = hash % slots_.size();; at = at + 1 < slots_.size() ? at + 1 : 0) {
      Branch& slot = slots_[at];
      if (slot.item == kNone) slot = branch;
      if (slot.trunk == branch.trunk && slot.depth == branch.depth && slot.token == branch.token) {
        return slot.item;
      }
    }
  }

 private:
  std::vector<Branch> slots_;
};

// Returns the items that have tokens in depth-first order, with the branches of a fork in order of
// first appearance. `shared` gets how many tokens each shares with the one before it.
inline std::vector<int64_t> depth_first(const TokenItems& items, int64_t* shared) {
  Branches branches(items.count);
  std::vector<int64_t> trunks(items.count);
  std::vector<int64_t> starts(items.count + 3);
  for (int64_t item = 0; item < items.count; ++item) {
    int64_t trunk = kNone, depth = 0;
    while (depth < items.length(item)) {
      const int64_t first = branches.add({trunk, depth, items.begin(item)[depth], item});
      if (first == item) break;
      trunk = first;
      depth = items.shared(item, trunk, depth + 1);
    }
    trunks[item] = trunk;
    shared[item] = depth;
    if (items.length(item)) ++starts[trunk + 3];
  }

  // After this counting sort, a trunk's branches lie from starts[trunk + 1] to starts[trunk + 2].
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> listed(starts.back());
  for (int64_t item = 0; item < items.count; ++item) {
    if (items.length(item)) listed[starts[trunks[item] + 2]++] = item;
  }

  // A trunk is followed by its branches, from the deepest fork to the shallowest.
  const auto comes_later = [&](int64_t first, int64_t second) {
    return shared[first] != shared[second] ? shared[first] < shared[second] : first > second;
  };
  std::vector<int64_t> order, waiting = {kNone};
  order.reserve(listed.size());
  while (!waiting.empty()) {
    const int64_t trunk = waiting.back();
    waiting.pop_back();
    if (trunk != kNone) order.push_back(trunk);
    const auto added = waiting.insert(waiting.end(), listed.begin() + starts[trunk + 1],
                                      listed.begin() + starts[trunk + 2]);
    std::sort(added, waiting.end(), comes_later);
  }
  return order;
}

// Groups the items from the leaves up. At each fork, the groups below it are packed by best fit
// into the room that its prefix leaves in a row. So a branch that fits a row is never divided.
class Grouping {
 public:
  Grouping(const TokenItems& items, int64_t capacity)
      : items_(items), capacity_(capacity), next_(items.count, kNone) {}

  // Writes a number for each item's group to `numbers`, and returns how many groups there are.
  // `order` is not empty.
  size_t run(const std::vector<int64_t>& order, const int64_t* shared, int64_t* numbers) {
    for (const int64_t item : order) {
      rise_to(shared[item]);
      groups_.push_back({item, item, items_.length(item)});
    }
    rise_to(0);
    pack({0, 0});
    for (size_t number = 0; number < groups_.size(); ++number) {
      for (int64_t item = groups_[number].first; item != kNone; item = next_[item]) {
        numbers[item] = number;
      }
    }
    return groups_.size();
  }

 private:
  // A list of items through `next_`, and how many tokens a row of just those would store.
  struct Group {
    int64_t first, last, size;
  };
  // A fork on the way to the current item. The groups from `first_group` on lie below it.
  struct Fork {
    int64_t depth;
    size_t first_group;
  };

  // Packs every fork that is deeper than `depth`, and leaves one open at that depth.
  void rise_to(int64_t depth) {
    size_t first_group = groups_.size() - 1;
    for (; forks_.back().depth > depth; forks_.pop_back()) {
      first_group = forks_.back().first_group;
      pack(forks_.back());
    }
    if (forks_.back().depth < depth) forks_.push_back({depth, first_group});
  }

  void pack(Fork fork) {
    below_.assign(groups_.begin() + fork.first_group, groups_.end());
    groups_.resize(fork.first_group);
    sizes_.clear();
    for (const Group& group : below_) sizes_.push_back(group.size - fork.depth);
    const int64_t room = capacity_ - fork.depth;
    const bool all_fit = std::accumulate(sizes_.begin(), sizes_.end(), int64_t{0}) <= room;
    if (all_fit) {
      groups_.push_back({kNone, kNone, fork.depth});
    } else {
      offsets_.resize(sizes_.size() + 1);
      const PackRule rule = {PackStrategy::kBestFit, room, sizes_.size()};
      const size_t count =
          *plan_packs(sizes_.data(), sizes_.size(), rule, sizes_.data(), offsets_.data());
      for (size_t row = 0; row < count; ++row) {
        groups_.push_back({kNone, kNone, fork.depth});
        for (int64_t at = offsets_[row]; at < offsets_[row + 1]; ++at) {
          join(below_[sizes_[at]], fork.depth);
        }
      }
    }
    // The planner leaves out an item that ends at the fork, because it takes no room.
    for (const Group& group : below_) {
      if (all_fit || group.size == fork.depth) join(group, fork.depth);
    }
  }

  // Adds a group to the newest one, with which it shares `depth` tokens.
  void join(const Group& group, int64_t depth) {
    Group& newest = groups_.back();
    (newest.first == kNone ? newest.first : next_[newest.last]) = group.first;
    newest.last = group.last;
    newest.size += group.size - depth;
  }

  const TokenItems& items_;
  const int64_t capacity_;
  std::vector<int64_t> next_, sizes_, offsets_;
  std::vector<Group> groups_, below_;
  std::vector<Fork> forks_ = {{0, 0}};
};

}  // namespace prefixes

// Writes the items that have tokens to `order`, row after row and depth first within each. For
// every item, `rows` gets its row and `shared` how many leading tokens it shares with the item
// before it in that row; both are 0 for an empty item. Rows are in order of their first items.
//
// Returns the number of rows, none of which stores more than `capacity` tokens. No item is longer
// than that, and there are at most kMaxPackedItems. May throw std::bad_alloc.
inline size_t plan_prefixes(const TokenItems& items, int64_t capacity, int64_t* order,
                            int64_t* shared, int64_t* rows) {
  using prefixes::kNone;
  const std::vector<int64_t> listed = prefixes::depth_first(items, shared);
  std::fill_n(rows, items.count, 0);
  int64_t stored = 0;
  for (const int64_t item : listed) stored += items.length(item) - shared[item];
  if (stored <= capacity) {
    std::copy(listed.begin(), listed.end(), order);
    return stored > 0;
  }
  const size_t count = prefixes::Grouping(items, capacity).run(listed, shared, rows);

  std::vector<int64_t> row_of_group(count, kNone), latest(count, kNone), starts(count + 1);
  int64_t opened = 0, previous = kNone;
  for (const int64_t item : listed) {
    int64_t& row = row_of_group[rows[item]];
    if (row == kNone) row = opened++;
    rows[item] = row;
    ++starts[row + 1];
    if (latest[row] != previous) {
      shared[item] = latest[row] == kNone ? 0 : items.shared(item, latest[row], 0);
    }
    previous = latest[row] = item;
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (const int64_t item : listed) order[starts[rows[item]]++] = item;
  return count;
}

// For each place in the flattened rows: the depth of its token, the place of the token before that
// one in its items or else -1, and the place just past the last token that descends from it.
// Padding is a token of depth 0 from which nothing descends.
struct PrefixNodes {
  int64_t *depths, *parents, *ends;
  int64_t count;
};

// Writes `nodes`, and the place of every token of every item to `places`, which `offsets` divides.
// `order` and `shared` are from plan_prefixes. The tokens that an item does not share, if it has
// any, are stored from its origin on.
inline void trace_prefixes(const int64_t* offsets, const int64_t* order, size_t order_count,
                           const int64_t* shared, const int64_t* origins, int64_t* places,
                           const PrefixNodes& nodes) {
  std::fill_n(nodes.depths, nodes.count, 0);
  std::fill_n(nodes.parents, nodes.count, prefixes::kNone);
  std::iota(nodes.ends, nodes.ends + nodes.count, int64_t{1});
  const int64_t* previous = places;
  int64_t place = 0;
  for (size_t at = 0; at < order_count; ++at) {
    const int64_t item = order[at], length = offsets[item + 1] - offsets[item];
    int64_t* path = places + offsets[item];
    std::copy_n(previous, shared[item], path);
    if (shared[item] < length) place = origins[item];
    for (int64_t depth = shared[item]; depth < length; ++depth, ++place) {
      path[depth] = place;
      nodes.depths[place] = depth;
      if (depth) nodes.parents[place] = path[depth - 1];
    }
    // No later item passes through a token that the next one does not share.
    const int64_t kept = at + 1 < order_count ? shared[order[at + 1]] : 0;
    for (int64_t depth = kept; depth < length; ++depth) nodes.ends[path[depth]] = place;
    previous = path;
  }
}

}  // namespace tensorfill
