"""Fill and pack textures between TF.js's own operations, in a page that this writes: packing.html.

It needs TF.js, which `npm ci` installs. The page compares its results with Python's. If Chromium
is installed, its verdict is read under WebGL1 and WebGL2.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import numpy as np

from tensorfill import texture

tfjs = Path(__file__).resolve().parents[1] / "node_modules/@tensorflow"
if not tfjs.is_dir():
    sys.exit("TF.js is missing: run `npm ci` in the root of the repository.")

command = [sys.executable, "-m", "tensorfill", "shader", "--module"]
module = subprocess.run(command, capture_output=True, text=True, check=True).stdout
x = np.arange(1, 31, dtype="float32").reshape(2, 3, 5)
reference = {"shape": x.shape, "texels": texture.encode(x).tolist(), "sum": (x + 100).tolist()}

text = Path(__file__).with_suffix(".html").read_text("utf-8")
text = text.replace("REFERENCE", json.dumps(reference)).replace("TFJS", tfjs.as_uri())
page = Path("packing.html").absolute()
page.write_text(text.replace('"MODULE"', f'"data:text/javascript,{quote(module)}"'), "utf-8")
print(f"Open {page.as_uri()}")

if chromium := shutil.which("chromium") or shutil.which("chromium-browser"):
    flags = ["--headless", "--dump-dom", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--disable-quic", "--no-first-run"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []  # It refuses to start as root otherwise.
    for version in (1, 2):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
            address = f"{page.as_uri()}?webgl={version}"
            command = [chromium, *flags, f"--user-data-dir={profile}", address]
            shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        verdict = f"WebGL {version} agrees with Python."
        assert verdict in shown.stdout
        print(f"Chromium says: {verdict}")
else:
    print("Chromium is not installed, so read the verdict at the foot of the page.")
