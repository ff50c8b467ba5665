import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    """A test's values then depend neither on chance nor on the tests before it."""
    torch.manual_seed(0)
