"""Lets a helper that is slow, or needs a driver, insist that its test is marked so."""

current = None  # The running test, which conftest.py sets.


def require(name):
    assert current is None or current.get_closest_marker(name), f"mark this test as {name}"
