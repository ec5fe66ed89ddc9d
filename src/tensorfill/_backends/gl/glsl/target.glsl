// For each lane of this fragment: its element's index in row-major order, and whether it has one.
void locate(out ivec4 index, out bvec4 used) {
  // Each uniform is read once: a software renderer checks its bounds at every read.
  ivec3 sizes = shape;
  int texel = int(gl_FragCoord.y) * width + int(gl_FragCoord.x);
#ifdef TO_PACKED
  ivec2 counts = blocks;
  ivec2 across = divide(texel, counts.y);
  ivec2 down = divide(across.x, counts.x);
  int batch = down.x, row = down.y + down.y, column = across.y + across.y;
  index = (batch * sizes.y + row) * sizes.z + column + ivec4(0, 1, sizes.z, sizes.z + 1);
  // A lane beyond an odd edge, or after the last batch, is unused.
  bvec3 inside = lessThan(ivec3(batch, row + 1, column + 1), sizes);
  used = bvec4(inside.x, all(inside.xz), all(inside.xy), all(inside));
#endif
#ifdef TO_DENSE
  index = 4 * texel + ivec4(0, 1, 2, 3);
  used = lessThan(index, ivec4(sizes.x * sizes.y * sizes.z));
#endif
#ifdef TO_UNPACKED
  index = ivec4(texel);
  used = bvec4(texel < sizes.x * sizes.y * sizes.z, false, false, false);
#endif
}
