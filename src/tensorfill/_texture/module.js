// Fills and converts float textures in TF.js's layouts, in any WebGL context.
// `tensorfill shader --module` writes this file, with the shaders at its end.
//
// The context is shared with code that relies on its state, as TF.js does. So a call checks its
// arguments first, and then changes state only through a `Changes`, which puts it all back.

const CHANNELS = { unpacked: 1, dense: 4, packed: 4 };
const renderers = new WeakMap();

/**
 * Run a program over the whole of `target`, and return `target`.
 *
 * @param {WebGLRenderingContext | WebGL2RenderingContext} gl
 * @param {string} program "fill_<layout>", "<layout>_to_<layout>" or "bytes_to_packed".
 * @param {object} job
 * @param {number[]} job.shape The tensor's shape.
 * @param {{texture: WebGLTexture, width: number, height: number}} job.target Of float32.
 * @param {{texture: WebGLTexture, width: number, height: number}} [job.source] For a conversion.
 * @param {number | boolean} [job.value] For a fill. It is rounded to float32.
 * @throws {TypeError | RangeError} If an argument is wrong. Nothing has then been written.
 */
export function run(gl, program, { shape, target, source, value } = {}) {
  const renderer = rendererOf(gl);
  const { from, to } = choose(PROGRAMS, program, "program");
  const matrices = asMatrices(shape);
  const checked = (given, name, layout) => checkTexture(renderer, given, name, shape, layout);
  checked(target, "target", to);
  if (from) checked(source, "source", from);
  if (from && source.texture === target.texture) {
    throw new TypeError("source and target are one texture; a conversion needs two");
  }
  const number = from ? 0 : asFloat32(value);
  if (renderer.isWebGL2 && gl.getParameter(gl.TRANSFORM_FEEDBACK_ACTIVE)) {
    throw new Error("transform feedback is active; end it first");
  }

  const { handle, at } = renderer.compiled(program);
  withChanges(gl, (changes) => {
    renderer.drawTo(changes, target, to);
    if (from) renderer.readFrom(changes, source.texture);
    changes.set(gl.CURRENT_PROGRAM, (each) => gl.useProgram(each), handle);
    // A program lacks the uniforms that it does not use, and WebGL ignores those.
    const [, rows, columns] = matrices;
    gl.uniform3iv(at.shape, matrices);
    gl.uniform1i(at.width, target.width);
    gl.uniform2i(at.blocks, Math.ceil(rows / 2), Math.ceil(columns / 2));
    gl.uniform1f(at.value, number);
    if (from) {
      const pitch = 4 * source.width;
      gl.uniform2i(at.source_size, source.width, source.height);
      gl.uniform2i(at.row_step, columns % pitch, Math.floor(columns / pitch));
    }
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  });
  return target;
}

/**
 * Make an RGBA texture that holds a tensor of `shape`. Free it with `gl.deleteTexture`.
 *
 * @param {WebGLRenderingContext | WebGL2RenderingContext} gl
 * @param {number[]} shape
 * @param {"unpacked" | "dense" | "packed"} [layout]
 * @param {Float32Array | Uint8Array} [values] The elements in row-major order, for "dense" only.
 *   A Uint8Array gives a texture of bytes, which is a source for "bytes_to_packed".
 * @returns {{texture: WebGLTexture, width: number, height: number}} For `run` or `tf.tensor`.
 * @throws {TypeError | RangeError} If an argument is wrong, or no texture is large enough.
 */
export function createTexture(gl, shape, layout = "dense", values = undefined) {
  const renderer = rendererOf(gl);
  choose(CHANNELS, layout, "layout");
  const texels = Math.max(texelCount(shape, layout), 1);
  const height = Math.ceil(Math.sqrt(texels));
  const width = Math.ceil(texels / height);
  const limit = gl.getParameter(gl.MAX_TEXTURE_SIZE);
  if (height > limit) {
    throw new RangeError(
      `shape [${shape}] takes ${width} x ${height} texels, and the limit is ${limit} on a side`,
    );
  }
  const lanes = values === undefined ? null : asLanes(values, shape, layout, 4 * width * height);
  return newTexture(renderer, width, height, lanes);
}

