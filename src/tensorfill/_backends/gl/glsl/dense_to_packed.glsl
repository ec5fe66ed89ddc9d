// From an element to the one below it, as (lanes, rows) of the source.
uniform ivec2 row_step;

// A place is a lane within a row of the source, and that row. Multiplying floats is exact for
// numbers this small, and costs software renderers less than shifting or dividing ints.
Texel fetch_lane(ivec2 place) { return fetch(ivec2(int(0.25 * float(place.x)), place.y)); }

ivec2 carried(ivec2 place, int pitch) {
  int carry = int(place.x >= pitch);
  return ivec2(place.x - carry * pitch, place.y + carry);
}

// The element in a channel, and its right neighbour unless that is in the next texel.
Pair pair_from(Texel texel, int channel) {
  texel.rgb = channel >= 2 ? texel.baa : texel.rgb;
  return is_odd(channel) ? texel.gb : texel.rg;
}

void main() {
  ivec4 index;
  bvec4 used;
  locate(index, used);

  int pitch = 4 * source_size.x;
  // Never too high, and at most one too low.
  int row = int(float(index.r) * (0.999999 / float(pitch)));
  ivec2 top = carried(ivec2(index.r - row * pitch, row), pitch);
  ivec2 bottom = carried(top + row_step, pitch);
  int top_channel = channel_of(top.x), bottom_channel = channel_of(bottom.x);
  Texel block = Texel(pair_from(fetch_lane(top), top_channel),
                      pair_from(fetch_lane(bottom), bottom_channel));

  // A pair straddles two texels only if the column count is odd, and then just one of the two.
  bool top_straddles = top_channel == 3, bottom_straddles = bottom_channel == 3;
  ivec2 next = carried((top_straddles ? top : bottom) + ivec2(1, 0), pitch);
  Number neighbour = zero;
  if (top_straddles || bottom_straddles) neighbour = fetch_lane(next).r;
  block.g = top_straddles ? neighbour : block.g;
  block.a = bottom_straddles ? neighbour : block.a;
  result = only_used(block, used);
}
