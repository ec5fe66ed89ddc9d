uniform Number value;

void main() {
  ivec4 index;
  bvec4 used;
  locate(index, used);
  // Selecting keeps NaN, infinities and -0.0 out of the unused lanes; multiplying would not.
  result = Texel(used.r ? value : zero, used.g ? value : zero,
                 used.b ? value : zero, used.a ? value : zero);
}
