"""The GL back end as a guest: the caller's state, threads, forks and freeing."""

import ctypes
import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import moderngl
import numpy as np
import pytest
from support.opengl import EGL, GL, live_objects, make_texture, own_context, read_texels
from support.strategies import same
from support.textures import LAYOUTS, counting

import tensorfill
from tensorfill import DeviceError, TensorfillError, gl, texture
from tensorfill._backends.gl import contexts, moderngl_internals
from tensorfill._runtime.forks import Driver

pytestmark = [pytest.mark.drivers, pytest.mark.slow]

X = counting((3, 5), "int32")
DRAWN = counting((9, 3, 5), "int32")  # Too many odd edges to be filled by clears.
SWITCHES = {
    "blend": 0x0BE2,
    "cull": 0x0B44,
    "depth": 0x0B71,
    "stencil": 0x0B90,
    "scissor": 0x0C11,
    "logic op": 0x0BF2,
    "discard": 0x8C89,
    "smooth": 0x0B41,
    "clip distance": 0x3000,
}
PIXEL_STORE = (0x0CF0, *range(0x0CF2, 0x0CF6), 0x0D00, *range(0x0D02, 0x0D06))
QUERIES = {
    "viewport": 0x0BA2,
    "scissor box": 0x0C10,
    "colour mask": 0x0C23,
    "polygon mode": 0x0B40,
    "draw framebuffer": 0x8CA6,
    "read framebuffer": 0x8CAA,
    "program": 0x8B8D,
    "vertex array": 0x85B5,
    "array buffer": 0x8894,
    "pack buffer": 0x88ED,
    "unpack buffer": 0x88EF,
    "active texture": 0x84E0,
    **SWITCHES,
    **{f"pixel store {name:#x}": name for name in PIXEL_STORE},
}


def query(name):
    values = (ctypes.c_int * 4)()
    GL.glGetIntegerv(name, values)
    return list(values)


def snapshot(context):
    state = {key: query(name) for key, name in QUERIES.items()}
    for unit in range(context.max_texture_units):
        GL.glActiveTexture(0x84C0 + unit)
        state[f"unit {unit}"] = query(0x8069), query(0x8919)
    GL.glActiveTexture(state["active texture"][0])
    return state | {"context": EGL.eglGetCurrentContext(), "moderngl's": moderngl.get_context()}


def use_program(context):
    shader = texture.shader("fill_dense", dialect="glsl330")
    program = context.program(shader.vertex, shader.fragment)
    context.vertex_array(program, context.buffer(bytes(24)), "position").render()
    return program


def disturb(context):
    """Sets everything that could spoil a draw, a clear or a transfer."""
    own = context.texture((8, 8), 4)
    framebuffer = context.framebuffer(own)
    framebuffer.use()
    use_program(context)
    framebuffer.viewport, framebuffer.scissor = (1, 2, 3, 4), (5, 5, 1, 1)
    GL.glColorMask(0, 1, 0, 1)
    context.wireframe, context.cull_face = True, "front_and_back"
    context.blend_func = context.ZERO, context.ONE
    GL.glLogicOp(0x1505)  # No operation.
    for switch in SWITCHES.values():
        GL.glEnable(switch)
    for unit in (0, context.default_texture_unit, 3):
        own.use(unit)
        context.sampler(filter=(context.LINEAR_MIPMAP_LINEAR, context.LINEAR)).use(unit)
    for name in PIXEL_STORE:
        GL.glPixelStorei(name, 8)
    for target in (0x88EB, 0x88EC):
        GL.glBindBuffer(target, context.buffer(bytes(4)).glo)
    assert context.error == "GL_NO_ERROR"


def exercise(device):
    """Runs every kind of call and checks its result; pauses after each."""
    for x in (X, DRAWN.astype("float16"), X.astype("uint8"), X[:2, :4].astype("float32")):
        for layout in LAYOUTS:
            tensor = gl.upload(x, layout=layout, device=device)
            yield
            assert same(tensor.to("packed").numpy(), x)
            yield
            for value in (x[0], 7):
                tensorfill.prepare_fill(tensor, value).run()
                yield
                assert same(tensor.numpy(), np.full(x.shape, value, x.dtype))
            assert gl.wrap(tensor.texture, 1, layout=layout).numpy().tolist() == [7]
            for failing in (
                lambda t: tensorfill.fill(t, "abc"),
                lambda t: tensorfill.full_like(t, 1, shape=(2**20, 2**20)),
                lambda t: gl.wrap(t.texture, 999, layout=t.layout),
                lambda t: tensorfill.pad(t, 1),
            ):
                with pytest.raises(TensorfillError):
                    failing(tensor)
            yield
    tensor.release()
    assert np.isnan(tensorfill.full(3, np.nan, device=device).numpy()).all()
    yield


