"""Building the kernels, once for each context and device. PyOpenCL is imported on first use."""

import threading
import warnings
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.errors import import_pyopencl
from tensorfill._errors import DeviceError, UnsupportedError, quote
from tensorfill._imports import load

# PARAMETERS in tiles.cl take 448 bytes, and a driver may pad them for alignment.
_ARGUMENT_BYTES = 512


class Style(NamedTuple):
    """The kernel source and tile sizes that suit one kind of device. tiling.py has the terms."""

    source: str
    group_size: int
    tile_bytes: int  # This sizes the tiles of fill_runs, which repeats a pattern along rows.
    tile_cells: int  # This sizes the tiles of fill_cells_N, which moves N bytes at a time.
    min_run: int  # Rows of fewer bytes than this go to fill_cells_N.


CPU_STYLE = Style("cpu.cl", group_size=1, tile_bytes=256 << 10, tile_cells=64 << 10, min_run=2)
GPU_STYLE = Style("gpu.cl", group_size=128, tile_bytes=8 << 10, tile_cells=4 << 10, min_run=128)


class _Kernels(dict[tuple[str, tuple[bool, ...]], Any]):
    """A program's kernels, keyed by name and by which of their arguments are SVM pointers.

    NVIDIA's driver refuses a kernel once an argument has gone from an SVM pointer to a buffer.
    """

    def __init__(self, built: Any) -> None:
        self._built = built

    def __missing__(self, key: tuple[str, tuple[bool, ...]]) -> Any:
        kernel = import_pyopencl().Kernel(self._built, key[0])
        # Unless their types are declared, each by-value argument costs PyOpenCL 10 us a launch.
        kernel.set_scalar_arg_dtypes([None, None, None, "V", "V"])
        return self.setdefault(key, kernel)


class Program(NamedTuple):
    kernels: _Kernels
    style: Style

    def commands(
        self, launches: Iterable[Any], arguments: tuple[Any, ...], is_svm: tuple[bool, ...] = ()
    ) -> list[Any]:
        """Return a command for each launch. `arguments` are a kernel's, up to the launch's walk."""
        kernels, local_size = self.kernels, (self.style.group_size,)
        return [
            (kernels[name, is_svm], global_size, local_size, (*arguments, walk))
            for name, global_size, walk in launches
        ]


def style_for(device: Any) -> Style:
    return CPU_STYLE if device.type & import_pyopencl().device_type.CPU else GPU_STYLE


class CompileContext:
    """Holds tensorfill's built kernels for one `pyopencl.Context`. Threads may share it.

    Each context has a default one. Pass your own to `prepare_fill` to add compiler options, or
    to count builds. Values, dtypes and shapes are kernel arguments, so a device needs one build.

    Parameters
    ----------
    context : pyopencl.Context
        The context of the arrays that will be filled.
    options : iterable of str, optional
        Extra options for the OpenCL compiler. The first `prepare_fill` reports a bad one.

    Raises
    ------
    DeviceError
        If PyOpenCL is not installed.
    UnsupportedError
        If `context` is not a `pyopencl.Context`, or an option is not a string.

    Examples
    --------
    >>> x = tensorfill.full(4, 0, "float32", device="opencl")
    >>> compiled = tensorfill.opencl.CompileContext(x.context)
    >>> for value in range(100):
    ...     _ = tensorfill.prepare_fill(x, value, compile_context=compiled).run()
    >>> x.get(), compiled.builds
    (array([99., 99., 99., 99.], dtype=float32), 1)
    """

    __module__ = "tensorfill.opencl"

    def __init__(self, context: Any, *, options: Iterable[str] = ()) -> None:
        if not isinstance(context, import_pyopencl().Context):
            raise UnsupportedError(
                f"context is a {type(context).__name__}",
                "give a pyopencl.Context, such as queue.context",
            )
        is_several = isinstance(options, Iterable) and not isinstance(options, str)
        self._options: tuple[Any, ...] = tuple(options) if is_several else (options,)
        if not all(isinstance(option, str) for option in self._options):
            raise UnsupportedError(f"options is {quote(options)}", "give strings, such as ['-g']")
        self._context = context
        self._programs: dict[Any, Program] = {}
        self._lock = threading.Lock()

    @property
    def builds(self) -> int:
        """How many programs have been compiled.

        Returns
        -------
        int
            One for each device on which a fill has been prepared with this object.

        Examples
        --------
        >>> x = tensorfill.full(4, 0, device="opencl")
        >>> tensorfill.opencl.CompileContext(x.context).builds
        0
        """
        return len(self._programs)

    def _program(self, queue: Any) -> Program:
        if queue.context != self._context:
            raise DeviceError(
                "compile_context belongs to another OpenCL context than the array",
                "make one with CompileContext(x.context)",
            )
        device = queue.device
        with self._lock:
            if device not in self._programs:
                self._programs[device] = _build(self._context, device, self._options)
            return self._programs[device]


