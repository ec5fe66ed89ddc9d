"""Contexts: making a headless one, and making one current for the length of a call.

GL calls go to the thread's current context, whichever that is, and do nothing where there is
none. So every call checks, switches if it must, and switches back.
"""

import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tensorfill._backends.gl import api, fork
from tensorfill._backends.gl.moderngl_internals import default_context_kept
from tensorfill._backends.gl.programs import Renderer
from tensorfill._backends.gl.state import Features, SavedState, check_errors
from tensorfill._dispatch.registry import Device
from tensorfill._errors import DeviceError, import_optional

_OTHER_THREAD = (
    "the GL context belongs to another thread; use a texture in the thread that made it, and "
    "pass on its .numpy()"
)


def is_released(gl_object: Any) -> bool:
    """Return whether a moderngl.Texture or a moderngl.Context has been released."""
    # Releasing takes these properties away. Reading them makes no GL call, so any thread may.
    return not (hasattr(gl_object, "repeat_x") or hasattr(gl_object, "default_texture_unit"))


def _find_binding(context: Any) -> api.Binding:
    """Return a moderngl.Context's handles. It hides them, so see what entering it makes current."""
    before = api.current_binding()
    api.switch_to(None)
    try:
        with suppress(AttributeError):  # moderngl 5.10 cannot enter a context that it adopted.
            context.__enter__()
        if api.egl_refused():
            raise DeviceError(_OTHER_THREAD)
        found = api.current_binding()
    finally:
        api.switch_to(before)
    if found is not None:
        return found
    # Entering does nothing if another library made the context, so it must be current already.
    own = _headless.__dict__.get("context")
    if before is None or (own is not None and before == _known[own.context].binding):
        raise DeviceError("the GL context is not current in this thread", "make it current first")
    return before


class Context:
    """What tensorfill keeps for one moderngl.Context."""

    def __init__(self, context: Any, is_headless: bool = False) -> None:
        self._moderngl = weakref.ref(context)
        self.binding = _find_binding(context)
        self._is_headless = is_headless
        self._thread = threading.current_thread()
        self._garbage: deque[Any] = deque()
        self._depth = 0
        self._renderer: Renderer | None = None
        # passes.py notes here which special values this driver has been seen to keep unchanged.
        self.probed: dict[Any, bool] = {}
        with self.current():
            self.max_size = api.get_integer(api.MAX_TEXTURE_SIZE)
            self.renderer_name = api.get_string(api.RENDERER)
            self.is_software = self.renderer_name.startswith(("llvmpipe", "softpipe"))
            profile = api.get_integer(api.CONTEXT_PROFILE_MASK)
            self._features = Features(
                is_core=bool(profile & api.CONTEXT_CORE_PROFILE_BIT),
                has_viewport_arrays=context.version_code >= 410,
                has_pack_invert="GL_MESA_pack_invert" in context.extensions,
            )

    @property
    def moderngl(self) -> Any:
        return self._moderngl()

    @property
    def is_released(self) -> bool:
        context = self._moderngl()
        return context is None or is_released(context)

    def check_usable(self) -> None:
        fork.check_not_forked()
        if self.is_released:
            raise DeviceError("the GL context was released, and its textures with it")
        # Its owner may hand a context to another thread by making it current there.
        if api.current_context() == self.binding.context:
            self._thread = threading.current_thread()
        elif self._thread is not threading.current_thread():
            raise DeviceError(_OTHER_THREAD)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context current for the block.

        Switching is slow, so an operation of several steps holds this around them all.
        """
        self.check_usable()
        if api.current_context() == self.binding.context:
            yield
            return
        before = api.current_binding()
        try:
            api.switch_to(self.binding)
            if api.current_context() != self.binding.context:
                raise DeviceError(_OTHER_THREAD)
            yield
        finally:
            api.switch_to(before)

    def offer(self) -> None:
        """Make a headless context current if none is, for a caller who is about to use GL."""
        if self._is_headless and api.current_context() is None:
            api.switch_to(self.binding)

    @contextmanager
    def entered(self) -> Iterator[SavedState]:
        """Make the context current, and afterwards raise any GL error and restore its state."""
        with self.current():
            self._depth += 1
            state = SavedState(self._features)
            try:
                yield state
                check_errors()
            finally:
                state.restore()
                self._depth -= 1
                while self._garbage and not self._depth:
                    self._garbage.pop().release()

    def renderer(self, state: SavedState) -> Renderer:
        if self._renderer is None:
            self._renderer = Renderer(state)
        return self._renderer

    def discard(self, handle: Any) -> None:
        """Free a texture now, or after the next call if one is running or this thread cannot."""
        self._garbage.append(handle)
        if not self._depth:
            with suppress(DeviceError), self.entered():
                pass


_known: "weakref.WeakKeyDictionary[Any, Context]" = weakref.WeakKeyDictionary()
_headless = threading.local()


def _create_headless() -> Any:
    """Return a new moderngl.Context, leaving the caller's current and default contexts alone."""
    moderngl = import_optional("moderngl", "tensorfill[gl]", DeviceError)
    before = api.current_binding()
    fork.note_driver_started()
    api.switch_to(None)
    try:
        with default_context_kept():
            return moderngl.create_context(
                330, standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1"
            )
    except Exception as error:  # glcontext raises nothing narrower.
        raise DeviceError(
            f"no headless OpenGL 3.3 context can be made ({error})",
            "install an EGL driver, such as Debian's libegl-mesa0, or pass a moderngl.Context as "
            "the device",
        ) from error
    finally:
        api.switch_to(before)


def _destroy(context: Any, handle: int) -> None:
    if not fork.is_driver_inherited():
        if api.current_context() == handle:
            api.switch_to(None)
        context.release()


class _Headless:
    """One thread's headless context. Only that thread holds this, so both end together."""

    def __init__(self) -> None:
        self.context = _create_headless()
        known = _known[self.context] = Context(self.context, is_headless=True)
        weakref.finalize(self, _destroy, self.context, known.binding.context).atexit = False


def find_context(context: Any) -> Context:
    """Return the Context for a moderngl.Context, or with None for this thread's headless one."""
    fork.check_not_forked()
    if context is None:
        own = _headless.__dict__.get("context")
        if own is None or is_released(own.context):
            own = _headless.context = _Headless()
        context = own.context
    if context not in _known:
        if is_released(context):
            raise DeviceError("the GL context was released", "make a new one")
        fork.note_driver_started()
        _known[context] = Context(context)
    return _known[context]


def list_devices() -> list[Device]:
    try:
        with (context := find_context(None)).current():
            description = f"{context.renderer_name}, OpenGL {api.get_string(api.VERSION)}"
    except DeviceError:
        return []
    return [Device("gl", "gl", description)]
