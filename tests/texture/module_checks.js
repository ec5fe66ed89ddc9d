// The browser's half of the ES module's tests. benchmarks/webgl.js is loaded before it.
"use strict";

const numbers = new Map();
const numberOf = (object) => numbers.get(object) ?? numbers.set(object, numbers.size).get(object);
const sized = (texture, [width, height]) => ({ texture, width, height });
const readAll = ({ texture, width, height }) => readTexture(texture, [width, height]);

// Every piece of the context's state that a call could change, and the parameters of some textures.
function snapshot(...textures) {
  const names = `ACTIVE_TEXTURE ARRAY_BUFFER_BINDING ELEMENT_ARRAY_BUFFER_BINDING BLEND CULL_FACE
    COLOR_WRITEMASK CURRENT_PROGRAM DEPTH_TEST DITHER FRAMEBUFFER_BINDING READ_FRAMEBUFFER_BINDING
    RASTERIZER_DISCARD SCISSOR_BOX SCISSOR_TEST STENCIL_TEST VIEWPORT PIXEL_UNPACK_BUFFER_BINDING
    UNPACK_ALIGNMENT UNPACK_FLIP_Y_WEBGL UNPACK_PREMULTIPLY_ALPHA_WEBGL UNPACK_ROW_LENGTH
    UNPACK_SKIP_PIXELS UNPACK_SKIP_ROWS TEXTURE_BINDING_2D SAMPLER_BINDING`.split(/\s+/);
  const plain = (value) =>
    value?.length ? [...value] : value instanceof Object ? `object ${numberOf(value)}` : value;
  const read = () => {
    const known = names.filter((name) => name in gl);
    return Object.fromEntries(known.map((name) => [name, plain(gl.getParameter(gl[name]))]));
  };
  const state = { error: gl.getError(), active: read() };
  state.vertices = plain(backend.gpgpu.getVertexArray());
  state.attribute = plain(gl.getVertexAttrib(0, gl.VERTEX_ATTRIB_ARRAY_BUFFER_BINDING));
  gl.activeTexture(gl.TEXTURE0);
  state.firstUnit = read();
  const bound = gl.getParameter(gl.TEXTURE_BINDING_2D);
  state.textures = textures.map((texture) => {
    gl.bindTexture(gl.TEXTURE_2D, texture);
    const parameters = ["MIN_FILTER", "MAG_FILTER", "WRAP_S", "WRAP_T"];
    return parameters.map((name) => gl.getTexParameter(gl.TEXTURE_2D, gl[`TEXTURE_${name}`]));
  });
  gl.bindTexture(gl.TEXTURE_2D, bound);
  gl.activeTexture(state.active.ACTIVE_TEXTURE);
  return state;
}

// Runs `work` where each setting would spoil a naive draw or upload.
function inHostileState(textures, work) {
  const switches = [gl.BLEND, gl.DEPTH_TEST, gl.STENCIL_TEST, gl.RASTERIZER_DISCARD].filter(Boolean);
  const stores = [
    [gl.UNPACK_FLIP_Y_WEBGL, true, false],
    [gl.UNPACK_PREMULTIPLY_ALPHA_WEBGL, true, false],
    [gl.UNPACK_ALIGNMENT, 8, 4],
    [gl.UNPACK_ROW_LENGTH, 99, 0],
    [gl.UNPACK_SKIP_ROWS, 1, 0],
    [gl.UNPACK_SKIP_PIXELS, 1, 0],
  ].filter(([name]) => name);
  const isWebGL2 = "createSampler" in gl;
  function set(isOn) {
    for (const name of switches) isOn ? gl.enable(name) : gl.disable(name);
    for (const [name, on, off] of stores) gl.pixelStorei(name, isOn ? on : off);
    gl.cullFace(isOn ? gl.FRONT_AND_BACK : gl.BACK); // TF.js leaves culling and the scissor on.
    gl.colorMask(!isOn, true, !isOn, true);
    gl.activeTexture(isOn ? gl.TEXTURE3 : gl.TEXTURE0);
    if (!isWebGL2) return;
    gl.bindSampler(0, isOn ? gl.createSampler() : null); // Its default filter needs mipmaps.
    gl.bindBuffer(gl.PIXEL_UNPACK_BUFFER, isOn ? gl.createBuffer() : null);
  }
  for (const texture of textures) {
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR_MIPMAP_LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, gl.REPEAT);
  }
  gl.bindTexture(gl.TEXTURE_2D, null);
  gl.blendFunc(gl.ZERO, gl.ONE);
  gl.depthFunc(gl.NEVER);
  gl.stencilFunc(gl.NEVER, 0, 0);
  gl.scissor(0, 0, 1, 1);
  gl.viewport(1, 1, 1, 1);
  set(true);
  try {
    const before = snapshot(...textures);
    return { before, result: work(), after: snapshot(...textures) };
  } finally {
    set(false);
  }
}

