"""Ship the shaders to a browser: write packing.html, a page that packs and fills in WebGL2.

The page compares its texels with texture.encode's. If Chromium is installed, its verdict is read.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tensorfill import texture

x = np.arange(1, 31, dtype="float32").reshape(2, 3, 5)
shaders = {
    name: texture.shader(name, dialect="webgl2") for name in ("dense_to_packed", "fill_packed")
}
data = {
    "shaders": {name: {"vertex": s.vertex, "fragment": s.fragment} for name, s in shaders.items()},
    "reference": {
        "shape": x.shape,
        "packed": texture.encode(x).ravel().tolist(),
        "filled": texture.encode(np.full_like(x, 7)).ravel().tolist(),
    },
}
template = Path(__file__).with_suffix(".html").read_text("utf-8")
page = Path("packing.html").absolute()
page.write_text(template.replace("DATA", json.dumps(data)), "utf-8")
print(f"Open {page.as_uri()}")

if chromium := shutil.which("chromium") or shutil.which("chromium-browser"):
    flags = ["--headless", "--dump-dom", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # It refuses to start as root otherwise.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [chromium, *flags, f"--user-data-dir={profile}", page.as_uri()]
        shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    verdict = "For [2,3,5] both shaders agree with texture.encode."
    assert verdict in shown.stdout
    print(f"Chromium says: {verdict}")
else:
    print("Chromium is not installed, so read the verdict at the foot of the page.")