function newTexture({ gl, isWebGL2 }, width, height, lanes) {
  const isBytes = lanes instanceof Uint8Array;
  const texture = gl.createTexture();
  withChanges(gl, (changes) => {
    changes.set(gl.TEXTURE_BINDING_2D, (each) => gl.bindTexture(gl.TEXTURE_2D, each), texture);
    for (const [name, setting] of plainSampling(gl)) gl.texParameteri(gl.TEXTURE_2D, name, setting);
    const store = (name, to) => changes.set(name, (each) => gl.pixelStorei(name, each), to);
    store(gl.UNPACK_FLIP_Y_WEBGL, false);
    store(gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, false);
    store(gl.UNPACK_ALIGNMENT, 4);
    if (isWebGL2) {
      for (const name of [gl.UNPACK_ROW_LENGTH, gl.UNPACK_SKIP_ROWS, gl.UNPACK_SKIP_PIXELS]) {
        store(name, 0);
      }
      const bind = (each) => gl.bindBuffer(gl.PIXEL_UNPACK_BUFFER, each);
      changes.set(gl.PIXEL_UNPACK_BUFFER_BINDING, bind, null);
    }
    const format = isWebGL2 && !isBytes ? gl.RGBA32F : gl.RGBA;
    const type = isBytes ? gl.UNSIGNED_BYTE : gl.FLOAT;
    gl.texImage2D(gl.TEXTURE_2D, 0, format, width, height, 0, gl.RGBA, type, lanes);
  });
  return { texture, width, height };
}

// Reading the arguments.

function choose(table, key, name) {
  if (typeof key === "string" && Object.hasOwn(table, key)) return table[key];
  throw new TypeError(`${name} is ${String(key)}; give one of ${Object.keys(table).join(", ")}`);
}

// Batches, rows and columns. The shaders divide by the last two, so those are never 0.
function asMatrices(shape) {
  const isSize = (size) => Number.isSafeInteger(size) && size >= 0;
  if (!Array.isArray(shape) || !Array.from(shape).every(isSize)) {
    throw new TypeError(`shape is ${String(shape)}; give an array of integers that are 0 or more`);
  }
  if (shape.includes(0)) return [0, 1, 1];
  const batches = shape.slice(0, -2).reduce((product, size) => product * size, 1);
  return [batches, ...[1, 1, ...shape].slice(-2)];
}

function texelCount(shape, layout) {
  const [batches, rows, columns] = asMatrices(shape);
  if (layout === "packed") return batches * Math.ceil(rows / 2) * Math.ceil(columns / 2);
  return Math.ceil((batches * rows * columns) / CHANNELS[layout]);
}

function checkTexture({ gl, dialect }, given, name, shape, layout) {
  const { texture, width, height } = given ?? {};
  const isSide = (side) => Number.isInteger(side) && side > 0;
  if (!(texture instanceof WebGLTexture && isSide(width) && isSide(height))) {
    throw new TypeError(`${name} must be {texture, width, height}, with sides of 1 or more`);
  }
  if (!gl.isTexture(texture)) {
    throw new TypeError(`${name} was deleted, was never bound, or belongs to another context`);
  }
  const needed = texelCount(shape, layout);
  const has = `${name} has ${width} x ${height} texels`;
  if (width * height < needed) {
    throw new RangeError(`${has}, and shape [${shape}] takes ${needed} in the ${layout} layout`);
  }
  const { maxLanes } = DIALECTS[dialect];
  if (width * height * CHANNELS[layout] > maxLanes) {
    throw new RangeError(`${has}, and ${dialect} indexes only ${maxLanes} lanes; split the tensor`);
  }
}

function asFloat32(value) {
  if (typeof value !== "number" && typeof value !== "boolean") {
    throw new TypeError(`a fill needs a number or a boolean as its value, not ${String(value)}`);
  }
  const rounded = Math.fround(value);
  if (Number.isFinite(value) && !Number.isFinite(rounded)) {
    throw new RangeError(`value ${value} is outside the range of float32`);
  }
  if (value && !rounded) throw new RangeError(`value ${value} would be 0 in float32`);
  return rounded;
}

function asLanes(values, shape, layout, count) {
  const kind = [Float32Array, Uint8Array].find((each) => values instanceof each);
  if (!kind || layout !== "dense") {
    throw new TypeError('values must be a Float32Array or a Uint8Array, in the "dense" layout');
  }
  if (values.length !== texelCount(shape, "unpacked")) {
    throw new RangeError(`there are ${values.length} values, which do not make shape [${shape}]`);
  }
  if (values.length === count) return values;
  const lanes = new kind(count);
  lanes.set(values);
  return lanes;
}

