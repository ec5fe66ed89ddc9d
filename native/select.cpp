#include "select.h"

#include <algorithm>

#include "stores.h"
#include "tile.h"

namespace tensorfill {
namespace {

// Threads share the items in multiples of this, so that each starts on a whole cache line.
constexpr size_t kGrainItems = 1024;

void select_range(const SelectOperands& operands, const Walk& walk, size_t begin, size_t end,
                  Stores stores) {
  const Loops& loops = active_loops();
  const Tile tile(operands.item, operands.item_bytes);
  const Steps &along = walk.axes[0].strides, &down = walk.axes[1].strides;
  const size_t width = walk.axes[0].size;
  const auto write = [&](const Steps& at, size_t rows, size_t count) {
    loops.select_rows(
        {operands.target + at.target, operands.source + at.value, operands.mask + at.mask,
         along.value, along.mask, down.value, down.mask, rows, count},
        tile.pattern(), stores);
  };
  const auto write_part_of_row = [&](size_t count) {
    walk.for_each_stack(begin / width, begin / width + 1, [&](Steps at, size_t) {
      at.add(along, begin % width);
      write(at, 1, count);
    });
    begin += count;
  };
  if (begin % width) write_part_of_row(std::min(end - begin, width - begin % width));
  const size_t rows = (end - begin) / width;
  walk.for_each_stack(begin / width, begin / width + rows,
                      [&](const Steps& at, size_t count) { write(at, count, width); });
  begin += rows * width;
  if (begin < end) write_part_of_row(end - begin);
}

}  // namespace

void select_items(const SelectOperands& operands, Walk& walk) {
  size_t count = 1;
  for (int axis = 0; axis < walk.rank; ++axis) count *= walk.axes[axis].size;
  if (count == 0) return;
  walk.simplify();
  while (walk.rank < 2) walk.axes[walk.rank++] = {1, {0, 0, 0}};
  const size_t bytes = count * operands.item_bytes;
  const Write write = {Kernel::kSelect, bytes, 2 * bytes, walk.axes[0].size * operands.item_bytes,
                       operands.target + bytes / 2};
  parallel_write(write, {count, kGrainItems, 2 * bytes},
                 [&](size_t begin, size_t end, Stores stores) {
                   select_range(operands, walk, begin, end, stores);
                 });
}

}  // namespace tensorfill
