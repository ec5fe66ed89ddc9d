uniform Number value;

void main() {
  ivec4 index;
  bvec4 used;
  locate(index, used);
  result = only_used(Texel(value), used);
}
