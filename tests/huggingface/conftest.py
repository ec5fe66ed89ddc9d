import pytest
import torch


@pytest.fixture
def one_thread():
    """Tiny models run fastest on one thread, and tests run side by side."""
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
