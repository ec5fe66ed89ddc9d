// For each lane of this fragment: its element's index in row-major order, and whether it has one.
void locate(out ivec4 index, out bvec4 used) {
  int texel = int(gl_FragCoord.y) * width + int(gl_FragCoord.x);
#ifdef TO_PACKED
  ivec2 across = divide(texel, blocks.y);
  ivec2 down = divide(across.x, blocks.x);
  int batch = down.x, row = 2 * down.y, column = 2 * across.y;
  index = (batch * shape.y + row) * shape.z + column + ivec4(0, 1, shape.z, shape.z + 1);
  // A lane beyond an odd edge, or after the last batch, is unused.
  bool has_top = batch < shape.x;
  bool has_bottom = has_top && row + 1 < shape.y;
  bool has_right = column + 1 < shape.z;
  used = bvec4(has_top, has_top && has_right, has_bottom, has_bottom && has_right);
#endif
#ifdef TO_DENSE
  index = 4 * texel + ivec4(0, 1, 2, 3);
  used = lessThan(index, ivec4(shape.x * shape.y * shape.z));
#endif
#ifdef TO_UNPACKED
  index = ivec4(texel);
  used = bvec4(texel < shape.x * shape.y * shape.z, false, false, false);
#endif
}
