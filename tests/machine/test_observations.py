"""What a clone has observed of a chain goes when that chain does."""

import pytest

from karr_foundation.local import observations, state


@pytest.mark.parametrize("kind", ["chain", "ready", "alerts", "going", "clean-ups", "queue"])
def test_the_scopes_of_a_cleared_chain_or_removed_job_are_forgotten(tmp_path, kind):
    others = {f"{kind} stays", "pool gone", "queue job", "closed questions"}
    for scope in (f"{kind} gone", *others):
        observations.observe(tmp_path, scope, ["a key"])
    observations.forget_other_names(tmp_path, ["stays"], ["stays", "job"])
    assert state.read(tmp_path / "observations.json").keys() == others
