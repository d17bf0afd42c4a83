import pytest

from tests.support.servers import sign_with_new_key


@pytest.fixture
def trust(fleet, a, b):
    """The config setting that accepts only the key with which both clones sign."""
    return {"allowed_signers": str(sign_with_new_key(fleet, a, b))}
