import pytest
from support.opengl import own_context


@pytest.fixture
def context():
    with own_context() as made:
        yield made


@pytest.fixture(scope="module")
def shared_context():
    """For tests that leave no state behind, and so can share compiled programs."""
    with own_context() as made:
        yield made
