// Runs tensorfill's shaders and TF.js's in one WebGL context, for the benchmark and the tests.
// Arrays travel as base64, which keeps NaN and -0.0.
"use strict";

let tensorfill, backend, gl, framebuffer, triangle;
const programs = new Map();

async function loadModule(text) {
  tensorfill = await import(`data:text/javascript,${encodeURIComponent(text)}`);
}

async function start(version) {
  tf.env().set("SOFTWARE_WEBGL_ENABLED", true);
  tf.env().set("WEBGL_VERSION", version);
  tf.env().set("WEBGL_CPU_FORWARD", false); // Or small operations would not run as shaders.
  tf.env().set("WEBGL_SIZE_UPLOAD_UNIFORM", 0);
  if (!(await tf.setBackend("webgl"))) throw new Error(`there is no WebGL ${version}`);
  backend = tf.backend();
  gl = backend.gpgpu.gl;
  framebuffer = gl.createFramebuffer();
  triangle = gl.createBuffer();
  gl.bindBuffer(gl.ARRAY_BUFFER, triangle);
  gl.bufferData(gl.ARRAY_BUFFER, new Float32Array([-1, -1, 3, -1, -1, 3]), gl.STATIC_DRAW);
  return gl.getParameter(gl.VERSION);
}

const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const floatsFrom = (text) => new Float32Array(fromBase64(text).buffer);

function toBase64(array) {
  const bytes = new Uint8Array(array.buffer);
  let text = "";
  for (let at = 0; at < bytes.length; at += 8192) {
    text += String.fromCharCode(...bytes.subarray(at, at + 8192));
  }
  return btoa(text);
}

// RGBA, of bytes for a Uint8Array and otherwise of floats.
function makeTexture([width, height], data = null) {
  const texture = gl.createTexture();
  gl.bindTexture(gl.TEXTURE_2D, texture);
  for (const name of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) {
    gl.texParameteri(gl.TEXTURE_2D, name, gl.NEAREST);
  }
  for (const name of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) {
    gl.texParameteri(gl.TEXTURE_2D, name, gl.CLAMP_TO_EDGE);
  }
  const isBytes = data instanceof Uint8Array;
  const format = isBytes ? gl.RGBA : (gl.RGBA32F ?? gl.RGBA);
  const type = isBytes ? gl.UNSIGNED_BYTE : gl.FLOAT;
  gl.texImage2D(gl.TEXTURE_2D, 0, format, width, height, 0, gl.RGBA, type, data);
  return texture;
}

function attach(texture) {
  gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
  gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
}

function readTexture(texture, [width, height]) {
  const texels = new Float32Array(4 * width * height);
  attach(texture);
  gl.readPixels(0, 0, width, height, gl.RGBA, gl.FLOAT, texels);
  if (gl.getError()) throw new Error("WebGL reported an error");
  return toBase64(texels);
}

function compile({ vertex, fragment }) {
  if (programs.has(fragment)) return programs.get(fragment);
  const program = gl.createProgram();
  for (const [kind, text] of [[gl.VERTEX_SHADER, vertex], [gl.FRAGMENT_SHADER, fragment]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, text);
    gl.compileShader(shader);
    if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) {
      throw new Error(gl.getShaderInfoLog(shader));
    }
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  programs.set(fragment, program);
  return program;
}

function runPass({ shader, uniforms, size }, source, target) {
  const program = compile(shader);
  gl.useProgram(program);
  for (const [name, value] of Object.entries(uniforms)) {
    const values = [value].flat();
    const location = gl.getUniformLocation(program, name);
    if (!location) throw new Error(`the shader has no uniform ${name}`);
    gl[`uniform${values.length}${name === "value" ? "f" : "i"}v`](location, values);
  }
  backend.gpgpu.bindVertexArray(null);
  gl.bindBuffer(gl.ARRAY_BUFFER, triangle);
  const position = gl.getAttribLocation(program, "position");
  gl.enableVertexAttribArray(position);
  gl.vertexAttribPointer(position, 2, gl.FLOAT, false, 0, 0);
  gl.activeTexture(gl.TEXTURE0);
  gl.bindTexture(gl.TEXTURE_2D, source);
  attach(target);
  gl.viewport(0, 0, ...size);
  gl.scissor(0, 0, ...size); // TF.js leaves the scissor test on.
  gl.drawArrays(gl.TRIANGLES, 0, 3);
}

