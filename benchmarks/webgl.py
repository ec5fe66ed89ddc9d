"""Headless Chromium with TF.js, and the encoder shader timed in it beside TF.js's."""

import base64
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tensorfill import texture
from tensorfill._bench.harness import Contest, Row, Unavailable, needed
from tensorfill._geometry.texture_layout import Size, as_matrices
from tensorfill._texture.module import module_text
from tensorfill._types import Array, Shape

_ROOT = Path(__file__).parents[1]
_TFJS_SCRIPTS = ("tfjs-core/dist/tf-core.min.js", "tfjs-backend-webgl/dist/tf-backend-webgl.min.js")
# SwiftShader is Chromium's software renderer, and so the same on every machine.
_FLAGS = (
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@contextmanager
def chromium() -> Iterator[Any]:
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        raise Unavailable("needs chromium on PATH")
    with needed("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=list(_FLAGS))
        try:
            yield browser
        finally:
            browser.close()


def tfjs_page(browser: Any, webgl_version: int) -> Any:
    """A page with the functions of webgl.js, and the ES module as `tensorfill`."""
    scripts = [_ROOT / "node_modules/@tensorflow" / script for script in _TFJS_SCRIPTS]
    if not all(script.is_file() for script in scripts):
        raise Unavailable("needs TF.js: run `npm ci`")
    page = browser.new_page()
    for script in (*scripts, Path(__file__).with_suffix(".js")):
        page.add_script_tag(content=script.read_text("utf-8"))
    page.evaluate("loadModule", module_text())
    if not page.evaluate(f"start({webgl_version})").startswith(f"WebGL {webgl_version}"):
        raise Unavailable(f"needs WebGL {webgl_version}")
    return page


def to_base64(array: Array) -> str:
    return base64.b64encode(array.tobytes()).decode()


def from_base64(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text), np.float32)


def describe_pass(shader: texture.Shader, uniforms: dict[str, Any], size: Size) -> dict[str, Any]:
    """As runPass takes it."""
    text = {"vertex": shader.vertex, "fragment": shader.fragment}
    return {"shader": text, "uniforms": uniforms, "size": size}


def encoder(shape: Shape) -> Iterator[Contest]:
    x = np.random.default_rng(0).random(shape, np.float32) + 1
    size = texture.size(as_matrices(shape))  # As TF.js sizes an upload and its staging texture.
    shader = texture.shader("dense_to_packed", dialect="webgl2")
    ours = describe_pass(shader, shader.uniforms(shape, size=size, source_size=size), size)
    with chromium() as browser:
        page = tfjs_page(browser, 2)
        contest = page.evaluate_handle(
            "encoderContest", {"values": to_base64(x), "shape": shape, "pass": ours}
        )

        def written(_: float) -> list[Array]:
            texels = from_base64(contest.evaluate("contest => contest.read()"))
            return [texture.decode(texels.reshape(size[1], size[0], 4), shape)]

        def run(name: str) -> float:
            return float(contest.evaluate(f"contest => contest.{name}()"))

        if not np.array_equal(written(run("bare"))[0], x):
            raise AssertionError("the shader for this shape gives other values")
        yield Contest(
            partial(run, "ours"),
            {"TF.js": partial(run, "theirs")},
            outcome=written,
            yardsticks={"a shader for this shape": partial(run, "bare")},
            reported_seconds=float,
            bytes_written=16 * size[0] * size[1],
        )


ROWS = [
    Row(f"WebGL2 encoder, {' by '.join(map(str, shape))}", partial(encoder, shape), 3)
    for shape in ((8, 512, 512), (8, 511, 513), (224, 224, 3))
]
