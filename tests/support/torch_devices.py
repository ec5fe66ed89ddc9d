"""The torch devices under test. `make gpu` adds CUDA; one that is named must exist."""

import os

DEVICES = os.environ.get("TENSORFILL_TEST_TORCH", "cpu").split(",")
