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
  int pitch = 4 * source_size.x;
  ivec2 down = row_step;
  ivec4 index;
  bvec4 used;
  locate(index, used);

  // Never too high, and at most one too low.
  int row = int(float(index.r) * (0.999999 / float(pitch)));
  ivec2 top = carried(ivec2(index.r - row * pitch, row), pitch);
  ivec2 bottom = carried(top + down, pitch);
  int top_channel = channel_of(top.x), bottom_channel = channel_of(bottom.x);
  Texel block = Texel(pair_from(fetch_lane(top), top_channel),
                      pair_from(fetch_lane(bottom), bottom_channel));

  // A pair straddles two texels only if the column count is odd, and then just one of the two.
  bvec2 straddles = equal(ivec2(top_channel, bottom_channel), ivec2(3));
  ivec2 next = carried(bottom + int(straddles.x) * (top - bottom) + ivec2(1, 0), pitch);
  Number neighbour = zero;
  if (any(straddles)) neighbour = fetch_lane(next).r;
  block.g = straddles.x ? neighbour : block.g;
  block.a = straddles.y ? neighbour : block.a;
  result = only_used(block, used);
}
