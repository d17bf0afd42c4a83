"""How much of a cancel goes into one push."""

import pytest

from karr_foundation.model.steering import cancel_parts, revisions
from tests.support.fan_outs import chain_of, changed, planned, taken


@pytest.mark.parametrize(("setbacks", "running"), [(-1, 8), (0, 8), (2, 8), (3, 4), (4, 2), (5, 1), (31, 1)])
def test_setbacks_halve_the_running_steps_and_postpone_no_pending_one(setbacks, running):
    ids = [f"s{n}" for n in range(11)]
    chain = chain_of(planned([{"id": id, "command": "true"} for id in ids]))
    chain = changed(chain, *(taken(chain, id) for id in ids[:8]))
    part = cancel_parts.next_part(revisions.cancel(chain, ids, "me", 0), setbacks)
    assert [step.id for step in part.steps] == ids[:running] + ids[8:]
