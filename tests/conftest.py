import os

import pytest
from hypothesis import HealthCheck, settings
from support import markers
from support.targets import HOST_TARGETS, TARGETS

_COMMON = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("quick", derandomize=True, max_examples=25, **_COMMON)
settings.register_profile("random", max_examples=2000, print_blob=True, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(autouse=True)
def _markers_are_true(request):
    """Fail a test that starts a process or a driver without the marker that says so."""
    markers.current = request.node
    yield
    markers.current = None


@pytest.fixture(
    params=[
        pytest.param(name, marks=[pytest.mark.drivers] * (name not in HOST_TARGETS))
        for name in TARGETS
    ]
)
def target(request):
    """Runs the test on each back end and instruction set that fills strided memory."""
    with TARGETS[request.param]() as chosen:
        yield chosen