function runInHostileState({ name, shape, size, source, sourceSize, value }) {
  const stale = new Float32Array(4 * size[0] * size[1]).fill(9);
  const job = { shape, target: sized(makeTexture(size, stale), size) };
  if (source) {
    const lanes = name === "bytes_to_packed" ? fromBase64(source) : floatsFrom(source);
    job.source = sized(makeTexture(sourceSize, lanes), sourceSize);
  } else {
    job.value = floatsFrom(value)[0];
  }
  const work = () => tensorfill.run(gl, name, job);
  const { before, after, result } = inHostileState(source ? [job.source.texture] : [], work);
  return { before, after, texels: readAll(result) };
}

function encodeInHostileState({ shape, values, isBytes }) {
  const { run, createTexture } = tensorfill;
  const { before, after, result } = inHostileState([], () => {
    const source = createTexture(gl, shape, "dense", (isBytes ? fromBase64 : floatsFrom)(values));
    const target = createTexture(gl, shape, "packed");
    return run(gl, isBytes ? "bytes_to_packed" : "dense_to_packed", { shape, source, target });
  });
  return { before, after, size: [result.width, result.height], texels: readAll(result) };
}

function betweenTfjsOperations({ values, shape }) {
  const { run, createTexture } = tensorfill;
  // Under WebGL1 the data runs on to the end of its texture.
  const read = (tensor) => toBase64(tensor.dataSync().slice(0, tensor.size));
  return tf.tidy(() => {
    const x = tf.tensor(floatsFrom(values), shape);
    const { texture, texShape } = tf.add(x, 1).dataToGPU();
    tf.neg(tf.scalar(1));
    const before = snapshot(texture);
    const source = sized(texture, [texShape[1], texShape[0]]);
    const target = createTexture(gl, shape, "packed");
    const packed = run(gl, "dense_to_packed", { shape, source, target });
    const dense = createTexture(gl, shape);
    run(gl, "packed_to_dense", { shape, source: packed, target: dense });
    const filled = run(gl, "fill_dense", { shape, target: createTexture(gl, shape), value: -2.5 });
    const after = snapshot(texture);
    const next = read(tf.add(x, 1));
    const [left, right] = [dense, filled].map((each) => tf.tensor(each, shape));
    const product = read(tf.matMul(left, right, false, true));
    const size = [packed.width, packed.height];
    return { before, after, next, product, size, filled: read(right), packed: readAll(packed) };
  });
}

const newContext = (version) =>
  document.createElement("canvas").getContext(version === 1 ? "webgl" : "webgl2");

// The first lane of a new texture that is filled with 7.
function fillIn(context, shape = [4]) {
  const target = tensorfill.createTexture(context, shape, "packed");
  tensorfill.run(context, "fill_packed", { shape, target, value: 7 });
  const { FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, RGBA, FLOAT } = context;
  const lanes = new Float32Array(4);
  context.bindFramebuffer(FRAMEBUFFER, context.createFramebuffer());
  context.framebufferTexture2D(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, target.texture, 0);
  context.readPixels(0, 0, 1, 1, RGBA, FLOAT, lanes);
  return lanes[0];
}

function messageOf(work) {
  try {
    work();
  } catch (error) {
    return error.message;
  }
  return "nothing was thrown";
}

// The programs linked for a fill, for one of another shape, and for one in another context.
function countLinks(version) {
  const [first, second] = [newContext(version), newContext(version)];
  return [[first, [4]], [first, [3, 9]], [second, [4]]].map(([context, shape]) => {
    tensorfill.createTexture(context, shape); // WebGL1's first call also tries the precision.
    let count = 0;
    context.linkProgram = (program) => {
      count += 1;
      Object.getPrototypeOf(context).linkProgram.call(context, program);
    };
    fillIn(context, shape);
    return count;
  });
}

async function loseContext(version) {
  const context = newContext(version);
  const event = (name) => new Promise((done) => context.canvas.addEventListener(name, done));
  context.canvas.addEventListener("webglcontextlost", (lost) => lost.preventDefault());
  fillIn(context);
  const control = context.getExtension("WEBGL_lose_context");
  control.loseContext();
  const message = messageOf(() => fillIn(context));
  await event("webglcontextlost");
  setTimeout(() => control.restoreContext());
  await event("webglcontextrestored");
  return [message, fillIn(context)];
}

// The renderer here has no half precision, so the shader is made to round as such a device does.
function fillAtHalfPrecision() {
  const context = newContext(1);
  context.shaderSource = (shader, text) => {
    const rounding = text.replace("Texel(value)", "Texel(floor(4096.0 * value) / 4096.0)");
    WebGLRenderingContext.prototype.shaderSource.call(context, shader, rounding);
  };
  return messageOf(() => fillIn(context));
}

// What a bad call throws, and what it leaves in the target and in the context.
function refusal(call) {
  const { run, createTexture } = tensorfill;
  const make = (value) => createTexture(gl, [16], "dense", new Float32Array(16).fill(value));
  const [source, target] = [make(1), make(9)];
  const fill = (job) => run(gl, "fill_dense", { shape: [16], target, value: 1, ...job });
  const convert = (job) => run(gl, "dense_to_dense", { shape: [16], source, target, ...job });
  const before = snapshot();
  let error = "nothing was thrown";
  try {
    call({ run, createTexture, fill, convert, source, target });
  } catch (thrown) {
    error = String(thrown);
  }
  return { error, before, after: snapshot(), texels: readAll(target) };
}
