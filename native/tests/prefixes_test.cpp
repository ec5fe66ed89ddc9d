#include "../prefixes.h"

#include <map>
#include <set>

#include "check.h"

namespace tensorfill::testing {
namespace {

using Numbers = std::vector<int64_t>;

// Each item goes on from some point of an earlier one.
std::vector<Numbers> random_items(Random& random) {
  std::vector<Numbers> items;
  for (ptrdiff_t count = random.between(0, 30); count > 0; --count) {
    Numbers item = items.empty() ? Numbers() : items[random.between(0, items.size() - 1)];
    item.resize(random.between(0, item.size()));
    for (ptrdiff_t own = random.between(0, 6); own > 0; --own) {
      item.push_back(random.pick<int64_t>({0, 1, INT64_MIN}));
    }
    if (items.empty() && random.one_in(8)) item.insert(item.begin(), random.between(30, 100), 1);
    items.push_back(item);
  }
  return items;
}

bool starts_with(const Numbers& item, const Numbers& prefix) {
  return item.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), item.begin());
}

void check_trie(const std::vector<Numbers>& items, int64_t capacity) {
  Numbers tokens, offsets = {0}, order;
  for (const Numbers& item : items) {
    tokens.insert(tokens.end(), item.begin(), item.end());
    offsets.push_back(tokens.size());
    if (!item.empty()) order.push_back(-1);
  }
  const int64_t count = items.size();
  Numbers shared(count), rows(count), origins(count);
  const size_t row_count = plan_prefixes({tokens.data(), offsets.data(), count}, capacity,
                                         order.data(), shared.data(), rows.data());
  CHECK(std::set<int64_t>(order.begin(), order.end()).size() == order.size());
  Numbers used(row_count);
  for (const int64_t item : order) {
    origins[item] = rows[item] * capacity + used.at(rows[item]);
    used[rows[item]] += items[item].size() - shared[item];
  }
  for (const int64_t size : used) CHECK(size > 0 && size <= capacity);

  const int64_t size = row_count * capacity;
  Numbers places(tokens.size()), depths(size), parents(size), ends(size);
  trace_prefixes(offsets.data(), order.data(), order.size(), shared.data(), origins.data(),
                 places.data(), {depths.data(), parents.data(), ends.data(), size});

  // Within a row, each prefix has one place and each place one prefix.
  std::map<std::pair<int64_t, Numbers>, int64_t> place_of;
  std::vector<Numbers> prefix_at(size);
  for (int64_t item = 0; item < count; ++item) {
    Numbers prefix;
    for (int64_t at = offsets[item]; at < offsets[item + 1]; ++at) {
      const int64_t place = places[at];
      CHECK(place / capacity == rows[item] && depths[place] == int64_t(prefix.size()));
      CHECK(parents[place] == (prefix.empty() ? -1 : places[at - 1]));
      prefix.push_back(tokens[at]);
      CHECK(place_of.try_emplace({rows[item], prefix}, place).first->second == place);
      CHECK(prefix_at[place].empty() || prefix_at[place] == prefix);
      prefix_at[place] = prefix;
    }
  }
  CHECK(int64_t(place_of.size()) == std::accumulate(used.begin(), used.end(), int64_t{0}));
  for (int64_t key = 0; key < size; ++key) {
    for (int64_t query = 0; query < size; ++query) {
      const bool is_ancestor = !prefix_at[key].empty() && query / capacity == key / capacity &&
                               starts_with(prefix_at[query], prefix_at[key]);
      CHECK((key <= query && query < ends[key]) == (is_ancestor || key == query));
    }
  }
}

TEST_ONCE(merged_rows_hold_the_trie_of_their_items) {
  Random random;
  for (int round = 0; round < 300; ++round) {
    const std::vector<Numbers> items = random_items(random);
    size_t longest = 1;
    for (const Numbers& item : items) longest = std::max(longest, item.size());
    check_trie(items, longest + random.pick({0, 1, 5, 20, 200}));
  }
}

}  // namespace
}  // namespace tensorfill::testing