_build_lock = threading.Lock()  # Warning filters belong to the whole process.


def _check_capable(device: Any) -> None:
    """Raise for a device that lacks something the kernels need, as an embedded profile may."""
    name = device.name.strip()
    if not device.endian_little:
        raise DeviceError(f"{name} is big-endian", "choose a little-endian device")
    if device.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in device.extensions.split():
        raise DeviceError(f"{name} has no 64-bit integers", "choose a device with the full profile")
    if device.max_parameter_size < _ARGUMENT_BYTES:
        raise DeviceError(
            f"{name} takes {device.max_parameter_size} bytes of kernel arguments, and the kernels "
            f"need {_ARGUMENT_BYTES}",
            "choose a device with the full profile",
        )


def _build(context: Any, device: Any, options: tuple[str, ...]) -> Program:
    resources = load("importlib.resources")  # It is slow to import.

    cl = import_pyopencl()
    name = device.name.strip()
    _check_capable(device)
    style = style_for(device)
    files = resources.files(__package__)
    source = "\n".join((files / file).read_text() for file in ("tiles.cl", style.source))
    try:
        # PyOpenCL warns of any build log, and some drivers write one for every kernel.
        with _build_lock, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            built = cl.Program(context, source).build(["-cl-std=CL1.2", "-w", *options], [device])
            kernels = built.all_kernels()
    except cl.Error as error:
        way_out = f"check the options {list(options)}" if options else "it must take OpenCL C 1.2"
        raise DeviceError(
            f"the kernels failed to build for {name}", f"{way_out}\n{error}"
        ) from error
    limit = min(
        style.group_size,
        device.max_work_item_sizes[0],
        *(
            kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
            for kernel in kernels
        ),
    )
    return Program(_Kernels(built), style._replace(group_size=1 << (limit.bit_length() - 1)))


# A program retains its context, and PyOpenCL makes a new Context object at every query, so no
# Context can tell when the last user has gone. The queues that use a default own it instead.
_defaults: weakref.WeakValueDictionary[int, CompileContext] = weakref.WeakValueDictionary()
_defaults_lock = threading.Lock()
_recent_defaults: deque[CompileContext] = deque(maxlen=8)


def _keep_while_queue_lives(queue: Any, default: CompileContext, program: Program) -> None:
    """Store both in an attribute of the queue, because a queue cannot be weakly referenced.

    PyOpenCL does not promise that queues take attributes. If one does not, the last few defaults
    are kept instead, and each call looks its program up again.
    """
    try:
        queue._tensorfill = default, program
    except AttributeError:
        with _defaults_lock:
            if default not in _recent_defaults:
                _recent_defaults.append(default)


def program_for(queue: Any, compile_context: Any = None) -> Program:
    """Return the kernels for the queue's device, building them on first use."""
    forks.check(queue)
    if compile_context is not None:
        if not isinstance(compile_context, CompileContext):
            raise UnsupportedError(
                f"compile_context is a {type(compile_context).__name__}",
                "give a tensorfill.opencl.CompileContext",
            )
        return compile_context._program(queue)
    held: tuple[CompileContext, Program] | None = getattr(queue, "_tensorfill", None)
    if held is None:
        context = queue.context
        with _defaults_lock:
            default = _defaults.setdefault(context.int_ptr, CompileContext(context))
        held = default, default._program(queue)
        _keep_while_queue_lives(queue, *held)
    return held[1]
