import pytest

from tests.support.servers import new_key


@pytest.fixture
def trust(fleet, a, b):
    """The config setting that accepts only the key with which both clones sign."""
    key = new_key(fleet.root / "key")
    for machine in (a, b):
        machine.git("config", "user.signingkey", key)
    signers = fleet.root / "signers"
    signers.write_text(f"operator@example.org {key.with_suffix('.pub').read_text()}")
    return {"allowed_signers": str(signers)}
