import pytest
from hypothesis import HealthCheck, settings
from support.targets import TARGETS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=TARGETS)
def target(request):
    """Runs the test on each back end and instruction set that fills strided memory."""
    with TARGETS[request.param]() as chosen:
        yield chosen
