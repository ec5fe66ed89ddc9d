#include "fill.h"

#include <algorithm>
#include <cstdlib>

#include "stores.h"
#include "tile.h"

namespace tensorfill {
namespace {

// A cell that is written alone takes about as long as this many contiguous bytes.
constexpr size_t kCellCost = 16;
constexpr size_t kRunGrain = 4096;

// The region as cells: contiguous pieces that repeat one period of the value and share one mask
// byte. A dense array is a single cell; a window has one per row.
class CellGrid {
 public:
  CellGrid(const FillOperands& operands, const Walk& walk)
      : loops_(active_loops()),
        target_(operands.target + walk.start.target),
        value_(operands.value + walk.start.value),
        mask_(operands.mask ? operands.mask + walk.start.mask : nullptr),
        stores_(operands.stores),
        axes_(walk.axes),
        rank_(walk.rank),
        cell_bytes_(operands.item_bytes) {
    absorb_axis(static_cast<ptrdiff_t>(cell_bytes_));  // The value may be a colour or a row.
    period_ = cell_bytes_;
    absorb_axis(0);
    if (rank_ == 0) {
      axes_ = &kSingleCell;
      rank_ = 1;
    }
    for (int axis = 0; axis < rank_; ++axis) cell_count_ *= axes_[axis].size;
  }

  void write() const {
    const bool one_value_per_row = axes_[0].strides.value == 0;
    if (cell_bytes_ <= kMaxCellBytes && (one_value_per_row || period_ == cell_bytes_)) {
      const size_t spacing = std::min<size_t>(axes_[0].strides.target, kLineBytes);
      parallel_for({cell_count_, kLineBytes, cell_count_ * std::max(spacing, kCellCost)},
                   [&](size_t begin, size_t end) { write_small_cells(begin, end); });
      return;
    }
    const size_t bytes = cell_count_ * cell_bytes_;
    const Axis& outermost = axes_[rank_ - 1];
    const uint8_t* middle =
        target_ + outermost.size / 2 * outermost.strides.target + cell_bytes_ / 2;
    const Job job = {bytes, kRunGrain, bytes + cell_count_ * kLineBytes};
    const auto task = [&](size_t begin, size_t end, Stores stores) {
      write_runs(begin, end, stores);
    };
    if (stores_) return parallel_write(*stores_, job, task);
    const Kernel kernel = period_ == cell_bytes_ ? Kernel::kCopy
                          : cell_count_ == 1     ? Kernel::kDenseFill
                                                 : Kernel::kStridedFill;
    parallel_write({kernel, bytes, bytes, cell_bytes_, middle, /*is_timed=*/!mask_}, job, task);
  }

 private:
  static constexpr Axis kSingleCell = {1, {0, 0, 0}};

  // Merges the innermost axis into the cell, if the target is contiguous along it, the value moves
  // by `value_stride` and the mask does not move.
  void absorb_axis(ptrdiff_t value_stride) {
    if (rank_ == 0) return;
    const Steps& strides = axes_[0].strides;
    if (strides.target != static_cast<ptrdiff_t>(cell_bytes_) || strides.value != value_stride ||
        strides.mask != 0) {
      return;
    }
    cell_bytes_ *= axes_[0].size;
    ++axes_;
    --rank_;
  }

  // Calls `visit(offsets, count)` for each stretch of cells [first, last) along the inner axis.
  template <class Visit>
  void for_each_row(size_t first, size_t last, const Visit& visit) const {
    ptrdiff_t index[kMaxRank];
    Steps at = {0, 0, 0};
    size_t rest = first;
    for (int axis = 0; axis < rank_; ++axis) {
      index[axis] = rest ? rest % axes_[axis].size : 0;
      rest = rest ? rest / axes_[axis].size : 0;
      at.add(axes_[axis].strides, index[axis]);
    }
    for (size_t left = last - first;;) {
      const size_t count = std::min<size_t>(left, axes_[0].size - index[0]);
      visit(at, count);
      if ((left -= count) == 0) return;
      int axis = 0;
      do {
        at.add(axes_[axis].strides, -index[axis]);
        index[axis++] = 0;
      } while (index[axis] + 1 == axes_[axis].size);
      ++index[axis];
      at.add(axes_[axis].strides, 1);
    }
  }

