precision highp float;
precision highp int;

#ifdef INTEGERS
#define Number int
#define Texel ivec4
#else
#define Number float
#define Texel vec4
#endif
#ifdef WEBGL1
#define result gl_FragColor
#else
out Texel result;
#endif

uniform ivec3 shape;  // Batches, rows and columns.
uniform int width;    // Of the target, in texels.

const Number zero = Number(0);

// The quotient and the remainder. Nothing here is negative.
ivec2 divide(int count, int divisor) {
  int quotient = count / divisor;
#ifdef WEBGL1
  // An int may be a float here, and the quotient one out.
  quotient -= int(quotient * divisor > count);
  quotient += int(count - quotient * divisor >= divisor);
#endif
  return ivec2(quotient, count - quotient * divisor);
}

#ifdef WEBGL1
int halve(int count) { return count / 2; }
ivec2 quarter(int count) { return ivec2(count / 4, count - count / 4 * 4); }
#else
int halve(int count) { return count >> 1; }
ivec2 quarter(int count) { return ivec2(count >> 2, count & 3); }
#endif
