import pytest


@pytest.fixture
def laptop(fleet):
    """A clone that runs no worker."""
    return fleet.clone("laptop")
