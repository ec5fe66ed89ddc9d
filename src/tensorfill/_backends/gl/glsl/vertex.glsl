// Clip-space corners of any geometry that covers the viewport.
#ifdef WEBGL1
attribute vec2 position;
#else
layout(location = 0) in vec2 position;
#endif

void main() {
  gl_Position = vec4(position, 0.0, 1.0);
}