  void write_small_cells(size_t first, size_t last) const {
    const Steps& strides = axes_[0].strides;
    const bool repeats = period_ < cell_bytes_;
    Tile tile(value_, repeats ? period_ : 1);
    ptrdiff_t tiled = 0;
    for_each_row(first, last, [&](const Steps& at, size_t count) {
      if (repeats && at.value != tiled) tile.assign(value_ + (tiled = at.value), period_);
      loops_.write_cells({target_ + at.target, repeats ? tile.pattern().bytes : value_ + at.value,
                          mask_ ? mask_ + at.mask : nullptr, strides.target, strides.value,
                          strides.mask, count, cell_bytes_});
    });
  }

  // Writes bytes [begin, end) of the cells laid end to end, so that threads can share one cell.
  void write_runs(size_t begin, size_t end, Stores stores) const {
    const bool repeats = period_ < cell_bytes_;
    Tile tile(value_, repeats ? period_ : 1);
    ptrdiff_t tiled = 0;
    size_t from = begin % cell_bytes_, left = end - begin;
    for_each_row(begin / cell_bytes_, (end - 1) / cell_bytes_ + 1, [&](Steps at, size_t count) {
      const Steps& strides = axes_[0].strides;
      const bool are_alike = repeats && !mask_ && strides.value == 0 && tile.is_repeated();
      if (repeats && at.value != tiled) tile.assign(value_ + (tiled = at.value), period_);
      for (; count; --count, at.add(strides, 1), from = 0) {
        // One call writes all but the last cell, which the range may cut short.
        if (are_alike && from == 0 && count > 1) {
          loops_.fill_runs({target_ + at.target, strides.target, count - 1, cell_bytes_},
                           tile.pattern(), stores);
          left -= (count - 1) * cell_bytes_;
          at.add(strides, count - 1);
          count = 1;
        }
        const size_t bytes = std::min(left, cell_bytes_ - from);
        left -= bytes;
        if (mask_ && !mask_[at.mask]) continue;
        if (repeats) {
          if (at.value != tiled) tile.assign(value_ + (tiled = at.value), period_);
          tile.write(loops_, target_ + at.target, from, from + bytes, stores);
        } else {
          loops_.copy(target_ + at.target + from, value_ + at.value + from, bytes, stores);
        }
      }
    });
  }

