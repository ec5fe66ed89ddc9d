// Kernels for GPUs. Neighbouring work items write neighbouring bytes, so that their stores merge.
// A group's items form lanes along a row, and as many rows as that leaves.

// Loads are issued this many at a time, to have enough of them in flight.
#define BATCH 4

// Bytes [from, to) of a 16-byte line.
INLINE void store_part(global uchar* line, ulong2 bytes, int from, int to) {
  while (from < to) {
    const ulong word = (from & 8 ? bytes.hi : bytes.lo) >> from % 8 * 8;
    if (from % 4 == 0 && from + 4 <= to) {
      *(global uint*)(line + from) = word;
      from += 4;
    } else {
      line[from++] = word;
    }
  }
}

kernel void fill_runs(PARAMETERS) {
  const int lanes = 1 << walk.lane_bits, lane = get_local_id(0) & (lanes - 1);
  const int first_row = get_local_id(0) >> walk.lane_bits;
  const int rows = get_local_size(0) >> walk.lane_bits;
  const int period = walk.period, cycle = walk.cycle, step = 16 * lanes;
  uint held_phase = 0;
  ulong2 bytes = pattern.s01;
  FOR_EACH_TILE(index, walk) {
    const Tile tile = find_tile(&walk, index);
    for (int row = first_row; row < tile.height; row += rows) {
      global uchar* run = target + tile.target + row * walk.y.target;
      // Tiles meet where the 32-byte sectors of memory do, wherever the row starts.
      const int lead = (size_t)run % 32;
      const int start = tile.starts_row ? 0 : -lead;
      const int stop = tile.ends_row ? tile.width : tile.width - lead;
      // Each pass makes the stores that need the same bytes, since finding those is the slow part.
      const int first = 16 * lane - lead, end = min(first + cycle * step, stop);
      for (int pass = first; pass < end; pass += step) {
        const uint phase = phase_of(pass + 32 * period, period);
        if (phase != held_phase) bytes = pattern_bytes(pattern, held_phase = phase);
        for (int at = pass; at < stop; at += cycle * step) {
          if (at >= start && at + 16 <= stop) {
            *(global ulong2*)(run + at) = bytes;
          } else {
            store_part(run + at, bytes, max(start - at, 0), min(stop - at, 16));
          }
        }
      }
    }
  }
}

// `count` cells, `step` apart. The flags are constants, which keeps branches out of the batches.
INLINE void fill_line(int cell, global uchar* target, global const uchar* source,
                      global const uchar* mask, ulong8 pattern, Tile at, Axis step, int count,
                      bool is_masked, bool is_constant) {
  const ulong2 constant_bytes = is_constant ? value_cell(cell, source, pattern, at.value) : 0;
  for (; count >= BATCH; count -= BATCH, advance(&at, step, BATCH)) {
    uchar chosen[BATCH];
    ulong2 bytes[BATCH];
#pragma unroll
    for (int each = 0; each < BATCH; ++each) {
      chosen[each] = is_masked ? mask[at.mask + each * step.mask] : 1;
      bytes[each] = is_constant ? constant_bytes
                                : value_cell(cell, source, pattern, at.value + each * step.value);
    }
#pragma unroll
    for (int each = 0; each < BATCH; ++each) {
      if (chosen[each]) store_cell(cell, target + at.target + each * step.target, bytes[each]);
    }
  }
  for (; count > 0; --count, advance(&at, step, 1)) {
    if (is_masked && !mask[at.mask]) continue;
    store_cell(cell, target + at.target,
               is_constant ? constant_bytes : value_cell(cell, source, pattern, at.value));
  }
}

INLINE Axis every(Axis axis, int bits) {
  const Axis step = {0, axis.target << bits, axis.value << bits, axis.mask << bits};
  return step;
}

// A work item goes along its row, or down its column where the lanes cover a whole row.
INLINE void fill_cells(int cell, global uchar* target, global const uchar* source,
                       global const uchar* mask, ulong8 pattern, const Walk* walk, Tile tile) {
  const int lane_bits = walk->lane_bits, row_bits = 31 - clz((uint)get_local_size(0)) - lane_bits;
  const int lane = get_local_id(0) & ((1 << lane_bits) - 1), row = get_local_id(0) >> lane_bits;
  const int columns = (tile.width - lane + (1 << lane_bits) - 1) >> lane_bits;
  const int rows = (tile.height - row + (1 << row_bits) - 1) >> row_bits;
  if (columns == 0 || rows == 0) return;
  advance(&tile, walk->x, lane);
  advance(&tile, walk->y, row);

  const bool goes_down = tile.width <= 1 << lane_bits;
  const Axis across = every(walk->x, lane_bits), down = every(walk->y, row_bits);
  const Axis step = goes_down ? down : across;
  const int count = goes_down ? rows : columns;
  for (int lines = goes_down ? 1 : rows; lines > 0; --lines, advance(&tile, down, 1)) {
    if (mask && step.value) {
      fill_line(cell, target, source, mask, pattern, tile, step, count, true, false);
    } else if (mask) {
      fill_line(cell, target, source, mask, pattern, tile, step, count, true, true);
    } else if (step.value) {
      fill_line(cell, target, source, mask, pattern, tile, step, count, false, false);
    } else {
      fill_line(cell, target, source, mask, pattern, tile, step, count, false, true);
    }
  }
}

CELL_KERNELS
