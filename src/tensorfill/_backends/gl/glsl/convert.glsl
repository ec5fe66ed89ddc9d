// The source's texel and channel that hold an element.
ivec2 lane_of(int index) {
#ifdef FROM_PACKED
  ivec2 across = divide(index, shape.z);
  ivec2 down = divide(across.x, shape.y);
  int batch = down.x, row = down.y, column = across.y;
  return ivec2((batch * blocks.x + row / 2) * blocks.y + column / 2,
               2 * int(is_odd(row)) + int(is_odd(column)));
#endif
#ifdef FROM_DENSE
  return ivec2(index / 4, channel_of(index));
#endif
#ifdef FROM_UNPACKED
  return ivec2(index, 0);
#endif
}

Number element(int index) {
  ivec2 lane = lane_of(index);
  Texel texel = fetch(divide(lane.x, source_size.x).yx);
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