// Has TF.js stage the values and run its encoder, whose texture is returned with the tensor.
function encodeWithTfjs(values, shape, isPacked) {
  const tensor = tf.tensor(values, shape, values instanceof Uint8Array ? "bool" : "float32");
  backend.texData.get(tensor.dataId).isPacked = isPacked;
  backend.uploadToGPU(tensor.dataId);
  return { tensor, ...textureOf(tensor) };
}

function textureOf(tensor) {
  const { texture, texShape } = backend.texData.get(tensor.dataId).texture;
  return { texture, size: [texShape[1], texShape[0]] };
}

// The seconds of the one draw that `work` makes through gl[method], and nothing else of it.
function timeDraw(method, work) {
  const wait = () => gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.FLOAT, new Float32Array(4));
  const draw = gl[method];
  const seconds = [];
  gl[method] = (...parameters) => {
    wait();
    const begin = performance.now();
    draw.apply(gl, parameters);
    wait();
    seconds.push((performance.now() - begin) / 1000);
  };
  work();
  delete gl[method];
  if (seconds.length !== 1) throw new Error(`expected one draw, not ${seconds.length}`);
  return seconds[0];
}

// The bare loop of encoders: its shape is compiled in, and even rows take two fetches, not four.
function encoderFor([batches, rows, columns], [width]) {
  const [across, down] = [Math.ceil(columns / 2), Math.ceil(rows / 2)];
  const over = (n) => (n & (n - 1) ? `/ ${n}` : `>> ${Math.log2(n)}`);
  const modulo = (n) => (n & (n - 1) ? `% ${n}` : `& ${n - 1}`);
  const block = columns % 2
    ? `vec4(element(at), element(at + 1), element(at + ${columns}), element(at + ${columns + 1}))`
    : `vec4(pair(at), pair(at + ${columns}))`;
  const bottom = rows % 2 ? `(line ${modulo(down)}) < ${down - 1}` : "true";
  const right = columns % 2 ? `column < ${columns - 1}` : "true";
  return `#version 300 es
    precision highp float;
    precision highp int;
    uniform highp sampler2D source;
    out vec4 result;
    vec4 fetch(int at) {
      int texel = at >> 2, y = texel ${over(width)};
      return texelFetch(source, ivec2(texel - y * ${width}, y), 0);
    }
    float element(int at) { return fetch(at)[at & 3]; }
    vec2 pair(int at) { vec4 texel = fetch(at); return (at & 2) == 0 ? texel.rg : texel.ba; }
    void main() {
      int texel = int(gl_FragCoord.y) * ${width} + int(gl_FragCoord.x);
      int line = texel ${over(across)}, column = 2 * (texel - line * ${across});
      int at = (2 * line ${rows % 2 ? `- (line ${over(down)})` : ""}) * ${columns} + column;
      bool top = line < ${batches * down}, right = top && ${right}, bottom = top && ${bottom};
      result = mix(vec4(0), ${block}, bvec4(top, right, bottom, right && bottom));
    }`;
}

// Each encoder reads the same values from a texture of the same size, which it has just staged.
function encoderContest({ values, shape, pass }) {
  const floats = floatsFrom(values);
  const staged = new Float32Array(4 * pass.size[0] * pass.size[1]);
  staged.set(floats);
  const source = makeTexture(pass.size);
  const target = makeTexture(pass.size);
  let theirs, written;
  function time(work) {
    written = target;
    gl.bindTexture(gl.TEXTURE_2D, source);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, ...pass.size, gl.RGBA, gl.FLOAT, staged);
    return timeDraw("drawArrays", work);
  }
  const fragment = encoderFor(pass.uniforms.shape, pass.size);
  const bare = { ...pass, shader: { ...pass.shader, fragment }, uniforms: { source: 0 } };
  const sized = (texture) => ({ texture, width: pass.size[0], height: pass.size[1] });
  const job = { shape, source: sized(source), target: sized(target) };
  return {
    ours: () => time(() => tensorfill.run(gl, "dense_to_packed", job)),
    bare: () => time(() => runPass(bare, source, target)),
    theirs() {
      theirs?.tensor.dispose();
      const seconds = timeDraw("drawElements", () => (theirs = encodeWithTfjs(floats, shape, true)));
      written = theirs.texture;
      return seconds;
    },
    read: () => readTexture(written, pass.size),
  };
}
