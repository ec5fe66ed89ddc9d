#include "../select.h"

#include <cstring>

#include "../fill.h"
#include "../fold.h"
#include "check.h"

namespace tensorfill::testing {
namespace {

// Runs of about `run` bytes that are all set or all clear.
Bytes mask_of_runs(Random& random, size_t count, int run) {
  Bytes mask(count);
  uint8_t byte = 0;
  for (uint8_t& each : mask) {
    if (random.one_in(run)) byte = random.pick({0, 0, 1, 128});
    each = byte;
  }
  return mask;
}

void check_select(Random& random, ptrdiff_t width, ptrdiff_t rows, ptrdiff_t item_bytes) {
  const ptrdiff_t layers = 3, count = width * rows * layers;
  const ptrdiff_t step = item_bytes * random.pick({1, 1, 1, 0, 2});
  const ptrdiff_t pitch = random.pick<ptrdiff_t>({step * width, step * width + item_bytes, 0});
  const ptrdiff_t along = random.pick({1, 1, 1, 0, 2});
  const ptrdiff_t down = random.pick<ptrdiff_t>({along * width, 0, 1});
  const Bytes source = random.bytes(2 * (count + rows * layers) * item_bytes);
  const Bytes item = random.bytes(item_bytes);
  const Bytes mask = mask_of_runs(random, 2 * count + layers, random.pick({1, 9, 200}));
  Walk walk;
  walk.axes[walk.rank++] = {width, {item_bytes, step, along}};
  walk.axes[walk.rank++] = {rows, {width * item_bytes, pitch, down}};
  walk.axes[walk.rank++] = {layers, {rows * width * item_bytes, rows * pitch, 1}};

  Bytes actual = random.bytes(count * item_bytes + 200);
  const size_t margin = -reinterpret_cast<uintptr_t>(actual.data()) % 64 + random.pick({0, 0, 16});
  Bytes expected = actual;
  for (ptrdiff_t at = 0; at < count; ++at) {
    const ptrdiff_t column = at % width, row = at / width % rows, layer = at / width / rows;
    const uint8_t* kept = &source[column * step + (row + layer * rows) * pitch];
    std::memcpy(&expected[margin + at * item_bytes],
                mask[column * along + row * down + layer] ? item.data() : kept, item_bytes);
  }
  select_items({&actual[margin], source.data(), mask.data(), item.data(), item.size()}, walk);
  CHECK(actual == expected);
}

TEST_EACH_STORE(selects_equal_the_twin) {
  Random random;
  for (int round = 0; round < 300; ++round) {
    check_select(random, random.between(1, 300), random.between(1, 4),
                 random.pick({1, 2, 4, 8, 16}));
  }
  for (ptrdiff_t width : {7, 256, 1001, 30'000}) check_select(random, width, 30'000 / width, 4);
}

TEST_EACH_SET(rows_that_share_a_mask_are_filled_where_it_selects) {
  Random random;
  for (int round = 0; round < 100; ++round) {
    const ptrdiff_t width = random.between(2, 300), rows = random.between(16, 70);
    const ptrdiff_t item_bytes = random.pick({1, 2, 3, 4, 8}), pitch = width * item_bytes + 5;
    const Bytes mask = mask_of_runs(random, 2 * width, random.pick({2, 30, 200}));
    const Bytes item = random.bytes(item_bytes);
    Bytes actual = random.bytes(2 * rows * pitch), expected = actual;
    for (ptrdiff_t row = 0; row < 2 * rows; ++row) {
      for (ptrdiff_t column = 0; column < width; ++column) {
        if (!mask[row / rows * width + column]) continue;
        std::memcpy(&expected[row * pitch + column * item_bytes], item.data(), item_bytes);
      }
    }
    Walk walk;
    walk.axes[walk.rank++] = {width, {item_bytes, 0, 1}};
    walk.axes[walk.rank++] = {rows, {pitch, 0, 0}};
    walk.axes[walk.rank++] = {2, {rows * pitch, 0, width}};
    fill_strided({actual.data(), item.data(), mask.data(), item.size()}, walk);
    CHECK(actual == expected);
  }
}

TEST_ONCE(a_fold_adds_each_place_to_its_source) {
  Random random;
  for (int round = 0; round < 200; ++round) {
    std::vector<FoldAxis> axes(random.between(1, 3));
    std::vector<std::vector<int64_t>> sources(axes.size());
    const size_t longest = random.between(0, axes.size() - 1);
    size_t count = 1, padded_count = 1;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const size_t size = random.between(1, axis == longest ? random.pick({9, 5000}) : 3);
      const size_t before = random.pick({0, 0, 1, 4}), after = random.pick({0, 0, 2});
      sources[axis].resize(before + after);
      for (int64_t& index : sources[axis]) index = random.between(0, size - 1);
      axes[axis] = {size, before, after, sources[axis].data()};
      count *= size;
      padded_count *= before + size + after;
    }
    std::vector<float> padded(padded_count), expected(count), actual(count, -1);
    for (size_t place = 0; place < padded_count; ++place) {
      size_t at = 0, rest = place, pitch = 1;
      for (size_t axis = axes.size(); axis--; pitch *= axes[axis].size) {
        const auto& [size, before, after, copied] = axes[axis];
        const size_t index = rest % (before + size + after);
        rest /= before + size + after;
        at += pitch * (index < before          ? copied[index]
                       : index < before + size ? index - before
                                               : copied[index - size]);
      }
      expected[at] += padded[place] = random.between(0, 99);
    }
    Fold(axes, Summand::kFloat32)
        .run(reinterpret_cast<uint8_t*>(actual.data()), reinterpret_cast<uint8_t*>(padded.data()));
    CHECK(actual == expected);
  }
}

}  // namespace
}  // namespace tensorfill::testing