  const Loops& loops_;
  uint8_t* const target_;
  const uint8_t* const value_;
  const uint8_t* const mask_;
  const std::optional<Stores> stores_;
  const Axis* axes_;
  int rank_;
  size_t cell_bytes_, period_ = 0, cell_count_ = 1;
};

// This many cache lines stay in the L2 cache even if they all fall in a few of its sets.
constexpr ptrdiff_t kStripCells = 256;

// Returns whether the value or the mask is transposed, so that each cell of a row is read from a
// different cache line, which the following rows need again.
bool reads_across_lines(const Walk& walk) {
  if (walk.rank < 2 || walk.rank == kMaxRank || walk.axes[0].size < 4 * kStripCells) return false;
  const auto crosses = [&](ptrdiff_t Steps::* operand) {
    const size_t along = std::abs(walk.axes[0].strides.*operand);
    const size_t down = std::abs(walk.axes[1].strides.*operand);
    return along >= kLineBytes && down > 0 && down < kLineBytes;
  };
  return crosses(&Steps::value) || crosses(&Steps::mask);
}

// Goes down narrow strips of the two inner axes, so that a line is used up while it is in cache.
void write_in_strips(const FillOperands& operands, Walk& walk) {
  const Axis row = walk.axes[0];
  const ptrdiff_t strips = row.size / kStripCells;
  if (const ptrdiff_t rest = row.size % kStripCells) {
    Walk last = walk;
    last.start.add(row.strides, strips * kStripCells);
    last.axes[0].size = rest;
    CellGrid(operands, last).write();
  }
  std::copy_backward(walk.axes + 2, walk.axes + walk.rank, walk.axes + walk.rank + 1);
  ++walk.rank;
  walk.axes[0].size = kStripCells;
  walk.axes[2] = {strips, {0, 0, 0}};
  walk.axes[2].strides.add(row.strides, kStripCells);
  CellGrid(operands, walk).write();
}

// With fewer rows, or more runs in one, finding the runs would cost more than it saves.
constexpr ptrdiff_t kMinSharingRows = 16;
constexpr size_t kMaxMaskRuns = 4;
// All runs are written in rows of this many bytes before the next, so that those are still cached.
constexpr size_t kSharingGroupBytes = 16384;

// Returns whether one item fills contiguous rows that share their mask, as attention's queries do.
bool rows_share_mask(const FillOperands& operands, const Walk& walk) {
  if (!operands.mask || walk.rank < 2 || operands.item_bytes > kMaxCellBytes) return false;
  const Steps &along = walk.axes[0].strides, &down = walk.axes[1].strides;
  return along.target == static_cast<ptrdiff_t>(operands.item_bytes) && along.mask == 1 &&
         down.mask == 0 && walk.axes[1].size >= kMinSharingRows &&
         walk.axes[0].size * operands.item_bytes <= kSharingGroupBytes &&
         std::none_of(walk.axes, walk.axes + walk.rank,
                      [](const Axis& axis) { return axis.strides.value; });
}

// Reads each such mask once. If it is a few runs, they are filled with no mask at all.
void write_rows_sharing_mask(const FillOperands& operands, const Walk& walk) {
  const Loops& loops = active_loops();
  const size_t width = walk.axes[0].size, item_bytes = operands.item_bytes;
  const ptrdiff_t pitch = walk.axes[1].strides.target;
  const size_t group = kSharingGroupBytes / (width * item_bytes);
  const auto write_stack = [&](const Tile& tile, const Steps& at, size_t rows) {
    const uint8_t *const mask = operands.mask + at.mask, *const end = mask + width;
    const auto is_set = [](uint8_t byte) { return byte != 0; };
    Runs runs[kMaxMaskRuns];
    size_t count = 0;
    const uint8_t* next = std::find_if(mask, end, is_set);
    for (; next != end && count < kMaxMaskRuns; next = std::find_if(next, end, is_set)) {
      const uint8_t* const first = next;
      next = std::find(first, end, 0);
      runs[count++] = {operands.target + at.target + (first - mask) * item_bytes, pitch, 0,
                       (next - first) * item_bytes};
    }
    for (size_t row = 0; next != end && row < rows; ++row) {
      loops.write_cells({operands.target + at.target + row * pitch, tile.pattern().bytes, mask,
                         static_cast<ptrdiff_t>(item_bytes), 0, 1, width, item_bytes});
    }
    for (size_t row = 0; next == end && row < rows; row += group) {
      for (const Runs* run = runs; run != runs + count; ++run) {
        loops.fill_runs({run->target + row * pitch, pitch, std::min(group, rows - row), run->bytes},
                        tile.pattern(), Stores::kCached);
      }
    }
  };
  size_t rows = 1;
  for (int axis = 1; axis < walk.rank; ++axis) rows *= walk.axes[axis].size;
  parallel_for({rows, kMinSharingRows, rows * width * item_bytes}, [&](size_t begin, size_t end) {
    const Tile tile(operands.value + walk.start.value, item_bytes);
    walk.for_each_stack(begin, end,
                        [&](const Steps& at, size_t count) { write_stack(tile, at, count); });
  });
}

}  // namespace

void fill_dense(const FillOperands& operands, size_t bytes) {
  if (bytes == 0) return;
  const Loops& loops = active_loops();
  const Write write = {Kernel::kDenseFill, bytes, bytes, bytes, operands.target + bytes / 2};
  parallel_write(write, {bytes, kRunGrain, bytes}, [&](size_t begin, size_t end, Stores stores) {
    Tile(operands.value, operands.item_bytes).write(loops, operands.target, begin, end, stores);
  });
}

void fill_strided(const FillOperands& operands, Walk& walk) {
  if (operands.item_bytes == 0) return;
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (walk.axes[axis].size == 0) return;
  }
  walk.simplify();
  if (rows_share_mask(operands, walk)) return write_rows_sharing_mask(operands, walk);
  if (reads_across_lines(walk)) return write_in_strips(operands, walk);
  CellGrid(operands, walk).write();
}

}  // namespace tensorfill