@pytest.mark.parametrize("is_headless", [False, True])
@pytest.mark.usefixtures("either_route")
def test_the_callers_state_is_ignored_and_kept(context, is_headless):
    disturb(context)
    before = snapshot(context)
    for _ in exercise("gl" if is_headless else context):
        assert snapshot(context) == before
    assert context.error == "GL_NO_ERROR"


@pytest.fixture
def compatibility_context(context):
    """moderngl makes only core contexts, so EGL makes this one and moderngl adopts it."""
    egl = ctypes.CDLL("libEGL.so.1")
    egl.eglGetCurrentDisplay.restype = egl.eglCreateContext.restype = ctypes.c_void_p
    display = ctypes.c_void_p(egl.eglGetCurrentDisplay())
    major, minor, profile, compatibility, end = 0x3098, 0x30FB, 0x30FD, 2, 0x3038
    attributes = (ctypes.c_int * 7)(major, 3, minor, 3, profile, compatibility, end)
    handle = ctypes.c_void_p(egl.eglCreateContext(display, None, None, attributes))
    assert egl.eglMakeCurrent(display, None, None, handle)
    assert query(0x9126)[0] == compatibility
    moderngl.init_context()
    adopted = moderngl.get_context()
    yield adopted
    with suppress(AttributeError):  # moderngl 5.10 fails partway through releasing such a context.
        adopted.release()
    egl.eglMakeCurrent(display, None, None, None)
    egl.eglDestroyContext(display, handle)


def pixel_transfer(*names):
    return names, lambda: [GL.glPixelTransferf(name, ctypes.c_float(0.3)) for name in names]


def pixel_store(*names):
    return names, lambda: [GL.glPixelStorei(name, 1) for name in names]


# The state to query, and a function that changes it.
LEGACY_STATE = {
    "scales": pixel_transfer(0x0D14, 0x0D18, 0x0D1A, 0x0D1C),
    "biases": pixel_transfer(0x0D15, 0x0D19, 0x0D1B, 0x0D1D),
    "colour map": pixel_transfer(0x0D10),
    "skipped images": pixel_store(0x806B, 0x806C, 0x806D, 0x806E),
    "inverted rows": ((0x8758,), lambda: GL.glPixelStorei(0x8758, 1)),
    "vertex clamp": ((0x891A,), lambda: GL.glClampColor(0x891A, 1)),
    "fragment clamp": ((0x891B,), lambda: GL.glClampColor(0x891B, 1)),
    "read clamp": ((0x891C,), lambda: GL.glClampColor(0x891C, 1)),
    "back lines": ((0x0B40,), lambda: (GL.glFrontFace(0x0900), GL.glPolygonMode(0x0405, 0x1B01))),
    "front lines": ((0x0B40,), lambda: GL.glPolygonMode(0x0404, 0x1B01)),
    "fog": ((0x0B60,), lambda: GL.glEnable(0x0B60)),
    "alpha test": ((0x0BC0,), lambda: (GL.glAlphaFunc(0x0200, 0), GL.glEnable(0x0BC0))),
}


def query_floats(name):
    values = (ctypes.c_float * 4)()
    GL.glGetFloatv(name, values)
    return list(values)


@pytest.mark.parametrize("is_software", [False, True])
@pytest.mark.parametrize(("names", "change"), LEGACY_STATE.values(), ids=LEGACY_STATE)
def test_legacy_state_is_ignored_and_kept(compatibility_context, names, change, is_software):
    contexts.find_context(compatibility_context).is_software = is_software
    change()
    before = list(map(query_floats, names))
    GL.glGetError()  # Only Mesa can invert rows.
    for _ in exercise(compatibility_context):
        assert list(map(query_floats, names)) == before
    assert compatibility_context.error == "GL_NO_ERROR"


