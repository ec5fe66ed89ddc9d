import pytest
from support.opengl import own_context

from tensorfill._backends.gl import contexts


@pytest.fixture
def context():
    with own_context() as made:
        yield made


@pytest.fixture(params=[False, True], ids=["gpu-route", "software-route"])
def either_route(request, context):
    """Any renderer can take the other kind's route."""
    contexts.find_context(context).is_software = request.param


@pytest.fixture(scope="module")
def shared_context():
    """For tests that leave no state behind, and so can share compiled programs."""
    with own_context() as made:
        yield made