// Changing the context's state, and putting it back.

class Changes {
  constructor(gl) {
    this.gl = gl;
    this.undoings = [];
  }

  later(undo) {
    this.undoings.push(undo);
  }

  // `name` is how getParameter asks for the state that `setter` sets.
  set(name, setter, setting) {
    const old = this.gl.getParameter(name);
    if (old === setting) return;
    setter(setting);
    this.later(() => setter(old));
  }
}

function withChanges(gl, work) {
  const changes = new Changes(gl);
  try {
    work(changes);
  } finally {
    for (const undo of changes.undoings.reverse()) undo();
  }
}

// Without these a float texture, or one whose sides are no powers of two, may read as black.
const plainSampling = (gl) => [
  [gl.TEXTURE_MIN_FILTER, gl.NEAREST],
  [gl.TEXTURE_MAG_FILTER, gl.NEAREST],
  [gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE],
  [gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE],
];

// What is kept for each context.

function rendererOf(gl) {
  if (typeof gl?.isContextLost !== "function") throw new TypeError("gl is not a WebGL context");
  if (gl.isContextLost()) throw new Error("the WebGL context is lost");
  if (!renderers.has(gl)) {
    const renderer = new Renderer(gl);
    renderers.set(gl, renderer);
    gl.canvas.addEventListener("webglcontextlost", () => renderers.delete(gl), { once: true });
    try {
      renderer.isInexact = !renderer.isWebGL2 && !drawsExactly(renderer);
    } catch (error) {
      renderers.delete(gl);
      throw error;
    }
  }
  if (renderers.get(gl).isInexact) {
    throw new Error("this device's WebGL1 rounds values or places to half precision; use WebGL2");
  }
  return renderers.get(gl);
}

// WebGL1 fixes gl_FragCoord and gl_FragColor at mediump. Devices that report half precision for it
// may still use float32, so this draws a value and an edge that half precision would move.
function drawsExactly(renderer) {
  const { gl } = renderer;
  const [width, value] = [Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE), 4096), Math.fround(1 / 3)];
  const target = newTexture(renderer, width, 1, null);
  const lanes = new Float32Array(16);
  try {
    run(gl, "fill_dense", { shape: [4 * width - 7], target, value });
    withChanges(gl, (changes) => {
      renderer.drawTo(changes, target, "dense");
      gl.readPixels(width - 4, 0, 4, 1, gl.RGBA, gl.FLOAT, lanes);
    });
  } finally {
    gl.deleteTexture(target.texture);
  }
  return lanes.every((lane, index) => lane === (index < 9 ? value : 0));
}

class Renderer {
  constructor(gl) {
    this.gl = gl;
    this.isWebGL2 = "createSampler" in gl;
    this.dialect = this.isWebGL2 ? "webgl2" : "webgl1";
    if (!DIALECTS[this.dialect]) throw new Error(`this module has no shaders for ${this.dialect}`);
    this.programs = new Map();
    this.framebuffer = gl.createFramebuffer();
    this.isWebGL2 ? this.startWebGL2() : this.startWebGL1();
    withChanges(gl, (changes) => {
      this.useVertices(changes);
      const bind = (each) => gl.bindBuffer(gl.ARRAY_BUFFER, each);
      changes.set(gl.ARRAY_BUFFER_BINDING, bind, gl.createBuffer());
      // One triangle that covers the viewport.
      gl.bufferData(gl.ARRAY_BUFFER, new Float32Array([-1, -1, 3, -1, -1, 3]), gl.STATIC_DRAW);
      gl.enableVertexAttribArray(0);
      gl.vertexAttribPointer(0, 2, gl.FLOAT, false, 0, 0);
    });
  }

  extension(name) {
    const found = this.gl.getExtension(name);
    if (!found) throw new Error(`this context lacks ${name}`);
    return found;
  }

  startWebGL2() {
    const { gl } = this;
    this.extension("EXT_color_buffer_float");
    const vertices = gl.createVertexArray();
    const bind = (each) => gl.bindVertexArray(each);
    this.useVertices = (changes) => changes.set(gl.VERTEX_ARRAY_BINDING, bind, vertices);
  }

