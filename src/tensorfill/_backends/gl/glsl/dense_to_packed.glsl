// An element and its right neighbour. They share a texel unless the first is in its last
// channel, which never happens when the column count is even.
void read_pair(int index, bool has_left, bool has_right, out Number left, out Number right) {
  ivec2 lane = quarter(index);
  ivec2 place = place_of(lane.x);
  Texel texel = fetch(place);
  if (lane.y == 3 && has_right) {
    texel.r = fetch(place.x + 1 < source_size.x ? place + ivec2(1, 0) : ivec2(0, place.y + 1)).r;
  }
  texel.rgb = lane.y >= 2 ? texel.bar : texel.rgb;
  texel.rg = lane.y == 1 || lane.y == 3 ? texel.gb : texel.rg;
  left = has_left ? texel.r : zero;
  right = has_right ? texel.g : zero;
}

void main() {
  ivec4 index;
  bvec4 used;
  locate(index, used);
  // An unused row reads element 0, so that no fetch leaves the texture.
  read_pair(used.r ? index.r : 0, used.r, used.g, result.r, result.g);
  read_pair(used.b ? index.b : 0, used.b, used.a, result.b, result.a);
}