def test_a_pending_error_stays_the_callers(context):
    GL.glLineWidth(ctypes.c_float(-1))
    assert same(gl.upload(X, device=context).to("dense").numpy(), X)
    assert context.error == "GL_INVALID_VALUE"


def test_a_program_released_while_in_use_is_no_error(context):
    context.framebuffer(context.texture((1, 1), 4)).use()
    use_program(context).release()
    assert same(gl.upload(X, device=context).to("dense").numpy(), X)
    assert context.error == "GL_NO_ERROR"


def test_a_wrapped_textures_sampling_is_ignored_and_kept(context):
    raw = make_texture(context, texture.encode(X, layout="dense"))
    raw.filter, raw.swizzle = (context.LINEAR_MIPMAP_LINEAR, context.LINEAR), "A0GR"
    assert same(gl.wrap(raw, X.shape, layout="dense").to("packed").numpy(), X)
    assert raw.swizzle == "A0GR"


def test_contexts_that_are_not_current_do_not_mix():
    with own_context() as first, own_context() as second:
        current = EGL.eglGetCurrentContext()
        tensors = [tensorfill.full(3, n, device=d) for n, d in enumerate((first, second, "gl"))]
        assert [x.to("dense").numpy()[0] for x in tensors] == [0, 1, 2]
        assert EGL.eglGetCurrentContext() == current


def test_a_context_that_moderngl_adopted(context):
    moderngl.init_context()
    adopted = moderngl.get_context()
    assert adopted is not context
    assert same(read_texels(gl.upload(X, device=adopted).texture), texture.encode(X))


def test_objects_stay_level_and_nothing_is_compiled_twice(context):
    contexts.find_context(context).is_software = False  # So that bytes take a staging texture.
    list(exercise(context))
    gc.collect()
    before = live_objects()
    assert before["Texture"] == 0
    for value in range(5):
        list(exercise(context))
        for rows in range(1, 20):
            tensorfill.full((rows, 3, 3), value + rows / 7, device=context)
    gc.collect()
    assert live_objects() == before


@pytest.mark.usefixtures("either_route")
def test_a_prepared_fill_compiles_nothing_when_it_runs(context):
    plan = tensorfill.prepare_fill(gl.upload(DRAWN, device=context), 3)
    assert live_objects()["Program"] == 1
    plan.run()
    assert live_objects()["Program"] == 1


@pytest.mark.parametrize("private_name", ["mglo", "renamed"])
def test_textures_are_freed_on_release_or_collection(context, monkeypatch, private_name):
    monkeypatch.setattr(moderngl_internals, "_CORE_OBJECT", private_name)
    released, collected, elsewhere = (gl.upload(X, device=context) for _ in range(3))
    held = gl.upload(X, device=context).texture
    released.release()
    released.release()
    del collected
    assert live_objects()["Texture"] == 2
    last_reference = [elsewhere]
    del elsewhere
    in_another_thread(last_reference.clear)
    gl.wrap(held, X.shape, layout="packed").release()
    assert live_objects()["Texture"] == 1
    assert same(read_texels(held), texture.encode(X))


USES = {
    "numpy": lambda x: x.numpy(),
    "to": lambda x: x.to("dense"),
    "texture": lambda x: x.texture,
    "fill": lambda x: tensorfill.fill(x, 1),
    "prepare_fill": lambda x: tensorfill.prepare_fill(x, 1),
}


def in_another_thread(function, *arguments, **options):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_use_after_release_is_an_error(use):
    with own_context() as context:
        own, inner, orphan = (gl.upload(X, device=context) for _ in range(3))
        wrapped = gl.wrap(inner.texture, X.shape, layout="packed")
        own.release()
        inner.texture.release()
        for x in (own, wrapped):
            with pytest.raises(DeviceError, match="texture was released"):
                use(x)
    with pytest.raises(DeviceError, match="context was released"):
        use(orphan)
    with pytest.raises(DeviceError, match="context was released"):
        gl.upload(X, device=context)
    orphan.release()


