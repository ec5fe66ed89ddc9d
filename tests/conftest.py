import os

import pytest
from hypothesis import HealthCheck, settings
from support.targets import TARGETS

_COMMON = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("quick", derandomize=True, max_examples=25, **_COMMON)
settings.register_profile("random", max_examples=2000, print_blob=True, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_collection_modifyitems(items):
    for item in items:
        if any(word in item.name for word in ("opencl", "opengl")):
            item.add_marker("drivers")
        if "run_python" in item.function.__code__.co_names:
            item.add_marker("own_process")


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs the test on each back end and instruction set that fills strided memory."""
    with TARGETS[request.param]() as chosen:
        yield chosen
