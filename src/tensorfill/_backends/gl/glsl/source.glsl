#ifdef INTEGERS
uniform highp isampler2D source;
#else
uniform highp sampler2D source;
#endif
uniform ivec2 source_size;

Texel fetch(ivec2 place) {
#ifdef WEBGL1
  Texel texel = texture2D(source, (vec2(place) + 0.5) / vec2(source_size));
#else
  Texel texel = texelFetch(source, place, 0);
#endif
#ifdef BYTES
  texel = floor(255.0 * texel + 0.5);
#endif
  return texel;
}