@pytest.mark.parametrize("is_headless", [False, True])
def test_use_from_another_thread_is_an_error(context, is_headless):
    with pytest.raises(DeviceError, match="another thread"):
        in_another_thread(gl.upload, X, device=context)
    x = gl.upload(X, device="gl" if is_headless else context)
    for use in (*USES.values(), lambda x: x.release(), lambda x: tensorfill.full_like(x, 1)):
        with pytest.raises(DeviceError, match="another thread"):
            in_another_thread(use, x)
    assert same(x.numpy(), X)


def test_a_context_can_be_handed_to_another_thread(context):
    x = gl.upload(X, device=context)
    context.__exit__(None, None, None)

    def take_over():
        with context:
            return x.to("dense").numpy()

    assert same(in_another_thread(take_over), X)


def test_each_thread_has_a_headless_context_until_it_ends():
    def work():
        x = gl.upload(X).to("packed")
        assert EGL.eglGetCurrentContext() is None
        return x, read_texels(x.texture)

    x, texels = in_another_thread(work)
    assert same(texels, texture.encode(X))
    with pytest.raises(DeviceError, match="context was released"):
        x.numpy()


def test_a_headless_context_needs_no_private_store(monkeypatch):
    monkeypatch.setattr(moderngl_internals, "_STORE", "renamed")
    assert same(in_another_thread(lambda: gl.upload(X).numpy()), X)


def run_python(code):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


FORKING = """
import os, sys, warnings, moderngl, tensorfill
warnings.simplefilter("ignore", DeprecationWarning)
{setup}
if os.fork() == 0:
    for use in (lambda: {use}, lambda: tensorfill.full(3, 1, device="gl")):
        try:
            use()
        except tensorfill.DeviceError as error:
            print("forked" in str(error))
    print([device for device in tensorfill.devices() if device.backend == "gl"])
    del x
    sys.stdout.flush()
    os._exit(0)  # As multiprocessing does. Mesa's exit handler joins the parent's threads.
print(os.wait()[1], {use})
"""


@pytest.mark.parametrize(
    ("setup", "use"),
    [
        ("x = tensorfill.full(1, 5, device='gl')", "x.numpy()"),
        (
            "x = moderngl.create_context(standalone=True, backend='egl')",
            "tensorfill.full(1, 5, device=x).numpy()",
        ),
        (
            "from tensorfill._backends.gl import moderngl_internals\n"
            "moderngl_internals._STORE = 'renamed'\n"
            "x = moderngl.create_context(standalone=True, backend='egl')",
            "tensorfill.full(1, 5, device=x).numpy()",
        ),
    ],
)
def test_use_after_a_fork_is_an_error(setup, use):
    assert run_python(FORKING.format(setup=setup, use=use)) == "True\nTrue\n[]\n0 [5.]\n"


def test_the_driver_tracker_works_on_a_system_without_fork(monkeypatch):
    monkeypatch.delattr("os.register_at_fork")
    driver = Driver(lambda: True)
    driver.watch()
    assert (driver.is_lost, driver.is_suspect) == (False, False)


def test_the_interpreter_exits_cleanly_with_textures_alive():
    code = """
import threading, moderngl, tensorfill
context = moderngl.create_context(standalone=True, backend="egl")
alive = [tensorfill.full((300, 301), 1, device=device).to("dense") for device in ("gl", context)]
alive += [tensorfill.prepare_fill(alive[0], 2), alive]
ready = threading.Event()
def hold():
    x = tensorfill.full(3, 1, device="gl")
    ready.set()
    threading.Event().wait()
threading.Thread(target=hold, daemon=True).start()
print(ready.wait())
"""
    assert run_python(code) == "True\n"


def test_only_the_gl_device_needs_moderngl():
    code = """
import sys
sys.modules["moderngl"] = None
import tensorfill
print("tensorfill.texture" in sys.modules, tensorfill.gl.Texture.__name__)
print(tensorfill.texture.shader("fill_dense", dialect="webgl2"), tensorfill.texture.size(5))
print([device for device in tensorfill.devices() if device.backend == "gl"])
try:
    tensorfill.gl.upload(b"abc")
except tensorfill.DeviceError as error:
    print(str(error).split("; ")[-1])
"""
    assert run_python(code).splitlines() == [
        "False Texture",
        "Shader('fill_dense', dialect='webgl2') (3, 1)",
        "[]",
        "install tensorfill[gl]",
    ]