  startWebGL1() {
    const { gl } = this;
    this.extension("OES_texture_float");
    gl.getExtension("WEBGL_color_buffer_float"); // Some browsers draw to floats without it.
    const arrays = this.extension("OES_vertex_array_object");
    const vertices = arrays.createVertexArrayOES();
    const bind = (each) => arrays.bindVertexArrayOES(each);
    this.useVertices = (changes) => changes.set(arrays.VERTEX_ARRAY_BINDING_OES, bind, vertices);
  }

  compiled(name) {
    if (this.programs.has(name)) return this.programs.get(name);
    const { gl, dialect } = this;
    const handle = gl.createProgram();
    for (const [kind, text] of [
      [gl.VERTEX_SHADER, DIALECTS[dialect].vertex],
      [gl.FRAGMENT_SHADER, PROGRAMS[name][dialect]],
    ]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, text);
      gl.compileShader(shader);
      gl.attachShader(handle, shader);
      gl.deleteShader(shader); // It lives as long as the program.
    }
    gl.bindAttribLocation(handle, 0, "position");
    gl.linkProgram(handle);
    if (!gl.getProgramParameter(handle, gl.LINK_STATUS)) {
      throw new Error(`${name} does not compile: ${gl.getProgramInfoLog(handle)}`);
    }
    const names = ["shape", "width", "blocks", "value", "source_size", "row_step"];
    const at = Object.fromEntries(names.map((each) => [each, gl.getUniformLocation(handle, each)]));
    this.programs.set(name, { handle, at });
    return { handle, at };
  }

  // The framebuffer has no depth, stencil or samples, so their tests need not be turned off.
  drawTo(changes, { texture, width, height }, layout) {
    const { gl, isWebGL2 } = this;
    const point = isWebGL2 ? gl.DRAW_FRAMEBUFFER : gl.FRAMEBUFFER;
    const color = [point, gl.COLOR_ATTACHMENT0];
    const bind = (each) => gl.bindFramebuffer(point, each);
    changes.set(gl.FRAMEBUFFER_BINDING, bind, this.framebuffer);
    gl.framebufferTexture2D(...color, gl.TEXTURE_2D, texture, 0);
    changes.later(() => gl.framebufferTexture2D(...color, gl.TEXTURE_2D, null, 0));
    const typeOfLanes = () =>
      gl.getFramebufferAttachmentParameter(...color, gl.FRAMEBUFFER_ATTACHMENT_COMPONENT_TYPE);
    const isFloat32 =
      gl.checkFramebufferStatus(point) === gl.FRAMEBUFFER_COMPLETE &&
      gl.getParameter(layout === "unpacked" ? gl.RED_BITS : gl.ALPHA_BITS) === 32 &&
      (!isWebGL2 || typeOfLanes() === gl.FLOAT);
    if (!isFloat32) {
      const channels = layout === "unpacked" ? "a red channel" : "four channels";
      throw new TypeError(`target must have ${channels} of float32 that can be drawn to`);
    }

    const switches = [gl.SCISSOR_TEST, gl.CULL_FACE, gl.BLEND, gl.DITHER];
    for (const name of isWebGL2 ? [...switches, gl.RASTERIZER_DISCARD] : switches) {
      changes.set(name, (isOn) => (isOn ? gl.enable(name) : gl.disable(name)), false);
    }
    changes.set(gl.COLOR_WRITEMASK, (each) => gl.colorMask(...each), [true, true, true, true]);
    changes.set(gl.VIEWPORT, (each) => gl.viewport(...each), [0, 0, width, height]);
    this.useVertices(changes);
  }

  // The shaders' sampler keeps its default, which is unit 0.
  readFrom(changes, texture) {
    const { gl } = this;
    changes.set(gl.ACTIVE_TEXTURE, (each) => gl.activeTexture(each), gl.TEXTURE0);
    changes.set(gl.TEXTURE_BINDING_2D, (each) => gl.bindTexture(gl.TEXTURE_2D, each), texture);
    if (this.isWebGL2) changes.set(gl.SAMPLER_BINDING, (each) => gl.bindSampler(0, each), null);
    for (const [name, setting] of plainSampling(gl)) {
      const old = gl.getTexParameter(gl.TEXTURE_2D, name);
      gl.texParameteri(gl.TEXTURE_2D, name, setting);
      changes.later(() => gl.texParameteri(gl.TEXTURE_2D, name, old));
    }
  }
}
