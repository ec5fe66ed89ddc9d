precision highp float;
precision highp int;

#ifdef INTEGERS
#define Number int
#define Pair ivec2
#define Texel ivec4
#else
#define Number float
#define Pair vec2
#define Texel vec4
#endif
#ifdef WEBGL1
#define result gl_FragColor
#else
out Texel result;
#endif

uniform ivec3 shape;  // Batches, rows and columns.
uniform int width;  // Of the target, in texels.
#ifdef HAS_BLOCKS
uniform ivec2 blocks;  // Rows and columns of 2x2 blocks in a batch.
#endif

const Number zero = Number(0);

// The quotient and the remainder. Nothing here is negative.
ivec2 divide(int count, int divisor) {
#ifdef WEBGL1
  // An int may be a float here, and the quotient one out.
  int quotient = count / divisor;
  quotient -= int(quotient * divisor > count);
  quotient += int(count - quotient * divisor >= divisor);
#else
  int quotient = int(uint(count) / uint(divisor));
#endif
  return ivec2(quotient, count - quotient * divisor);
}

#ifdef WEBGL1
bool is_odd(int count) { return count != count / 2 * 2; }
int channel_of(int lane) { return lane - lane / 4 * 4; }
#else
bool is_odd(int count) { return (count & 1) == 1; }
int channel_of(int lane) { return lane & 3; }
#endif

// Selecting keeps NaN, infinities and -0.0 out of the unused lanes; multiplying would not.
Texel only_used(Texel texel, bvec4 used) {
  return Texel(used.r ? texel.r : zero, used.g ? texel.g : zero,
               used.b ? texel.b : zero, used.a ? texel.a : zero);
}
