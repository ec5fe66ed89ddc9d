// What cpu.cl and gpu.cl share: finding a tile, and moving one cell. OpenCL C 1.2.
// A tile is what a work group writes at a time, and a cell is the 1 to 16 bytes of one store.
// Every kernel works on bytes, so none needs the fp16 or fp64 extension.

#ifdef __clang__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

#define OUTER_AXES 6

// A count, and a distance in bytes for each of the three arrays.
typedef struct {
  long size, target, value, mask;
} Axis;

// Written by tiling.py. A tile is `height` rows of `width` steps along `x`.
typedef struct {
  Axis start;  // Its size is the number of tiles.
  Axis x, y;
  long width, height;
  long across, between, down;
  long lane_bits, period, cycle, streams;
  Axis outer[OUTER_AXES];
} Walk;

typedef struct {
  long target, value, mask;  // These are the offsets of its first cell.
  int width, height;
  bool starts_row, ends_row;
} Tile;

// Removes the lowest digit of `index` in base `size`. Division is slow, and seldom needed.
INLINE long take_digit(ulong* index, long size) {
  if (size == 1) return 0;
  const ulong rest = *index < (ulong)size ? 0 : *index / (ulong)size;
  const long digit = *index - rest * size;
  *index = rest;
  return digit;
}

INLINE void advance(Tile* tile, Axis axis, long steps) {
  tile->target += steps * axis.target;
  tile->value += steps * axis.value;
  tile->mask += steps * axis.mask;
}

// Tiles are numbered in the order of the target's memory.
INLINE Tile find_tile(const Walk* walk, ulong index) {
  const long x = take_digit(&index, walk->across) * walk->width;
  const long inner = take_digit(&index, walk->between);
  const long y = take_digit(&index, walk->down) * walk->height;
  index = index * walk->between + inner;

  Tile tile = {walk->start.target, walk->start.value, walk->start.mask};
  tile.width = min(walk->width, walk->x.size - x);
  tile.height = min(walk->height, walk->y.size - y);
  tile.starts_row = x == 0;
  tile.ends_row = x + tile.width == walk->x.size;
  advance(&tile, walk->x, x);
  advance(&tile, walk->y, y);
  // Unrolled, because a GPU copies an argument to slow memory to index it by a variable.
#pragma unroll
  for (int axis = 0; axis < OUTER_AXES; ++axis) {
    if (index) advance(&tile, walk->outer[axis], take_digit(&index, walk->outer[axis].size));
  }
  return tile;
}

#define FOR_EACH_TILE(index, walk) \
  for (ulong index = get_group_id(0); index < (ulong)walk.start.size; index += get_num_groups(0))

INLINE ulong pattern_word(ulong8 pattern, uint index) {
  const ulong4 four = index & 4 ? pattern.hi : pattern.lo;
  const ulong2 two = index & 2 ? four.hi : four.lo;
  return index & 1 ? two.hi : two.lo;
}

// The 16 bytes of the pattern from byte `at` on, without leaving registers.
INLINE ulong2 pattern_bytes(ulong8 pattern, uint at) {
  const uint word = at / 8, bits = at % 8 * 8;
  const ulong2 low = (ulong2)(pattern_word(pattern, word), pattern_word(pattern, word + 1));
  if (bits == 0) return low;
  return low >> bits | (ulong2)(low.hi, pattern_word(pattern, word + 2)) << (64 - bits);
}

INLINE uint phase_of(uint at, uint period) {
  return period & (period - 1) ? at % period : at & (period - 1);
}

// `cell` is a constant in every kernel, so these switches cost nothing.
INLINE ulong2 load_cell(int cell, global const uchar* from) {
  switch (cell) {
    case 1: return (ulong2)(*from, 0);
    case 2: return (ulong2)(*(global const ushort*)from, 0);
    case 4: return (ulong2)(*(global const uint*)from, 0);
    case 8: return (ulong2)(*(global const ulong*)from, 0);
    default: return *(global const ulong2*)from;
  }
}

INLINE void store_cell(int cell, global uchar* to, ulong2 bytes) {
  switch (cell) {
    case 1: *to = bytes.lo; break;
    case 2: *(global ushort*)to = bytes.lo; break;
    case 4: *(global uint*)to = bytes.lo; break;
    case 8: *(global ulong*)to = bytes.lo; break;
    default: *(global ulong2*)to = bytes;
  }
}

INLINE ulong2 value_cell(int cell, global const uchar* source, ulong8 pattern, long at) {
  return source ? load_cell(cell, source + at) : pattern_bytes(pattern, at);
}

// The value is in `source`, or in `pattern` if that is null. `mask` may be null too.
#define PARAMETERS                                                          \
  global uchar* restrict target, global const uchar* restrict source,       \
      global const uchar* restrict mask, const ulong8 pattern, const Walk walk

// Each of cpu.cl and gpu.cl defines fill_cells for one tile, and then these kernels from it.
#define CELL_KERNEL(cell)                                                                 \
  kernel void fill_cells_##cell(PARAMETERS) {                                             \
    FOR_EACH_TILE(index, walk) {                                                          \
      fill_cells(cell, target, source, mask, pattern, &walk, find_tile(&walk, index));    \
    }                                                                                     \
  }
#define CELL_KERNELS CELL_KERNEL(1) CELL_KERNEL(2) CELL_KERNEL(4) CELL_KERNEL(8) CELL_KERNEL(16)
