// The source's texel and channel that hold an element.
ivec2 lane_of(int index) {
#ifdef FROM_PACKED
  ivec2 across = divide(index, shape.z);
  ivec2 down = divide(across.x, shape.y);
  ivec2 block = ivec2(halve(across.y), halve(down.y));
  ivec2 inside = ivec2(across.y, down.y) - 2 * block;
  int block_row = down.x * halve(shape.y + 1) + block.y;
  return ivec2(block_row * halve(shape.z + 1) + block.x, 2 * inside.y + inside.x);
#endif
#ifdef FROM_DENSE
  return quarter(index);
#endif
#ifdef FROM_UNPACKED
  return ivec2(index, 0);
#endif
}

Number element(int index) {
  ivec2 lane = lane_of(index);
  Texel texel = fetch(place_of(lane.x));
  return lane.y == 0 ? texel.r : lane.y == 1 ? texel.g : lane.y == 2 ? texel.b : texel.a;
}

void main() {
  ivec4 index;
  bvec4 used;
  locate(index, used);
  result = Texel(zero);
  if (used.r) result.r = element(index.r);
#ifndef TO_UNPACKED
  if (used.g) result.g = element(index.g);
  if (used.b) result.b = element(index.b);
  if (used.a) result.a = element(index.a);
#endif
}
