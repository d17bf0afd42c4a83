"""The keys of a fault run: one that signs plans and approves, and an intruder's, which no machine knows."""

from tests.faults.plans import APPROVER
from tests.support.servers import new_key


def give_keys(fleet, operator, intruder):
    """Let each of the two clones sign with a key of its own, and return the `trust` that knows only the first."""
    for clone in (operator, intruder):
        clone.git("config", "user.signingkey", new_key(fleet.root / f"{clone.path.name}-key"))
    known = fleet.root / "known-keys"
    known.write_text(f"{APPROVER} {(fleet.root / f'{operator.path.name}-key.pub').read_text()}")
    return {"allowed_signers": str(known), "approvers": str(known)}
